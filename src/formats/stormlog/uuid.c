/* UUIDs (RFC 9562) for sessions: random ones, and the name-based ones that Stormlog makes for
 * sessions that have none. */
#include <string.h>

#include "base/random.h"
#include "formats/stormlog/event.h"

enum {
    BLOCK = 64,
    ROUNDS = 80
};

static uint32_t rotate(uint32_t word, int bits)
{
    return word << bits | word >> (32 - bits);
}

static void sha1_block(uint32_t state[5], const unsigned char *block)
{
    uint32_t words[ROUNDS], v[5];
    memcpy(v, state, sizeof v);
    for (size_t i = 0; i < ROUNDS; i++) {
        if (i < 16)
            words[i] = (uint32_t)block[4 * i] << 24 | (uint32_t)block[4 * i + 1] << 16 |
                       (uint32_t)block[4 * i + 2] << 8 | block[4 * i + 3];
        else
            words[i] = rotate(words[i - 3] ^ words[i - 8] ^ words[i - 14] ^ words[i - 16], 1);
        uint32_t parity = v[1] ^ v[2] ^ v[3];
        uint32_t mixed = i < 20   ? ((v[1] & v[2]) | (~v[1] & v[3])) + 0x5a827999
                         : i < 40 ? parity + 0x6ed9eba1
                         : i < 60 ? ((v[1] & v[2]) | (v[3] & (v[1] | v[2]))) + 0x8f1bbcdc
                                  : parity + 0xca62c1d6;
        uint32_t next[5] = { rotate(v[0], 5) + mixed + v[4] + words[i], v[0], rotate(v[1], 30),
                             v[2], v[3] };
        memcpy(v, next, sizeof v);
    }
    for (size_t i = 0; i < 5; i++)
        state[i] += v[i];
}

static void put_uuid(struct fl_buffer *out, const uint32_t bits[4], int version)
{
    fl_buffer_printf(out, "%08x-%04x-%d%03x-%04x-%04x%08x", bits[0], bits[1] >> 16, version,
                     bits[1] & 0xfff, (bits[2] >> 16 & 0x3fff) | 0x8000, bits[2] & 0xffff, bits[3]);
}

void fl_put_uuid4(struct fl_buffer *out)
{
    uint32_t bits[4];
    for (size_t i = 0; i < 4; i++)
        bits[i] = (uint32_t)fl_random();
    put_uuid(out, bits, 4);
}

void fl_put_uuid5(struct fl_buffer *out, const char *name)
{
    static const char urls[] = "\x6b\xa7\xb8\x11\x9d\xad\x11\xd1\x80\xb4\x00\xc0\x4f\xd4\x30\xc8";
    struct fl_buffer message = { 0 };
    fl_buffer_append(&message, urls, sizeof urls - 1);
    fl_buffer_puts(&message, name);
    uint64_t bits = 8 * (uint64_t)message.len;
    fl_buffer_byte(&message, '\x80');
    while (!message.failed && message.len % BLOCK != BLOCK - sizeof bits)
        fl_buffer_byte(&message, 0);
    for (int shift = 56; shift >= 0; shift -= 8)
        fl_buffer_byte(&message, (char)(bits >> shift));
    uint32_t hash[5] = { 0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0 };
    for (size_t at = 0; at + BLOCK <= message.len; at += BLOCK)
        sha1_block(hash, (const unsigned char *)message.data + at);
    put_uuid(out, hash, 5);
    out->failed |= message.failed;
    fl_buffer_free(&message);
}
