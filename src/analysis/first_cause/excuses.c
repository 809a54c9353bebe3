/* Growth that healthy jobs have too, and that therefore names no culprit. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

/* Ranks that do the same work reach it at slightly different times. */
#define USUAL_STAGGER (300 * FL_MILLISECOND)
enum {
    STAGGER_INTERVALS = 3,
    /* These are parts of the run. */
    STAGGER_PARTS = 500,
    OVERLAP_PARTS = 20,
    CLOSING_PARTS = 4,
};

static int64_t level_before(const struct fl_rise *rise)
{
    return fl_floor_at(rise->course, rise->course->settled);
}

static bool is_modest(const struct fl_rise *rise)
{
    return rise->bytes < level_before(rise) * 3 / 4;
}

/* What malloc keeps of freed blocks varies by so much between ranks that do the same. */
static bool is_mallocs_noise(const struct fl_rise *rise, enum fl_outcome outcome)
{
    return rise->course->cleared && outcome != FL_RAN_OUT && rise->bytes < level_before(rise) / 4;
}

bool fl_may_be_usual(const struct fl_rise *rise, enum fl_outcome outcome)
{
    return is_mallocs_noise(rise, outcome) ||
           (outcome == FL_SUCCEEDED && rise->course->rank->rank == 0 && is_modest(rise));
}

static bool is_bystander(const struct fl_rise *rise, const struct fl_rise *climb,
                         enum fl_outcome outcome)
{
    bool smaller = 5 * rise->bytes <= 4 * climb->bytes;
    if (!climb->course->leaks_alone)
        return smaller && !rise->climbing && rise->until + climb->course->pause <= climb->earliest;
    bool harmless = rise->course->cleared && outcome != FL_RAN_OUT && is_modest(rise);
    bool ended = rise->until + climb->course->pause <= climb->until;
    bool outlasted = ended && (rise->bytes < 4 * climb->bytes || climb->course->fatal);
    bool before = rise->time < climb->time || (ended && !fl_precedes(climb, rise));
    /* It would make a trifle of the leak that filled the memory. */
    if (climb->course->fatal && ended && rise->bytes > 2 * climb->bytes)
        return true;
    return is_mallocs_noise(rise, outcome) || (before && (smaller || harmless || outlasted));
}

void fl_drop_bystanders(struct fl_wave *wave, enum fl_outcome outcome)
{
    struct fl_rise climb = *wave->rises;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++)
        if (rise->course->leaks_alone || (!climb.course->leaks_alone && rise->bytes > climb.bytes))
            climb = *rise;
    if (!climb.climbing)
        return;
    size_t kept = 0;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++)
        if (!is_bystander(rise, &climb, outcome))
            wave->rises[kept++] = *rise;
    wave->count = kept;
}

bool fl_grew_alike(const struct fl_wave *wave)
{
    size_t smaller = 0;
    for (size_t i = 1; i < wave->count; i++)
        smaller += 3 * fl_rise_size(&wave->rises[i], true) < 2 * fl_rise_size(wave->rises, true);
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

/* Whether ranks that do the same work could be so far apart. Work that takes long varies more. */
static bool is_slight_lead(const struct fl_rise *first, const struct fl_rise *next)
{
    int64_t life = first->course->to - first->course->from;
    int64_t usual = fl_max(USUAL_STAGGER, STAGGER_INTERVALS * first->course->interval);
    int64_t work = fl_max(first->until - first->time, next->until - next->time);
    usual = fl_max(usual, fl_max(life / STAGGER_PARTS, fl_min(work / 2, life / OVERLAP_PARTS)));
    return (next->time - next->early) - (first->time + first->late) <= usual;
}

/* It had not been level before, as when a job fails during its imports. */
static bool is_starting(const struct fl_rise *rise, const struct fl_rise *next)
{
    const struct fl_course *course = rise->course;
    int64_t held = fl_floor_at(course, rise->time);
    int64_t earlier = fl_floor_at(course, course->from + (rise->time - course->from) / 2);
    bool close = next->time - rise->time < (rise->until - rise->time) / 4;
    return rise->climbing && close && 4 * held > 5 * earlier;
}

static const char *excuse_shared(const struct fl_wave *wave, enum fl_outcome outcome)
{
    static const char at_once[] = "the ranks grew alike and at about the same time";
    const struct fl_rise *first = wave->rises, *next = first + wave->leaders;
    if (wave->leaders == wave->count)
        return at_once;
    for (size_t i = 1; i < wave->leaders; i++)
        if (first[i].turn <= 1 && !fl_precedes(first + i, next))
            return at_once;
    for (size_t i = 1; i < wave->count && first->under_way; i++)
        if (first[i].climbing && first[i].bytes > first->bytes)
            return "all ranks grew steadily";
    if (!fl_grew_alike(wave))
        return NULL;
    if (is_starting(first, next))
        return "the ranks were still starting up";
    if (keep_own_schedules(wave))
        return "each rank grew equally long after its own start";
    bool slight = is_slight_lead(first, next) || wave->leaders > 1;
    return outcome == FL_SUCCEEDED && slight ? at_once : NULL;
}

/* Rank 0 evaluates and logs for all, and at the end it gathers and saves. */
static bool is_rank_0s_duty(const struct fl_wave *wave, bool shared)
{
    const struct fl_rise *first = wave->rises;
    const struct fl_course *course = first->course;
    if (course->rank->rank != 0)
        return false;
    if (wave->count == 1 && !course->leaks_alone &&
        first->time > course->to - (course->to - course->from) / CLOSING_PARTS)
        return true;
    bool modest = !shared && is_modest(first);
    if (!first->climbing)
        return modest || wave->larger;
    return modest && (course->cleared ||
                      (!course->leaks_alone && fl_levels_off(course, first->time, first->bytes)));
}

/* From far behind, to no more than most of the others hold: it only loaded last. */
static bool caught_up(const struct fl_rise *rise, const struct fl_courses *courses)
{
    int64_t before = level_before(rise), reached = before + rise->bytes;
    if (rise->course->leaks_alone || before > reached / 2)
        return false;
    size_t ahead = 0;
    for (const struct fl_course *at = courses->items; at < courses->items + courses->count; at++)
        ahead += at != rise->course && fl_floor_at(at, at->to) >= reached / 10 * 9;
    return 2 * ahead >= courses->count;
}

const char *fl_excuse(const struct fl_wave *wave, const struct fl_courses *courses, bool shared,
                      enum fl_outcome outcome)
{
    const struct fl_rise *first = wave->rises;

    if (first->passing)
        return "the ranks gave this memory back";
    if (wave->ranks < 2)
        return "no other rank was being recorded then";
    if (outcome == FL_SUCCEEDED && is_rank_0s_duty(wave, shared))
        return "rank 0 often takes more than the rest, and the job succeeded";
    if (!shared && is_mallocs_noise(first, outcome))
        return "the growth was slight, and no line leaks";
    if (wave->count == 1 && caught_up(first, courses))
        return "the one rank that grew only caught up with the rest";
    if (wave->larger)
        return NULL;
    if (wave->leaders > 2 && 2 * wave->leaders > wave->ranks)
        return "most ranks grew at about the same time";
    return shared && wave->count > 1 ? excuse_shared(wave, outcome) : NULL;
}
