#include "recording/block.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"

/* As on disk: little-endian. */
struct __attribute__((packed)) header {
    char magic[FL_BLOCK_MAGIC_SIZE];
    uint32_t own_checksum; /* of all that follows it */
    uint8_t kind, codec;
    uint16_t reserved;
    uint32_t sequence, batch, events, stored_size, raw_size, checksum;
    uint64_t first, last;
};
_Static_assert(sizeof(struct header) == FL_BLOCK_HEADER_SIZE, "the size is part of the format");

_Static_assert(sizeof(struct fl_block) <= FL_BLOCK_HEADER_SIZE, "a draft's header must fit");

enum {
    WORTH_COMPRESSING = 64,
    WRITE_RETRIES = 5,
};

static uint32_t header_checksum(const struct header *header)
{
    size_t start = offsetof(struct header, kind);
    return fl_checksum((const char *)header + start, sizeof *header - start);
}

void fl_block_cover(struct fl_block *block, int64_t first, int64_t last)
{
    if (first == FL_UNKNOWN)
        return;
    block->first = fl_min(fl_or(block->first, first), first);
    block->last = fl_max(block->last, last);
}

static bool within_limits(const struct fl_block *block)
{
    bool timeless = block->first == FL_UNKNOWN && block->last == FL_UNKNOWN;
    return block->raw_size <= FL_MAX_PAYLOAD && block->stored_size <= block->raw_size &&
           (timeless || (-FL_MAX_TIME <= block->first && block->first <= block->last &&
                         block->last <= FL_MAX_TIME));
}

bool fl_block_parse(const char *header, struct fl_block *block)
{
    struct header stored;
    memcpy(&stored, header, sizeof stored);
    if (memcmp(stored.magic, FL_BLOCK_MAGIC, sizeof stored.magic) != 0 ||
        le32toh(stored.own_checksum) != header_checksum(&stored))
        return false;
    *block = (struct fl_block){
        .kind = stored.kind,
        .codec = stored.codec,
        .sequence = le32toh(stored.sequence),
        .batch = le32toh(stored.batch),
        .events = le32toh(stored.events),
        .stored_size = le32toh(stored.stored_size),
        .raw_size = le32toh(stored.raw_size),
        .checksum = le32toh(stored.checksum),
        .first = (int64_t)le64toh(stored.first),
        .last = (int64_t)le64toh(stored.last),
    };
    return within_limits(block);
}

static void store_header(char *to, const struct fl_block *block)
{
    struct header stored = {
        .kind = block->kind,
        .codec = block->codec,
        .sequence = htole32(block->sequence),
        .batch = htole32(block->batch),
        .events = htole32(block->events),
        .stored_size = htole32(block->stored_size),
        .raw_size = htole32(block->raw_size),
        .checksum = htole32(block->checksum),
        .first = htole64((uint64_t)block->first),
        .last = htole64((uint64_t)block->last),
    };
    memcpy(stored.magic, FL_BLOCK_MAGIC, sizeof stored.magic);
    stored.own_checksum = htole32(header_checksum(&stored));
    memcpy(to, &stored, sizeof stored);
}

size_t fl_draft_begin(struct fl_buffer *drafts)
{
    size_t start = drafts->len;
    static const char blank[FL_BLOCK_HEADER_SIZE];
    fl_buffer_append(drafts, blank, sizeof blank);
    return start;
}

void fl_draft_end(struct fl_buffer *drafts, size_t start, struct fl_block block)
{
    if (drafts->failed)
        return;
    block.raw_size = (uint32_t)(drafts->len - start - FL_BLOCK_HEADER_SIZE);
    memcpy(drafts->data + start, &block, sizeof block);
}

bool fl_draft_next(struct fl_cursor *drafts, struct fl_block *block, const char **payload)
{
    if (drafts->left < FL_BLOCK_HEADER_SIZE)
        return false;
    memcpy(block, fl_get_bytes(drafts, FL_BLOCK_HEADER_SIZE).at, sizeof *block);
    *payload = fl_get_bytes(drafts, block->raw_size).at;
    return true;
}

void fl_seal(struct fl_sealer *sealer, struct fl_block block, const char *payload)
{
    char *room = fl_buffer_room(&sealer->bytes, (size_t)FL_BLOCK_HEADER_SIZE + block.raw_size);
    if (!room)
        return;
    char *stored = room + FL_BLOCK_HEADER_SIZE;
    size_t packed = 0;
    if (sealer->codec && block.kind != FL_BLOCK_HEAD && block.raw_size >= WORTH_COMPRESSING)
        packed = fl_compress(sealer->codec, stored, block.raw_size, payload, block.raw_size);
    if (!packed)
        memcpy(stored, payload, block.raw_size);
    block.codec = packed ? FL_CODEC_ZSTD : FL_CODEC_PLAIN;
    block.stored_size = packed ? (uint32_t)packed : block.raw_size;
    block.checksum = fl_checksum(stored, block.stored_size);
    block.sequence = sealer->sequence++;
    block.batch = sealer->batch;
    store_header(room, &block);
    fl_buffer_advance(&sealer->bytes, (size_t)FL_BLOCK_HEADER_SIZE + block.stored_size);
}

void fl_seal_drafts(struct fl_sealer *sealer, const struct fl_buffer *drafts)
{
    sealer->bytes.failed |= drafts->failed;
    struct fl_cursor in = fl_cursor_over(drafts);
    struct fl_block block;
    const char *payload;
    while (!sealer->bytes.failed && fl_draft_next(&in, &block, &payload))
        fl_seal(sealer, block, payload);
}

int fl_sealer_write(const struct fl_sealer *sealer, int fd, int64_t offset)
{
    const struct fl_buffer *bytes = &sealer->bytes;
    if (bytes->failed)
        return -ENOMEM;
    int retries = 0;
    for (size_t done = 0; done < bytes->len;) {
        ssize_t len = pwrite(fd, bytes->data + done, bytes->len - done, offset + (int64_t)done);
        if (len > 0) {
            done += (size_t)len;
            continue;
        }
        /* A cgroup at its limit refuses page cache for a moment, just when the data matters. */
        int cause = len ? errno : EIO;
        if ((cause != ENOMEM && cause != EINTR) || ++retries > WRITE_RETRIES)
            return -cause;
        struct timespec pause = fl_timespec(10 * FL_MILLISECOND);
        nanosleep(&pause, NULL);
    }
    return 0;
}
