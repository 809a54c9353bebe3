/* The numbers, strings and attributes that payloads are made of, and their limits. */
#ifndef FL_WIRE_H
#define FL_WIRE_H
#include "base/buffer.h"
#include "recording/model.h"

enum {
    FL_MAX_PAYLOAD = 16 << 20,
    FL_MAX_CELLS = 1 << 20, /* times and values in one block */
    FL_MAX_COLUMNS = 256,
    FL_MAX_LAYOUTS = 4096,
    FL_MAX_TRACKS = 1 << 22,
    FL_MAX_ATTRS = 128,
    FL_MAX_TEXT = 32 << 10,
    FL_MAX_SCOPE_TEXT = 1 << 10,
    FL_MAX_STREAM_SCOPES = 1 << 17,
    FL_MAX_OPEN_SPANS = 1 << 15, /* of one track */
    FL_MAX_TOTALS = 1 << 21,
    FL_MAX_TOTALS_TEXT = 256 << 20, /* of their different scopes */
    FL_VARINT_MAX = 10,
};

/* Times stay this close to 0, so that sums and differences of them cannot overflow. */
#define FL_MAX_TIME (INT64_C(1) << 60)

static inline int64_t fl_clamp_time(int64_t time)
{
    return time > FL_MAX_TIME ? FL_MAX_TIME : time < -FL_MAX_TIME ? -FL_MAX_TIME : time;
}

static inline bool fl_attr_known(const struct fl_attr *attr)
{
    return attr->type == FL_ATTR_TEXT ? attr->text != NULL : attr->number != FL_UNKNOWN;
}

static inline uint64_t fl_zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static inline uint64_t fl_unzigzag(uint64_t value)
{
    return value >> 1 ^ -(value & 1);
}

/* Writes at most FL_VARINT_MAX bytes, and returns how many. */
static inline size_t fl_store_varint(char *to, uint64_t value)
{
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        to[len++] = (char)(value | 0x80);
    to[len] = (char)value;
    return len + 1;
}

void fl_put_unsigned(struct fl_buffer *out, uint64_t value);
void fl_put_signed(struct fl_buffer *out, int64_t value);
/* Shortest when it is FL_UNKNOWN. */
void fl_put_optional(struct fl_buffer *out, int64_t value);
void fl_put_text(struct fl_buffer *out, const char *text);
void fl_put_attr(struct fl_buffer *out, const struct fl_attr *attr);
/* Of the known ones that fit. Returns the place after the last of them. */
size_t fl_put_attr_count(struct fl_buffer *out, struct fl_attrs attrs);
void fl_put_attrs(struct fl_buffer *out, struct fl_attrs attrs);
void fl_put_scope(struct fl_buffer *out, const struct fl_scope *scope);

/* Bytes being read. Bad input sets `failed` and ends them, so callers check once at the end. */
struct fl_cursor {
    const char *at;
    size_t left;
    bool failed;
};

static inline struct fl_cursor fl_cursor_over(const struct fl_buffer *buffer)
{
    return (struct fl_cursor){ fl_buffer_text(buffer), buffer->len, false };
}

void fl_cursor_fail(struct fl_cursor *in);
/* Splits off the next `len` bytes. */
struct fl_cursor fl_get_bytes(struct fl_cursor *in, size_t len);
uint64_t fl_get_long_unsigned(struct fl_cursor *in);

/* Most numbers are one byte. */
static inline uint64_t fl_get_unsigned(struct fl_cursor *in)
{
    if (!in->left || *in->at & 0x80)
        return fl_get_long_unsigned(in);
    in->left--;
    return (uint8_t)*in->at++;
}

static inline uint32_t fl_get_at_most(struct fl_cursor *in, uint32_t limit)
{
    uint64_t value = fl_get_unsigned(in);
    if (value <= limit)
        return (uint32_t)value;
    fl_cursor_fail(in);
    return 0;
}

static inline int64_t fl_get_signed(struct fl_cursor *in)
{
    return (int64_t)fl_unzigzag(fl_get_unsigned(in));
}

/* The low 7 bits of each byte, side by side. */
static inline uint64_t fl_join_septets(uint64_t word)
{
    word = (word & 0x007f007f007f007f) | (word & 0x7f007f007f007f00) >> 1;
    word = (word & 0x00003fff00003fff) | (word & 0x3fff00003fff0000) >> 2;
    return (word & 0x000000000fffffff) | (word & 0x0fffffff00000000) >> 4;
}

int64_t fl_get_optional(struct fl_cursor *in);
/* Strings point into the cursor's bytes. */
const char *fl_get_text(struct fl_cursor *in);
struct fl_scope fl_get_scope(struct fl_cursor *in);
/* `shift` is added to the values that are times. */
struct fl_attr fl_get_attr(struct fl_cursor *in, int64_t shift);
struct fl_attrs fl_get_attrs(struct fl_cursor *in, struct fl_attr items[static FL_MAX_ATTRS],
                             int64_t shift);
#endif
