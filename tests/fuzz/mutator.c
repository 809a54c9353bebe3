/* Half of all changes put an extreme number in the place of another, and leave the rest readable.
 * libFuzzer's own changes seldom do both. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "fuzz.h"
#include "recording/block.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t len, size_t room);

static unsigned state;

static size_t below(size_t limit)
{
    return limit ? (size_t)rand_r(&state) % limit : 0;
}

static int64_t extreme(void)
{
    static const int widths[] = { 0, 0, 1, 16, 31, 32, 40, 53, 59, 60, 62, 63, 63, 63 };
    uint64_t number = (UINT64_C(1) << widths[below(FL_COUNT(widths))]) - below(3);
    return (int64_t)(below(4) ? number : -number);
}

static void copy_some(struct fl_cursor *in, size_t len, struct fl_buffer *out)
{
    struct fl_cursor part = take_bytes(in, len);
    fl_buffer_append(out, part.at, part.left);
}

static void change_digits(struct fl_cursor *in, struct fl_buffer *out)
{
    static const char *const odd[] = { "1e308", "-1e308", "1e-320", "9e18", "NaN", "null", "" };
    size_t at = below(in->left);
    while (at < in->left && !isdigit((unsigned char)in->at[at]))
        at++;
    while (at && isdigit((unsigned char)in->at[at - 1]))
        at--;
    copy_some(in, at, out);
    while (in->left && isdigit((unsigned char)*in->at))
        take_bytes(in, 1);
    if (below(5))
        fl_buffer_printf(out, "%" PRId64, extreme());
    else
        fl_buffer_puts(out, odd[below(FL_COUNT(odd))]);
}

static void change_word(struct fl_cursor *in, struct fl_buffer *out)
{
    int64_t number = extreme();
    copy_some(in, below(in->left), out);
    fl_buffer_append(out, &number, take_bytes(in, below(3) ? 8 : 4).left);
}

static void change_pickled_integer(struct fl_cursor *in, struct fl_buffer *out)
{
    size_t at = below(in->left);
    while (at + 1 < in->left && !(in->at[at] && strchr("KMJ\x8a", in->at[at])))
        at++;
    copy_some(in, at, out);
    size_t opcode = take_number(in, 1);
    take_bytes(in, opcode == 'K' ? 1 : opcode == 'M' ? 2 : opcode == 'J' ? 4 : take_number(in, 1));
    fl_buffer_append(out, "\x8a\x08", 2);
    fl_buffer_append(out, &(int64_t){ extreme() }, 8);
}

static void change_varint_at(struct fl_cursor *in, size_t at, struct fl_buffer *out)
{
    while (at && in->at[at - 1] & 0x80)
        at--;
    copy_some(in, at, out);
    while (take_number(in, 1) & 0x80)
        continue;
    fl_put_signed(out, extreme());
}

/* A number follows its key's NUL and its type: 0, 2 or 3. */
static void change_attribute(struct fl_cursor *in, struct fl_buffer *out)
{
    size_t at = 3 + below(in->left);
    while (at < in->left && !(islower((unsigned char)in->at[at - 3]) && !in->at[at - 2] &&
                              strchr("\2\3", in->at[at - 1])))
        at++;
    if (at < in->left)
        change_varint_at(in, at, out);
}

static void change_definitions(struct fl_cursor in, struct fl_buffer *out)
{
    while (in.left) {
        struct fl_buffer record = { 0 };
        fl_put_unsigned(out, fl_get_unsigned(&in));
        struct fl_cursor body = take_bytes(&in, fl_get_unsigned(&in));
        if (!below(4))
            change_attribute(&body, &record);
        copy_some(&body, SIZE_MAX, &record);
        fl_put_unsigned(out, record.len);
        fl_buffer_append(out, fl_buffer_text(&record), record.len);
        fl_buffer_free(&record);
    }
}

static void change_blocks(struct fl_cursor *in, struct fl_buffer *out)
{
    while (in->left) {
        struct fl_cursor block = TAKE_UNTIL(in, FL_BLOCK_MAGIC);
        struct fl_cursor payload = block;
        struct loose_header header;
        take_into(&payload, &header, sizeof header);
        if (out->len && header.kind != FL_BLOCK_HEAD && header.kind != FL_BLOCK_END && !below(3)) {
            copy_some(&block, sizeof header, out);
            if (header.kind == FL_BLOCK_DEFINITIONS)
                change_definitions(take_bytes(&block, SIZE_MAX), out);
            else
                change_varint_at(&block, below(block.left), out);
        }
        copy_some(&block, SIZE_MAX, out);
        fl_buffer_append(out, FL_BLOCK_MAGIC, in->left ? FL_BLOCK_MAGIC_SIZE : 0);
    }
}

static bool holds(struct fl_cursor in, const char *text)
{
    return memmem(in.at, in.left, text, strlen(text));
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t len, size_t room, unsigned seed)
{
    struct fl_cursor in = { .at = (const char *)bytes, .left = len };
    struct fl_buffer out = { 0 };
    state = seed;
    if (len < 3 || below(2))
        return LLVMFuzzerMutate(bytes, len, room);
    if (!below(8))
        bytes[0] = (uint8_t)below(256); /* another view */
    if (memmem(bytes, len, FL_BLOCK_MAGIC, FL_BLOCK_MAGIC_SIZE))
        change_blocks(&in, &out);
    else if (holds(in, ".pickle\n"))
        change_pickled_integer(&in, &out);
    else if (memchr(bytes + 2, '\0', len - 2))
        change_word(&in, &out);
    else
        change_digits(&in, &out);
    copy_some(&in, SIZE_MAX, &out);
    len = out.len < room ? out.len : room;
    memcpy(bytes, fl_buffer_text(&out), len);
    fl_buffer_free(&out);
    return len;
}
