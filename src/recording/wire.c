#include "recording/wire.h"

#include <endian.h>
#include <string.h>

void fl_put_unsigned(struct fl_buffer *out, uint64_t value)
{
    char *room = fl_buffer_room(out, FL_VARINT_MAX);
    if (room)
        fl_buffer_advance(out, fl_store_varint(room, value));
}

void fl_put_signed(struct fl_buffer *out, int64_t value)
{
    fl_put_unsigned(out, fl_zigzag((uint64_t)value));
}

void fl_put_optional(struct fl_buffer *out, int64_t value)
{
    fl_put_unsigned(out, fl_zigzag((uint64_t)value) + 1);
}

static void put_cut_text(struct fl_buffer *out, const char *text, size_t limit)
{
    if (text)
        fl_buffer_append(out, text, strnlen(text, limit));
    fl_buffer_byte(out, '\0');
}

void fl_put_text(struct fl_buffer *out, const char *text)
{
    put_cut_text(out, text, FL_MAX_TEXT);
}

void fl_put_scope(struct fl_buffer *out, const struct fl_scope *scope)
{
    put_cut_text(out, scope->name, FL_MAX_SCOPE_TEXT);
    put_cut_text(out, scope->stage, FL_MAX_SCOPE_TEXT);
    put_cut_text(out, scope->file, FL_MAX_SCOPE_TEXT);
    fl_put_unsigned(out, scope->line);
    fl_put_unsigned(out, scope->origin);
}

static char *store_text(char *to, const char *text, size_t len)
{
    if (len)
        memcpy(to, text, len);
    to[len] = '\0';
    return to + len + 1;
}

void fl_put_attr(struct fl_buffer *out, const struct fl_attr *attr)
{
    bool is_text = attr->type == FL_ATTR_TEXT;
    size_t key_len = attr->key ? strnlen(attr->key, FL_MAX_TEXT) : 0;
    size_t text_len = is_text && attr->text ? strnlen(attr->text, FL_MAX_TEXT) : 0;
    char *room = fl_buffer_room(out, key_len + text_len + 1 + (size_t)2 * FL_VARINT_MAX);
    if (!room)
        return;
    char *at = store_text(room, attr->key, key_len);
    at += fl_store_varint(at, attr->type);
    if (is_text)
        at = store_text(at, attr->text, text_len);
    else
        at += fl_store_varint(at, fl_zigzag((uint64_t)attr->number));
    fl_buffer_advance(out, (size_t)(at - room));
}

size_t fl_put_attr_count(struct fl_buffer *out, struct fl_attrs attrs)
{
    size_t known = 0, end = 0;
    while (end < attrs.count && known < FL_MAX_ATTRS)
        known += fl_attr_known(&attrs.items[end++]);
    fl_put_unsigned(out, known);
    return end;
}

void fl_put_attrs(struct fl_buffer *out, struct fl_attrs attrs)
{
    size_t end = fl_put_attr_count(out, attrs);
    for (size_t i = 0; i < end; i++)
        if (fl_attr_known(&attrs.items[i]))
            fl_put_attr(out, &attrs.items[i]);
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

uint64_t fl_get_long_unsigned(struct fl_cursor *in)
{
    uint64_t value = 0, word = UINT64_MAX;
    if (in->left >= sizeof word)
        memcpy(&word, in->at, sizeof word);
    word = le64toh(word);
    uint64_t ends = ~word & UINT64_C(0x8080808080808080);
    if (ends) { /* without a branch on its length, which noise makes hard to predict */
        size_t len = (size_t)__builtin_ctzll(ends) / 8 + 1;
        in->at += len;
        in->left -= len;
        return fl_join_septets(word & (ends ^ (ends - 1)));
    }
    const uint8_t *bytes = (const uint8_t *)in->at;
    size_t most = in->left < FL_VARINT_MAX ? in->left : FL_VARINT_MAX;
    for (size_t i = 0; i < most; i++) {
        value |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
        if (bytes[i] < 0x80) {
            in->at += i + 1;
            in->left -= i + 1;
            return value;
        }
    }
    fl_cursor_fail(in);
    return 0;
}

int64_t fl_get_optional(struct fl_cursor *in)
{
    return (int64_t)fl_unzigzag(fl_get_unsigned(in) - 1);
}

static const char *get_text_within(struct fl_cursor *in, size_t limit)
{
    size_t len = strnlen(in->at, in->left);
    if (len > limit || len == in->left || in->failed) {
        fl_cursor_fail(in);
        return "";
    }
    const char *text = in->at;
    in->at += len + 1;
    in->left -= len + 1;
    return text;
}

const char *fl_get_text(struct fl_cursor *in)
{
    return get_text_within(in, FL_MAX_TEXT);
}

struct fl_scope fl_get_scope(struct fl_cursor *in)
{
    struct fl_scope scope = { .name = get_text_within(in, FL_MAX_SCOPE_TEXT) };
    scope.stage = get_text_within(in, FL_MAX_SCOPE_TEXT);
    scope.file = get_text_within(in, FL_MAX_SCOPE_TEXT);
    scope.line = fl_get_at_most(in, UINT32_MAX);
    uint64_t origin = fl_get_unsigned(in);
    scope.origin = origin < FL_ORIGINS ? (enum fl_scope_origin)origin : FL_ORIGIN_API;
    return scope;
}

struct fl_attr fl_get_attr(struct fl_cursor *in, int64_t shift)
{
    struct fl_attr attr = { .key = fl_get_text(in) };
    attr.type = (enum fl_attr_type)fl_get_at_most(in, FL_ATTR_FLAG);
    if (attr.type == FL_ATTR_TEXT)
        attr.text = fl_get_text(in);
    else
        attr.number = fl_get_signed(in);
    if (attr.type == FL_ATTR_TIME)
        attr.number = fl_clamp_time(attr.number) + shift;
    if (attr.type == FL_ATTR_FLAG)
        attr.number = attr.number != 0;
    return attr;
}

struct fl_attrs fl_get_attrs(struct fl_cursor *in, struct fl_attr items[static FL_MAX_ATTRS],
                             int64_t shift)
{
    size_t count = fl_get_at_most(in, FL_MAX_ATTRS);
    for (size_t i = 0; i < count; i++)
        items[i] = fl_get_attr(in, shift);
    return (struct fl_attrs){ items, count };
}
