#include "recorder/intake/open_scopes.h"

#include <stdlib.h>

/* A stack or the ranges. */
struct table {
    struct fl_guest *guest;
    struct fl_lane *lane; /* NULL for the ranges */
    struct fl_open_scopes *seen;
    size_t count;
};

static struct fl_seen_scope read_place(const struct table *table, size_t index)
{
    struct fl_open_scope *place =
        table->lane ? &table->lane->ring->stack[index].open : &table->guest->page->ranges[index];
    struct fl_seen_scope seen = { 0 };
    /* A thread that is busy just here may show us parts of two scopes. */
    for (int tries = 0; tries < 3; tries++) {
        seen.scope = atomic_load_explicit(&place->scope, memory_order_acquire);
        seen.ticks = atomic_load_explicit(&place->begin, memory_order_acquire);
        if (atomic_load_explicit(&place->scope, memory_order_acquire) == seen.scope)
            return seen;
    }
    return (struct fl_seen_scope){ 0 };
}

/* Whether this is the place of the lane's last span, which a thread publishes first. */
static bool is_last_span(const struct fl_lane *lane, struct fl_seen_scope seen, size_t depth)
{
    const struct fl_record *span = &lane->last_span;
    if (span->scope != seen.scope)
        return false;
    if (span->flags & FL_RECORD_MEASURED)
        return !(span->flags & FL_SPAN_FREE) && span->depth == depth && seen.ticks < span->end;
    return span->begin == seen.ticks;
}

static bool has_finished(const struct table *table, struct fl_seen_scope seen, size_t index)
{
    if (table->lane && is_last_span(table->lane, seen, index))
        return true;
    /* Any thread may have ended it. While the job runs, the next look puts that right. */
    if (table->guest->ended != FL_UNKNOWN)
        for (const struct fl_lane *lane = table->guest->lanes; lane; lane = lane->next)
            if (is_last_span(lane, seen, SIZE_MAX))
                return true;
    return false;
}

static struct fl_seen_scope look_at(const struct table *table, size_t index)
{
    const struct fl_seen_scope none = { 0 };
    struct fl_lodging *lodging = table->guest->lodging;
    struct fl_seen_scope seen = read_place(table, index), before = table->seen->places[index];
    if (!seen.scope || has_finished(table, seen, index))
        return none;
    if (seen.scope == before.scope && seen.ticks == before.ticks)
        seen.time = before.time;
    else if (seen.ticks <= fl_lodging_horizon(lodging) && fl_guest_scope(table->guest, seen.scope))
        seen.time = fl_calibration_time(&lodging->calibration, seen.ticks);
    else
        return none;
    return seen.time > table->guest->program_since ? seen : none;
}

static bool refresh(const struct table *table)
{
    struct fl_open_scopes *seen = table->seen;
    if (table->count > seen->count && !FL_RESERVE(seen->places, seen->capacity, table->count))
        return false;
    while (seen->count < table->count)
        seen->places[seen->count++] = (struct fl_seen_scope){ 0 };
    seen->count = table->count;
    size_t shown = 0;
    bool changed = false;
    for (size_t i = 0; i < table->count; i++) {
        struct fl_seen_scope now = look_at(table, i);
        changed |= now.scope != seen->places[i].scope || now.ticks != seen->places[i].ticks;
        shown += now.scope != 0;
        seen->places[i] = now;
    }
    changed |= shown != seen->shown;
    seen->shown = shown;
    return changed;
}

static int by_begin(const void *a, const void *b)
{
    int64_t left = ((const struct fl_span *)a)->begin, right = ((const struct fl_span *)b)->begin;
    return (left > right) - (left < right);
}

static void snapshot(const struct table *table)
{
    struct fl_guest *guest = table->guest;
    struct fl_span *spans = refresh(table) ? calloc(table->seen->shown + 1, sizeof *spans) : NULL;
    if (!spans)
        return;
    size_t count = 0;
    for (size_t i = 0; i < table->count; i++) {
        struct fl_seen_scope seen = table->seen->places[i];
        if (!seen.scope)
            continue;
        spans[count++] = (struct fl_span){
            .begin = seen.time,
            .scope = guest->scopes[seen.scope].id,
            .depth = table->lane ? (uint16_t)i : 0,
            .flags = table->lane ? 0 : FL_SPAN_FREE,
        };
        guest->first_event = fl_min(guest->first_event, seen.time);
    }
    if (!table->lane)
        qsort(spans, count, sizeof *spans, by_begin);
    fl_writer_open_spans(guest->lodging->session->writer,
                         table->lane ? fl_lane_track(table->lane) : guest->member->track, spans,
                         count);
    free(spans);
}

void fl_open_scopes_snapshot(struct fl_guest *guest)
{
    for (struct fl_lane *lane = guest->lanes; lane; lane = lane->next) {
        uint32_t depth = atomic_load_explicit(&lane->ring->depth, memory_order_acquire);
        /* Until its first record is read, we don't know whose stack this is. */
        if (lane->read || !fl_lane_backlog(lane))
            snapshot(&(struct table){ guest, lane, &lane->stack, fl_min(depth, FL_MAX_DEPTH) });
    }
    uint32_t ranges = atomic_load_explicit(&guest->page->range_count, memory_order_acquire);
    snapshot(&(struct table){ guest, NULL, &guest->ranges, fl_min(ranges, FL_MAX_RANGES) });
}
