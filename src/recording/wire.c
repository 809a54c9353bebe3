#include "recording/wire.h"

#include <string.h>

enum {
    VARINT_MAX = 10
};

enum column_mode {
    COLUMN_UNKNOWN,
    COLUMN_CONSTANT,
    COLUMN_DELTAS,
};

static uint64_t zigzag(uint64_t value)
{
    return value << 1 ^ -(value >> 63);
}

static size_t store_varint(char *to, uint64_t value)
{
    size_t len = 0;
    for (; value >= 0x80; value >>= 7)
        to[len++] = (char)(value | 0x80);
    to[len] = (char)value;
    return len + 1;
}

void fl_put_unsigned(struct fl_buffer *out, uint64_t value)
{
    char *room = fl_buffer_room(out, VARINT_MAX);
    if (room)
        fl_buffer_advance(out, store_varint(room, value));
}

void fl_put_signed(struct fl_buffer *out, int64_t value)
{
    fl_put_unsigned(out, zigzag((uint64_t)value));
}

void fl_put_text(struct fl_buffer *out, const char *text)
{
    if (text)
        fl_buffer_append(out, text, strnlen(text, FL_MAX_TEXT));
    fl_buffer_byte(out, '\0');
}

void fl_put_attr(struct fl_buffer *out, const struct fl_attr *attr)
{
    fl_put_text(out, attr->key);
    fl_put_unsigned(out, attr->type);
    if (attr->type == FL_ATTR_TEXT)
        fl_put_text(out, attr->text);
    else
        fl_put_signed(out, attr->number);
}

void fl_put_attrs(struct fl_buffer *out, struct fl_attrs attrs)
{
    size_t known = 0, end = 0;
    while (end < attrs.count && known < FL_MAX_ATTRS)
        known += fl_attr_known(&attrs.items[end++]);
    fl_put_unsigned(out, known);
    for (size_t i = 0; i < end; i++)
        if (fl_attr_known(&attrs.items[i]))
            fl_put_attr(out, &attrs.items[i]);
}

/* Differences wrap around, so any two values have one. */
static uint64_t delta_at(const int64_t *values, size_t i, size_t stride)
{
    return (uint64_t)values[i * stride] - (uint64_t)values[(i - 1) * stride];
}

/* The greatest common divisor of the differences; 0 if there are none. */
static uint64_t common_step(const int64_t *values, size_t count, size_t stride)
{
    uint64_t step = 0;
    for (size_t i = 1; i < count && step != 1; i++) {
        uint64_t delta = delta_at(values, i, stride);
        uint64_t other = delta >> 63 ? -delta : delta;
        while (other) {
            uint64_t rest = step % other;
            step = other;
            other = rest;
        }
    }
    return step;
}

void fl_put_column(struct fl_buffer *out, const int64_t *values, size_t count, size_t stride)
{
    char *room = fl_buffer_room(out, (count + 2) * VARINT_MAX);
    if (!room)
        return;
    uint64_t step = common_step(values, count, stride);
    enum column_mode unchanging = values[0] == FL_UNKNOWN ? COLUMN_UNKNOWN : COLUMN_CONSTANT;
    enum column_mode mode = step ? COLUMN_DELTAS : unchanging;
    size_t len = store_varint(room, mode);
    if (mode != COLUMN_UNKNOWN)
        len += store_varint(room + len, zigzag((uint64_t)values[0]));
    if (step) {
        len += store_varint(room + len, step);
        for (size_t i = 1; i < count; i++) {
            uint64_t delta = delta_at(values, i, stride);
            len += store_varint(room + len, zigzag(delta >> 63 ? -(-delta / step) : delta / step));
        }
    }
    fl_buffer_advance(out, len);
}

void fl_cursor_fail(struct fl_cursor *in)
{
    in->left = 0;
    in->failed = true;
}

struct fl_cursor fl_get_bytes(struct fl_cursor *in, size_t len)
{
    if (len > in->left) {
        fl_cursor_fail(in);
        return *in;
    }
    struct fl_cursor part = { in->at, len, in->failed };
    in->at += len;
    in->left -= len;
    return part;
}

uint64_t fl_get_unsigned(struct fl_cursor *in)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && in->left; shift += 7) {
        uint8_t byte = (uint8_t)*in->at++;
        in->left--;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    fl_cursor_fail(in);
    return 0;
}

uint32_t fl_get_at_most(struct fl_cursor *in, uint32_t limit)
{
    uint64_t value = fl_get_unsigned(in);
    if (value <= limit)
        return (uint32_t)value;
    fl_cursor_fail(in);
    return 0;
}

int64_t fl_get_signed(struct fl_cursor *in)
{
    uint64_t value = fl_get_unsigned(in);
    return (int64_t)(value >> 1 ^ -(value & 1));
}

const char *fl_get_text(struct fl_cursor *in)
{
    size_t len = strnlen(in->at, in->left);
    if (len > FL_MAX_TEXT)
        fl_cursor_fail(in);
    struct fl_cursor text = fl_get_bytes(in, len + 1);
    return text.failed ? "" : text.at;
}

struct fl_attrs fl_get_attrs(struct fl_cursor *in, struct fl_attr items[static FL_MAX_ATTRS],
                             int64_t shift)
{
    size_t count = fl_get_at_most(in, FL_MAX_ATTRS);
    for (size_t i = 0; i < count; i++) {
        struct fl_attr attr = { .key = fl_get_text(in) };
        attr.type = (enum fl_attr_type)fl_get_at_most(in, FL_ATTR_TIME);
        if (attr.type == FL_ATTR_TEXT)
            attr.text = fl_get_text(in);
        else
            attr.number = fl_get_signed(in);
        if (attr.type == FL_ATTR_TIME)
            attr.number = fl_clamp_time(attr.number) + shift;
        items[i] = attr;
    }
    return (struct fl_attrs){ items, count };
}

void fl_get_column(struct fl_cursor *in, int64_t *values, size_t count)
{
    uint32_t mode = fl_get_at_most(in, COLUMN_DELTAS);
    uint64_t value = (uint64_t)(mode == COLUMN_UNKNOWN ? FL_UNKNOWN : fl_get_signed(in));
    uint64_t step = mode == COLUMN_DELTAS ? fl_get_unsigned(in) : 0;
    for (size_t i = 0; i < count; i++) {
        if (i && mode == COLUMN_DELTAS)
            value += (uint64_t)fl_get_signed(in) * step;
        values[i] = (int64_t)value;
    }
}
