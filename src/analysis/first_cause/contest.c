/* Which of the ranks that grew came first, and whether that proves anything. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

enum {
    /* A rise is a bystander's if it is one part in so many of the largest. */
    TRIFLE_PARTS = 8,
    TRIFLE_PARTS_AMONG_FEW = 3,
};

bool fl_is_shared(const struct fl_wave *wave)
{
    return 4 * wave->count >= 3 * wave->ranks && wave->count > 1;
}

int64_t fl_rise_size(const struct fl_rise *rise, bool shared)
{
    return shared && !rise->climbing ? rise->stage_bytes : rise->bytes;
}

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_turn(const void *left, const void *right)
{
    const struct fl_rise *a = left, *b = right;
    if (a->turn != b->turn)
        return compare(a->turn, b->turn);
    if (a->stage_bytes != b->stage_bytes)
        return compare(b->stage_bytes, a->stage_bytes);
    return compare(a->course->rank->rank, b->course->rank->rank);
}

static int64_t clock_doubt(const struct fl_rise *a, const struct fl_rise *b)
{
    const struct fl_node *first = a->course->rank->main->node,
                         *second = b->course->rank->main->node;
    if (first == second || (first->name && second->name && strcmp(first->name, second->name) == 0))
        return 0;
    return fl_saturated_sum(fl_max(first->stream->clock.uncertainty, 0),
                            fl_max(second->stream->clock.uncertainty, 0));
}

bool fl_precedes(const struct fl_rise *first, const struct fl_rise *second)
{
    const struct fl_course *other = second->course;
    if (other->from <= first->time && first->time < other->settled &&
        other->from > first->course->settled)
        return false; /* its own warm-up may hide the same growth */
    int64_t interval = fl_min(first->course->interval, other->interval);
    return second->earliest - first->latest >= fl_max(interval / 4, clock_doubt(first, second));
}

static void order(struct fl_wave *wave)
{
    bool shared = fl_is_shared(wave);
    int64_t largest = 0, first = INT64_MAX, interval = INT64_MAX;
    for (size_t i = 0; i < wave->count; i++)
        largest = fl_max(largest, fl_rise_size(&wave->rises[i], shared));
    int64_t least = largest / (2 * wave->count > wave->ranks && wave->count > 2 ? TRIFLE_PARTS
                               : shared                                         ? TRIFLE_PARTS - 2
                                        : TRIFLE_PARTS_AMONG_FEW);
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        if (fl_rise_size(rise, shared) >= least)
            first = fl_min(first, rise->time);
        interval = fl_min(interval, rise->course->interval);
    }
    size_t kept = 0;
    for (struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        rise->turn = (rise->time - first + interval / 2) / interval;
        if (rise->time >= first)
            wave->rises[kept++] = *rise;
    }
    wave->count = kept;
    qsort(wave->rises, kept, sizeof *wave->rises, by_turn);
}

static void move_up(struct fl_rise *rises, size_t from, size_t to)
{
    struct fl_rise moved = rises[from];
    memmove(rises + to + 1, rises + to, (from - to) * sizeof *rises);
    rises[to] = moved;
}

static void gather_leaders(struct fl_wave *wave)
{
    wave->leaders = 1;
    for (size_t i = 1; i < wave->count; i++)
        if (!fl_precedes(wave->rises, &wave->rises[i]))
            move_up(wave->rises, i, wave->leaders++);
    for (size_t i = 1; i < wave->leaders; i++)
        if (wave->rises[i].course->leaks_alone && wave->rises[i].climbing)
            move_up(wave->rises, i, 0);
}

/* Of ranks that grew at once, one that took twice as much as any other stands out. */
static bool promote_largest(struct fl_wave *wave, bool shared)
{
    size_t largest = 0;
    for (size_t i = 1; i < wave->leaders; i++)
        if (fl_rise_size(&wave->rises[i], shared) > fl_rise_size(&wave->rises[largest], shared))
            largest = i;
    const struct fl_rise *best = &wave->rises[largest];
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->leaders; rise++) {
        /* One that ended early had less time to climb. */
        bool cut_short = best->climbing && rise->course->to < best->until;
        int64_t most =
            cut_short ? fl_floor_at(best->course, rise->course->to) -
                            fl_floor_at(best->course, fl_max(best->earliest, best->course->settled))
                      : fl_rise_size(best, shared);
        if (rise != best && 2 * fl_rise_size(rise, shared) > most)
            return false;
    }
    move_up(wave->rises, largest, 0);
    return true;
}

/* A rank that was not being recorded cannot show that it had not grown. */
static bool all_were_seen(const struct fl_courses *courses, const struct fl_rise *first)
{
    for (size_t i = 0; i < courses->count; i++)
        if (courses->items[i].from > first->time)
            return false;
    return true;
}

static enum fl_confidence confidence_in(const struct fl_wave *wave, bool shared,
                                        enum fl_outcome outcome)
{
    const struct fl_rise *first = wave->rises;
    if (wave->leaders > 1)
        return FL_MEDIUM;
    if (wave->remark)
        return FL_LOW;
    if (wave->count == 1)
        return first->climbing || outcome == FL_RAN_OUT ? FL_HIGH : FL_MEDIUM;
    for (size_t i = 1; i < wave->count; i++)
        if (fl_rise_size(&wave->rises[i], shared) > 3 * fl_rise_size(first, shared))
            return FL_MEDIUM;
    return shared && outcome == FL_SUCCEEDED && fl_grew_alike(wave) ? FL_MEDIUM : FL_HIGH;
}

void fl_judge_wave(struct fl_wave *wave, const struct fl_courses *courses, enum fl_outcome outcome)
{
    size_t grown = wave->count;
    if (!fl_is_shared(wave) || wave->count == 2)
        fl_drop_bystanders(wave, outcome);
    bool shared = fl_is_shared(wave);
    order(wave);
    wave->bystanders = wave->count < grown;
    gather_leaders(wave);
    wave->larger = wave->leaders > 1 && promote_largest(wave, shared);
    wave->remark = fl_excuse(wave, shared, outcome);
    wave->confidence = confidence_in(wave, shared, outcome);
    if (wave->confidence == FL_HIGH && !all_were_seen(courses, wave->rises))
        wave->confidence = FL_MEDIUM;
}
