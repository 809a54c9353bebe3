/* What all ranks did may hide what one did later, so growth is taken a wave at a time. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"

enum {
    MOST_WAVES = 4,
    MOMENTS = 256
};

struct search {
    struct fl_courses *courses;
    const struct fl_facts *facts;
    enum fl_outcome outcome;
    int64_t *scratch; /* for a value of each course */
    bool drifting;
};

/* Returns the largest. */
static int64_t find_rises(const struct search *search, struct fl_wave *wave, int64_t enough)
{
    int64_t largest = 0;
    wave->count = 0;
    for (size_t i = 0; i < search->courses->count; i++) {
        struct fl_rise *rise = &wave->rises[wave->count];
        if (!fl_find_rise(&search->courses->items[i], search->outcome, enough, rise))
            continue;
        largest = fl_max(largest, rise->stage_bytes);
        wave->count++;
    }
    return largest;
}

static void find_passing_rises(const struct fl_courses *courses, struct fl_wave *wave)
{
    for (size_t i = 0; i < courses->count; i++)
        wave->count += fl_find_passing_rise(&courses->items[i], &wave->rises[wave->count]);
    if (2 * wave->count <= courses->count)
        wave->count = 0;
}

/* A rank that had ended, or was still warming up, did not stay level. */
static size_t count_compared(const struct fl_courses *courses, const struct fl_wave *wave)
{
    int64_t usual = 0, sure = INT64_MAX;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        usual = fl_max(usual, rise->course->settled);
        sure = fl_min(sure, rise->time + (rise->until - rise->time) / 4);
    }
    size_t compared = wave->count, next = 0;
    for (const struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++) {
        bool rose = next < wave->count && wave->rises[next].course == course;
        next += rose;
        bool settled = course->put_off || course->settled <= usual ||
                       course->settled + course->pause / 4 <= sure;
        compared += !rose && settled && course->to + course->interval >= sure;
    }
    return compared;
}

static int gather(const struct search *search, struct fl_wave *wave, bool passing)
{
    const struct fl_courses *courses = search->courses;
    *wave = (struct fl_wave){ .rises = calloc(courses->count, sizeof *wave->rises),
                              .drifting = search->drifting };
    if (!wave->rises)
        return -ENOMEM;
    int64_t largest = passing ? 0 : find_rises(search, wave, INT64_MAX);
    /* The same growth may be just too little to count in the others. */
    if (passing)
        find_passing_rises(courses, wave);
    else if (wave->count && wave->count < courses->count)
        find_rises(search, wave, fl_max(largest / 3, 1));
    else if (!wave->count && !search->drifting)
        wave->count = fl_find_faint_rise(search->courses, search->outcome, wave->rises);
    int result = fl_time_rises(wave->rises, wave->count, search->facts, courses->memory);
    wave->ranks = count_compared(courses, wave);
    return result;
}

static bool most_climb(const struct fl_wave *wave)
{
    size_t climbing = 0;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++) {
        int64_t pause = rise->course->pause;
        climbing +=
            rise->until > rise->course->to - 2 * pause && rise->until - rise->time > 2 * pause;
    }
    return 2 * climbing > wave->count;
}

/* What the middle rank had gained, or FL_UNKNOWN if none was there. */
static int64_t usual_gain(const struct search *search, int64_t time)
{
    const struct fl_courses *courses = search->courses;
    size_t count = 0;
    for (const struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++)
        if (course->settled <= time && time <= course->to)
            search->scratch[count++] =
                fl_floor_at(course, time) - fl_floor_at(course, course->settled);
    return count > 1 ? fl_quantile(search->scratch, count, 0.5) : FL_UNKNOWN;
}

/* It is taken off a little late, or a rank that lags would seem to fall and then rise. */
static void remove_common_climb(struct search *search)
{
    const struct fl_courses *courses = search->courses;
    int64_t from = INT64_MAX, to = 0, gains[MOMENTS];
    for (size_t i = 0; i < courses->count; i++) {
        from = fl_min(from, courses->items[i].settled);
        to = fl_max(to, courses->items[i].to);
    }
    int64_t moment = fl_max(to - from, 0) / MOMENTS + 1;
    for (int64_t i = 0; i < MOMENTS; i++)
        gains[i] = fl_max(usual_gain(search, from + i * moment), i ? gains[i - 1] : 0);
    for (struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++) {
        for (size_t i = 0; i < course->count; i++) {
            int64_t since = fl_cell_begin(course, i) - course->pause / 4 - from;
            course->cells[i].common = gains[fl_min(fl_max(since, 0) / moment, MOMENTS - 1)];
        }
        fl_remove_common(course);
    }
    search->drifting = true;
}

/* A rank that goes on growing is judged from where most had stopped. */
static void pass_common_step(const struct search *search, const struct fl_wave *wave)
{
    struct fl_courses *courses = search->courses;
    for (size_t i = 0; i < wave->count; i++)
        search->scratch[i] = wave->rises[i].until;
    int64_t over = fl_quantile(search->scratch, wave->count, 0.5);
    for (size_t i = 0; i < courses->count; i++)
        search->scratch[i] = over;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++)
        if (!rise->climbing || rise->until < over + rise->course->pause)
            search->scratch[rise->course - courses->items] = fl_max(over, rise->until);
    for (size_t i = 0; i < courses->count; i++) {
        struct fl_course *course = &courses->items[i];
        int64_t next = search->scratch[i] + course->pause / 3;
        course->settled = fl_max(course->settled, next);
    }
}

/* Whether a later wave says more than the best so far. */
static bool supersedes(const struct fl_wave *wave, const struct fl_wave *best)
{
    if (!best->count || wave->remark || best->remark)
        return !best->count || !wave->remark;
    if (wave->rises->course == best->rises->course)
        return best->larger && wave->drifting;
    const struct fl_rise *earlier = best->rises;
    /* A lead by size alone yields to far more, or to a rank that came before that size did. */
    bool overtakes = !earlier->climbing && wave->rises->time < earlier->until;
    if (best->larger && !wave->drifting &&
        (overtakes || wave->rises->stage_bytes >= 2 * earlier->stage_bytes))
        return true;
    return !fl_is_shared(wave) &&
           2 * wave->rises->bytes >= (earlier->climbing ? earlier->bytes : earlier->stage_bytes);
}

static void keep_better(struct fl_wave *best, struct fl_wave *wave)
{
    bool disputed =
        best->count && !best->remark && !wave->remark && wave->rises->course != best->rises->course;
    if (supersedes(wave, best)) {
        struct fl_wave beaten = *best;
        *best = *wave;
        *wave = beaten;
    }
    if (disputed && best->confidence == FL_HIGH)
        best->confidence = FL_MEDIUM;
}

static int search_waves(struct search *search, struct fl_wave *best)
{
    int result = 0;
    bool more = true;
    for (int i = 0; i < MOST_WAVES && more && !result; i++) {
        struct fl_wave wave;
        result = gather(search, &wave, false);
        more = !result && fl_is_shared(&wave);
        bool steady = more && !wave.drifting && most_climb(&wave);
        if (!result && wave.count) {
            fl_judge_wave(&wave, search->courses, search->outcome);
            more &= !steady || wave.remark || wave.larger;
            if (more && steady)
                remove_common_climb(search);
            else if (more)
                pass_common_step(search, &wave);
            keep_better(best, &wave);
        }
        free(wave.rises);
    }
    if (result || best->count)
        return result;
    result = gather(search, best, true);
    if (!result && best->count)
        fl_judge_wave(best, search->courses, search->outcome);
    return result;
}

int fl_find_wave(struct fl_wave *wave, struct fl_courses *courses, const struct fl_facts *facts,
                 enum fl_outcome outcome)
{
    *wave = (struct fl_wave){ 0 };
    if (courses->count < 2)
        return 0;
    for (size_t i = 0; i < courses->count; i++)
        fl_find_floor(&courses->items[i], outcome);
    struct search search = { courses, facts, outcome,
                             calloc(courses->count, sizeof *search.scratch), false };
    int result = search.scratch ? fl_find_warm_up(courses) : -ENOMEM;
    result = result ? result : search_waves(&search, wave);
    free(search.scratch);
    return result;
}
