#include "recording/parts.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

enum {
    PART_OVERHEAD = sizeof(struct fl_part) + 4 * sizeof(uint32_t), /* with its end and its slots */
};

void fl_parts_free(struct fl_parts *parts)
{
    fl_dictionary_free(&parts->bodies);
    free(parts->items);
    free(parts->picks);
    *parts = (struct fl_parts){ 0 };
}

size_t fl_parts_size(const struct fl_parts *parts)
{
    return parts->bodies.bytes.len + parts->bodies.count * PART_OVERHEAD;
}

struct fl_part *fl_parts_find(const struct fl_parts *parts, uint32_t id)
{
    size_t low = 0, high = parts->bodies.count;
    if (!id || id > parts->last_id)
        return NULL;
    size_t newer = parts->last_id - id; /* none of them is missing, unless some were forgotten */
    if (newer < high && parts->items[high - 1 - newer].id == id)
        return &parts->items[high - 1 - newer];
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (parts->items[middle].id == id)
            return &parts->items[middle];
        if (parts->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

bool fl_parts_is(const struct fl_parts *parts, uint32_t id, enum fl_part_type type)
{
    const struct fl_part *part = fl_parts_find(parts, id);
    return part && part->type == type;
}

void fl_parts_body(const struct fl_parts *parts, const struct fl_part *part,
                   struct fl_part_body *body)
{
    struct fl_cursor in = fl_dictionary_entry(&parts->bodies, (uint32_t)(part - parts->items));
    body->type = (enum fl_part_type)fl_get_unsigned(&in);
    body->ref_count = fl_get_unsigned(&in);
    for (size_t i = 0; i < body->ref_count; i++)
        body->refs[i] = (uint32_t)fl_get_unsigned(&in);
    body->data = in;
}

static bool absent_or(const struct fl_parts *parts, uint32_t id, enum fl_part_type type)
{
    return !id || fl_parts_is(parts, id, type);
}

static bool texts_from(const struct fl_parts *parts, const struct fl_part_body *body, size_t first)
{
    for (size_t i = first; i < body->ref_count; i++)
        if (!absent_or(parts, body->refs[i], FL_PART_TEXT))
            return false;
    return true;
}

static uint32_t depth_of(const struct fl_parts *parts, uint32_t stack)
{
    return stack ? fl_parts_find(parts, stack)->link : 0;
}

static bool refs_sound(const struct fl_parts *parts, const struct fl_part_body *body)
{
    const uint32_t *refs = body->refs;
    size_t count = body->ref_count;
    switch (body->type) {
    case FL_PART_TEXT:
    case FL_PART_SCOPE:
        return count == 0;
    case FL_PART_MODULE:
    case FL_PART_PYTHON_FRAME:
        return count == 2 && texts_from(parts, body, 0);
    case FL_PART_NATIVE_FRAME:
        return count == 1 && fl_parts_is(parts, refs[0], FL_PART_MODULE);
    case FL_PART_SYMBOLS:
        return count % 2 && fl_parts_is(parts, refs[0], FL_PART_NATIVE_FRAME) &&
               texts_from(parts, body, 1);
    case FL_PART_STACK:
        return count == 2 && absent_or(parts, refs[0], FL_PART_STACK) &&
               depth_of(parts, refs[0]) < FL_MAX_STACK_DEPTH &&
               (fl_parts_is(parts, refs[1], FL_PART_PYTHON_FRAME) ||
                fl_parts_is(parts, refs[1], FL_PART_NATIVE_FRAME));
    case FL_PART_SITE:
        return count == 2 && absent_or(parts, refs[0], FL_PART_STACK) &&
               absent_or(parts, refs[1], FL_PART_SCOPE);
    default:
        return false;
    }
}

static bool data_sound(const struct fl_part_body *body)
{
    struct fl_cursor in = body->data;
    if (body->type == FL_PART_TEXT && strlen(fl_get_text(&in)) > FL_MAX_PART_TEXT)
        return false;
    if (body->type == FL_PART_SCOPE)
        fl_get_scope(&in);
    if (body->type == FL_PART_NATIVE_FRAME)
        fl_get_unsigned(&in);
    if (body->type == FL_PART_PYTHON_FRAME || body->type == FL_PART_SITE)
        fl_get_at_most(&in, UINT32_MAX);
    if (body->type == FL_PART_SITE)
        fl_get_at_most(&in, FL_HEAP_KINDS - 1);
    for (size_t i = 0; body->type == FL_PART_SYMBOLS && i < body->ref_count / 2; i++)
        fl_get_at_most(&in, UINT32_MAX);
    return !in.failed;
}

bool fl_parts_sound(const struct fl_parts *parts, const struct fl_part_body *body)
{
    return refs_sound(parts, body) && data_sound(body);
}

uint32_t fl_parts_add(struct fl_parts *parts, const struct fl_part_body *body)
{
    struct fl_buffer *key = &parts->bodies.scratch;
    fl_buffer_clear(key);
    char *start = fl_buffer_room(key, (2 + body->ref_count) * FL_VARINT_MAX), *to = start;
    if (!start)
        return 0;
    to += fl_store_varint(to, body->type);
    to += fl_store_varint(to, body->ref_count);
    for (size_t i = 0; i < body->ref_count; i++)
        to += fl_store_varint(to, body->refs[i]);
    fl_buffer_advance(key, (size_t)(to - start));
    if (body->data.left)
        fl_buffer_append(key, body->data.at, body->data.left);
    size_t count = parts->bodies.count;
    bool room = fl_parts_size(parts) < parts->limit && parts->last_id < UINT32_MAX &&
                FL_RESERVE(parts->items, parts->capacity, count + 1);
    uint32_t at =
        key->failed ? FL_NO_ID : fl_dictionary_id(&parts->bodies, key->data, key->len, room);
    if (at == FL_NO_ID)
        return 0;
    struct fl_part *part = &parts->items[at];
    if (at == count) {
        *part = (struct fl_part){ .id = ++parts->last_id, .type = (uint8_t)body->type };
        if (body->type == FL_PART_STACK)
            part->link = depth_of(parts, body->refs[0]) + 1;
    }
    if (body->type == FL_PART_SYMBOLS)
        fl_parts_find(parts, body->refs[0])->link = part->id;
    return part->id;
}

void fl_parts_keep_picked(struct fl_parts *parts)
{
    struct fl_dictionary kept = { 0 };
    size_t count = parts->bodies.count, at = 0;
    bool failed = false;
    for (uint32_t i = 0; i < count && !failed; i++) {
        struct fl_cursor body = fl_dictionary_entry(&parts->bodies, i);
        failed =
            parts->items[i].picked && fl_dictionary_id(&kept, body.at, body.left, true) == FL_NO_ID;
    }
    for (size_t i = 0; i < count; i++) {
        if (failed || parts->items[i].picked) {
            parts->items[at] = parts->items[i];
            parts->items[at++].picked = false;
        }
    }
    parts->pick_count = 0;
    fl_dictionary_free(failed ? &kept : &parts->bodies);
    if (!failed)
        parts->bodies = kept;
}
