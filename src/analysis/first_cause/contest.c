/* Which of the ranks that grew came first, and whether that proves anything. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

/* Ranks that do the same work reach it at slightly different times. */
#define USUAL_STAGGER (300 * FL_MILLISECOND)
enum {
    STAGGER_INTERVALS = 3,
    STAGGER_PARTS = 500, /* of the run */
    /* A rise is a bystander's if it is one part in so many of the largest. */
    TRIFLE_PARTS = 8,
    TRIFLE_PARTS_AMONG_FEW = 3,
};

bool fl_is_shared(const struct fl_wave *wave)
{
    return 4 * wave->count >= 3 * wave->ranks && wave->count > 1;
}

/* Where all grew, what some of them did later is another wave. */
static int64_t size_of(const struct fl_rise *rise, bool shared)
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

/* The second was seen not to have grown, some time after the first had. */
static bool precedes(const struct fl_rise *first, const struct fl_rise *second)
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
        largest = fl_max(largest, size_of(&wave->rises[i], shared));
    int64_t least = largest / (2 * wave->count > wave->ranks && wave->count > 2 ? TRIFLE_PARTS
                               : shared                                         ? TRIFLE_PARTS - 2
                                        : TRIFLE_PARTS_AMONG_FEW);
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        if (size_of(rise, shared) >= least)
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
        if (!precedes(wave->rises, &wave->rises[i]))
            move_up(wave->rises, i, wave->leaders++);
}

/* Of ranks that grew at once, one that took twice as much as any other stands out. */
static bool promote_largest(struct fl_wave *wave, bool shared)
{
    size_t largest = 0;
    for (size_t i = 1; i < wave->leaders; i++)
        if (size_of(&wave->rises[i], shared) > size_of(&wave->rises[largest], shared))
            largest = i;
    const struct fl_rise *best = &wave->rises[largest];
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->leaders; rise++) {
        /* One that ended early had less time to climb. */
        bool cut_short = best->climbing && rise->course->to < best->until;
        int64_t most =
            cut_short ? fl_floor_at(best->course, rise->course->to) -
                            fl_floor_at(best->course, fl_max(best->earliest, best->course->settled))
                      : size_of(best, shared);
        if (rise != best && 2 * size_of(rise, shared) > most)
            return false;
    }
    move_up(wave->rises, largest, 0);
    return true;
}

/* Whether the leaders took little more than most of the rest. */
static bool grew_alike(const struct fl_wave *wave)
{
    size_t smaller = 0;
    for (size_t i = 1; i < wave->count; i++)
        smaller += 3 * size_of(&wave->rises[i], true) < 2 * size_of(wave->rises, true);
    return 2 * smaller < wave->count;
}

/* Ranks that never wait for one another do everything as much later as they started. */
static bool keep_own_schedules(const struct fl_wave *wave)
{
    const struct fl_rise *first = wave->rises;
    for (const struct fl_rise *rise = first + 1; rise < first + wave->count; rise++) {
        int64_t lag = rise->time - first->time, late = rise->course->from - first->course->from;
        if (llabs(lag - late) > rise->course->interval * 5 / 4 + late / 10 || 2 * late < lag)
            return false;
    }
    return true;
}

static const char *excuse_shared(const struct fl_wave *wave, enum fl_outcome outcome)
{
    static const char at_once[] = "the ranks grew alike and at about the same time";
    const struct fl_rise *first = wave->rises, *next = first + wave->leaders;
    if (wave->leaders == wave->count)
        return at_once;
    for (size_t i = 1; i < wave->leaders; i++)
        if (first[i].turn <= 1 && !precedes(first + i, next))
            return at_once;
    for (size_t i = 1; i < wave->count && first->under_way; i++)
        if (first[i].climbing && first[i].bytes > first->bytes)
            return "all ranks grew steadily";
    if (!grew_alike(wave))
        return NULL;
    if (keep_own_schedules(wave))
        return "each rank grew equally long after its own start";
    int64_t usual = fl_max(fl_max(USUAL_STAGGER, STAGGER_INTERVALS * first->course->interval),
                           (first->course->to - first->course->from) / STAGGER_PARTS);
    bool slight = next->time - first->time <= usual || wave->leaders > 1;
    return outcome == FL_SUCCEEDED && slight ? at_once : NULL;
}

static const char *excuse(const struct fl_wave *wave, bool shared, enum fl_outcome outcome)
{
    const struct fl_rise *first = wave->rises;
    int64_t before = fl_floor_at(first->course, first->course->settled);
    if (first->passing)
        return "the ranks gave this memory back";
    if (wave->ranks < 2)
        return "no other rank was being recorded then";
    /* It evaluates, logs and saves for all. */
    if (first->course->rank->rank == 0 && outcome == FL_SUCCEEDED && !first->climbing &&
        (wave->larger || (!shared && first->bytes < before / 2)))
        return "rank 0 took more than the rest, once, and the job succeeded";
    if (wave->larger)
        return NULL;
    if (wave->leaders > 2 && 2 * wave->leaders > wave->ranks)
        return "most ranks grew at about the same time";
    return shared && wave->count > 1 ? excuse_shared(wave, outcome) : NULL;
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
        if (size_of(&wave->rises[i], shared) > 3 * size_of(first, shared))
            return FL_MEDIUM;
    return shared && outcome == FL_SUCCEEDED && grew_alike(wave) ? FL_MEDIUM : FL_HIGH;
}

void fl_judge_wave(struct fl_wave *wave, const struct fl_courses *courses, enum fl_outcome outcome)
{
    bool shared = fl_is_shared(wave);
    order(wave);
    gather_leaders(wave);
    wave->larger = wave->leaders > 1 && promote_largest(wave, shared);
    wave->remark = excuse(wave, shared, outcome);
    wave->confidence = confidence_in(wave, shared, outcome);
    if (wave->confidence == FL_HIGH && !all_were_seen(courses, wave->rises))
        wave->confidence = FL_MEDIUM;
}
