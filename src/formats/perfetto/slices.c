#include "formats/perfetto/slices.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/order.h"

enum {
    DEEPEST = 500 /* Perfetto drops a beginning at depth 512, but not its end */
};

/* How many lanes are free at that time. */
static size_t count_free(const struct fl_lanes *lanes, int64_t time)
{
    return FL_COUNT_UP_TO(lanes->items, lanes->count, end, time);
}

void fl_lanes_add(struct fl_lanes *lanes, struct fl_packets *packets, struct fl_trace_track like,
                  struct fl_trace_event begin, int64_t end)
{
    if (!FL_RESERVE(lanes->items, lanes->capacity, lanes->count + 1)) {
        packets->out->failed = true;
        return;
    }
    struct fl_lane *items = lanes->items;
    size_t idle = count_free(lanes, fl_trace_time(begin.time));
    if (idle) {
        begin.track = items[idle - 1].track;
        memmove(&items[idle - 1], &items[idle], (lanes->count-- - idle) * sizeof *items);
    } else {
        like.is_lane = true;
        begin.track = fl_packets_track(packets, &like);
    }
    end = fl_trace_time(end);
    size_t place = count_free(lanes, end);
    memmove(&items[place + 1], &items[place], (lanes->count++ - place) * sizeof *items);
    items[place] = (struct fl_lane){ begin.track, end };

    begin.type = FL_TRACE_BEGIN;
    fl_packets_event(packets, packets->out, &begin);
    if (end != FL_NEVER)
        fl_packets_end(packets, packets->out, begin.track, end);
}

void fl_lanes_free(struct fl_lanes *lanes)
{
    free(lanes->items);
    *lanes = (struct fl_lanes){ 0 };
}

static void move(struct fl_buffer *to, struct fl_buffer *from)
{
    fl_buffer_append(to, fl_buffer_text(from), from->len);
    to->failed |= from->failed;
    fl_buffer_free(from);
}

/* Puts `later` after all that the nest has, none of which is deeper. There must be room. */
static void follow(struct fl_nest *nest, struct fl_buffer *out, struct fl_siblings later)
{
    struct fl_siblings *last = nest->count ? &nest->levels[nest->count - 1] : NULL;
    if (!last || last->depth != later.depth) {
        nest->levels[nest->count++] = later;
        return;
    }
    move(last->begin == later.begin ? &last->held : out, &later.held);
    last->end = later.end;
}

bool fl_nest_add(struct fl_nest *nest, struct fl_packets *packets, uint64_t track,
                 struct fl_trace_event begin, int64_t end, unsigned depth)
{
    struct fl_siblings slice = { depth, fl_trace_time(begin.time), fl_trace_time(end), { 0 } };
    if (depth > DEEPEST || !FL_RESERVE(nest->levels, nest->capacity, nest->count + 1))
        return false;
    struct fl_siblings *levels = nest->levels;
    size_t count = nest->count, inner = count;
    while (inner && levels[inner - 1].depth > depth && levels[inner - 1].begin >= slice.begin)
        inner--;
    if ((inner && levels[inner - 1].end > slice.begin) ||
        (inner < count && levels[count - 1].end > slice.end))
        return false;

    begin.type = FL_TRACE_BEGIN;
    begin.track = track;
    fl_packets_event(packets, &slice.held, &begin);
    for (size_t i = inner; i < count; i++)
        move(levels[i].begin == slice.begin ? &slice.held : packets->out, &levels[i].held);
    if (end != FL_NEVER)
        fl_packets_end(packets, slice.end == slice.begin ? &slice.held : packets->out, track, end);

    /* Deeper slices before this one have lost what enclosed them, and count as its siblings. */
    nest->count = inner;
    while (nest->count && levels[nest->count - 1].depth > depth)
        nest->count--;
    for (size_t i = nest->count; i < inner; i++) {
        levels[i].depth = depth;
        follow(nest, packets->out, levels[i]);
    }
    follow(nest, packets->out, slice);
    return true;
}

void fl_nest_finish(struct fl_nest *nest, struct fl_packets *packets)
{
    for (size_t i = 0; i < nest->count; i++)
        move(packets->out, &nest->levels[i].held);
    free(nest->levels);
    *nest = (struct fl_nest){ 0 };
}
