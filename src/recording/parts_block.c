/* PARTS blocks: which parts go into one, and their bytes. */
#include <stdlib.h>

#include "base/array.h"
#include "recording/block.h"
#include "recording/parts.h"

enum {
    NEAR = 64,
    ENTRY_OVERHEAD = 2, /* its id and the length of its data */
    SPLIT_SIZE = 128 << 10,
};

static bool covered(const struct fl_part *part, enum fl_pick_for purpose)
{
    return part->picked || (purpose != FL_PICK_TO_KEEP && part->copies) ||
           (purpose == FL_PICK_FOR_TAIL && part->in_tail);
}

bool fl_parts_covered(const struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose)
{
    const struct fl_part *part = fl_parts_find(parts, id);
    return part && covered(part, purpose);
}

static bool push(struct fl_parts *parts, struct fl_part *part)
{
    if (!FL_RESERVE(parts->picks, parts->pick_capacity, parts->pick_count + 1))
        return false;
    parts->picks[parts->pick_count++] = (uint32_t)(part - parts->items);
    return part->picked = true;
}

static bool push_if_needed(struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose)
{
    struct fl_part *part = fl_parts_find(parts, id);
    return !part || covered(part, purpose) || push(parts, part);
}

bool fl_parts_pick(struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose, int64_t *budget)
{
    size_t first = parts->pick_count;
    int64_t left = *budget;
    bool fits = push_if_needed(parts, id, purpose);
    for (size_t i = first; fits && i < parts->pick_count; i++) {
        const struct fl_part *part = &parts->items[parts->picks[i]];
        struct fl_part_body body;
        fl_parts_body(parts, part, &body);
        left -= ENTRY_OVERHEAD + (int64_t)fl_dictionary_entry(&parts->bodies, parts->picks[i]).left;
        fits = left >= 0;
        for (size_t ref = 0; fits && ref < body.ref_count; ref++)
            fits = push_if_needed(parts, body.refs[ref], purpose);
        if (fits && part->type == FL_PART_NATIVE_FRAME)
            fits = push_if_needed(parts, part->link, purpose);
    }
    while (!fits && parts->pick_count > first)
        parts->items[parts->picks[--parts->pick_count]].picked = false;
    if (fits)
        *budget = left;
    return fits;
}

bool fl_parts_pick_anyway(struct fl_parts *parts, uint32_t id, enum fl_pick_for purpose)
{
    int64_t budget = INT64_MAX;
    return fl_parts_pick(parts, id, purpose, &budget);
}

void fl_parts_pick_repeats(struct fl_parts *parts)
{
    for (size_t i = 0; i < parts->bodies.count; i++)
        if (parts->items[i].copies == 1 && !parts->items[i].picked)
            push(parts, &parts->items[i]);
}

void fl_parts_start_over(struct fl_parts *parts, bool file_too)
{
    for (size_t i = 0; i < parts->bodies.count; i++) {
        parts->items[i].in_tail = false;
        if (file_too)
            parts->items[i].copies = 0;
    }
}

/* A part that was made just before is given by its distance; an older one, which many share, by
 * its id. Either way the same bytes recur. */
static void put_part(struct fl_buffer *out, uint32_t id, const struct fl_part_body *body)
{
    fl_put_unsigned(out, body->type);
    fl_put_unsigned(out, body->ref_count);
    for (size_t i = 0; i < body->ref_count; i++) {
        uint64_t ref = body->refs[i];
        fl_put_unsigned(out, ref && id - ref < NEAR ? (id - ref) * 2 + 1 : ref * 2);
    }
    fl_put_unsigned(out, body->data.left);
    fl_buffer_append(out, body->data.at, body->data.left);
}

void fl_get_part(struct fl_cursor *in, uint32_t *id, struct fl_part_body *body)
{
    uint32_t step = fl_get_at_most(in, UINT32_MAX - *id);
    *id += step;
    uint64_t type = fl_get_unsigned(in);
    body->type = type < FL_PART_TYPES ? (enum fl_part_type)type : FL_PART_TYPES;
    body->ref_count = fl_get_at_most(in, FL_MAX_REFS);
    for (size_t i = 0; i < body->ref_count; i++) {
        uint64_t stored = fl_get_unsigned(in);
        uint64_t ref = stored % 2 ? *id - stored / 2 : stored / 2;
        if (ref >= *id)
            fl_cursor_fail(in);
        body->refs[i] = (uint32_t)ref;
    }
    body->data = fl_get_bytes(in, fl_get_at_most(in, FL_MAX_TEXT));
    if (!step)
        fl_cursor_fail(in);
}

static int ascending(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void fl_parts_draft(struct fl_parts *parts, enum fl_pick_for purpose, struct fl_buffer *drafts)
{
    if (parts->pick_count)
        qsort(parts->picks, parts->pick_count, sizeof *parts->picks, ascending);
    for (size_t i = 0; i < parts->pick_count;) {
        size_t start = fl_draft_begin(drafts);
        for (uint32_t before = 0; i < parts->pick_count && drafts->len - start < SPLIT_SIZE; i++) {
            struct fl_part *part = &parts->items[parts->picks[i]];
            struct fl_part_body body;
            fl_parts_body(parts, part, &body);
            fl_put_unsigned(drafts, part->id - before);
            put_part(drafts, part->id, &body);
            before = part->id;
            part->picked = false;
            part->in_tail = purpose == FL_PICK_FOR_TAIL;
            part->copies += purpose == FL_PICK_FOR_FILE;
        }
        fl_draft_end(drafts, start, fl_block_of(FL_BLOCK_PARTS));
    }
    parts->pick_count = 0;
}
