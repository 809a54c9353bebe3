/* Which of the ranks that grew came first, and whether that proves anything. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

enum {
    /* A rise is a bystander's if it is one part in so many of the largest. */
    TRIFLE_PARTS = 8,
    TRIFLE_PARTS_AMONG_FEW = 3,
    TRIFLE_PARTS_JUST_BEFORE = 16,
    SOON_INTERVALS = 20,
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
    if (a->follows != b->follows)
        return compare(a->follows, b->follows);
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
    /* Cycles blur when two climbs began, but a head start also shows in what they gained. */
    int64_t lead = second->time - first->time - clock_doubt(first, second);
    if (first->climbing && second->climbing && !second->under_way && lead >= other->pause &&
        4 * first->bytes >= 5 * second->bytes && other->to + other->pause / 2 >= first->until)
        return true;
    int64_t interval = fl_min(first->course->interval, other->interval);
    return second->earliest - first->latest >= fl_max(interval / 4, clock_doubt(first, second));
}

/* A victim may take far more than the rank that it follows closely. */
static bool sets_off(const struct fl_rise *rise, const struct fl_rise *largest,
                     enum fl_outcome outcome)
{
    const struct fl_course *course = rise->course;
    int64_t soon = fl_max(2 * course->pause, SOON_INTERVALS * course->interval);
    return !fl_may_be_usual(rise, outcome) && !rise->climbing && !largest->climbing &&
           rise->stage_bytes >= fl_least_step(fl_floor_at(course, course->settled)) &&
           rise->stage_bytes >= largest->stage_bytes / TRIFLE_PARTS_JUST_BEFORE &&
           largest->time - rise->time <= soon && fl_precedes(rise, largest);
}

static void order(struct fl_wave *wave, enum fl_outcome outcome)
{
    bool shared = fl_is_shared(wave);
    const struct fl_rise *top = wave->rises;
    for (const struct fl_rise *rise = top; rise < wave->rises + wave->count; rise++)
        top = fl_rise_size(rise, shared) > fl_rise_size(top, shared) ? rise : top;
    int64_t largest = fl_rise_size(top, shared), first = INT64_MAX, interval = INT64_MAX;
    int64_t least = largest / (2 * wave->count > wave->ranks && wave->count > 2 ? TRIFLE_PARTS
                               : shared                                         ? TRIFLE_PARTS - 2
                                        : TRIFLE_PARTS_AMONG_FEW);
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        if (fl_rise_size(rise, shared) >= least || sets_off(rise, top, outcome))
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

static void move_to_front(struct fl_rise *rises, size_t from)
{
    struct fl_rise moved = rises[from];
    memmove(rises + 1, rises, from * sizeof *rises);
    *rises = moved;
}

static void gather_leaders(struct fl_wave *wave)
{
    /* The one that seems first may be timed so loosely that it rules out nobody. */
    const struct fl_rise *surest = wave->rises;
    for (const struct fl_rise *rise = surest; rise < wave->rises + wave->count; rise++)
        surest = rise->latest < surest->latest && !rise->climbing ? rise : surest;
    wave->leaders = 1;
    for (struct fl_rise *rise = wave->rises + 1; rise < wave->rises + wave->count; rise++) {
        rise->follows = fl_precedes(wave->rises, rise) || fl_precedes(surest, rise);
        wave->leaders += !rise->follows;
    }
    qsort(wave->rises, wave->count, sizeof *wave->rises, by_turn);
    for (size_t i = 1; i < wave->leaders; i++)
        if (wave->rises[i].course->leaks_alone && wave->rises[i].climbing)
            move_to_front(wave->rises, i);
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
    move_to_front(wave->rises, largest);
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
    bool fatal = false;
    for (size_t i = 0; i < wave->count; i++)
        fatal |= wave->rises[i].course->fatal;
    if (!fl_is_shared(wave) || wave->count == 2 || fatal)
        fl_drop_bystanders(wave, outcome);
    bool shared = fl_is_shared(wave);
    order(wave, outcome);
    wave->bystanders = wave->count < grown;
    gather_leaders(wave);
    wave->larger = wave->leaders > 1 && promote_largest(wave, shared);
    wave->remark = fl_excuse(wave, courses, shared, outcome);
    wave->confidence = confidence_in(wave, shared, outcome);
    if (wave->confidence == FL_HIGH && !all_were_seen(courses, wave->rises))
        wave->confidence = FL_MEDIUM;
}
