/* What all ranks did may hide what one did later, so growth is taken a wave at a time. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"

enum {
    MOST_WAVES = 4
};

struct search {
    struct fl_courses *courses;
    const struct fl_facts *facts;
    enum fl_outcome outcome;
    int64_t *scratch; /* for a value of each course */
};

static int gather(const struct search *search, struct fl_wave *wave, bool passing)
{
    const struct fl_courses *courses = search->courses;
    *wave = (struct fl_wave){ .rises = calloc(courses->count, sizeof *wave->rises),
                              .ranks = courses->count,
                              .drifting = courses->items->drift > 0 };
    if (!wave->rises)
        return -ENOMEM;
    for (size_t i = 0; i < courses->count; i++) {
        struct fl_rise *rise = &wave->rises[wave->count];
        wave->count += passing ? fl_find_passing_rise(&courses->items[i], rise)
                               : fl_find_rise(&courses->items[i], search->outcome, rise);
    }
    if (passing && 2 * wave->count <= courses->count)
        wave->count = 0;
    return fl_time_rises(wave->rises, wave->count, search->facts, courses->memory);
}

static bool most_climb(const struct fl_wave *wave)
{
    size_t climbing = 0;
    for (const struct fl_rise *rise = wave->rises; rise < wave->rises + wave->count; rise++)
        climbing +=
            rise->climbing && rise->until > rise->course->to - 2 * fl_pause_of(rise->course);
    return 2 * climbing > wave->count;
}

static void remove_common_climb(const struct search *search)
{
    const struct fl_courses *courses = search->courses;
    const double scale = 1e9; /* bytes a second are whole enough */
    for (size_t i = 0; i < courses->count; i++) {
        const struct fl_course *course = &courses->items[i];
        int64_t top = fl_floor_at(course, course->to);
        int64_t end = fl_cell_begin(course, fl_floor_passes(course, top - 1));
        double gain = (double)(top - fl_floor_at(course, course->settled));
        search->scratch[i] =
            (int64_t)(gain * scale / (double)fl_max(end - course->settled, course->interval));
    }
    double drift = (double)fl_quantile(search->scratch, courses->count, 0.5) / scale;
    for (size_t i = 0; i < courses->count; i++)
        fl_remove_drift(&courses->items[i], drift);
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
        if (!rise->climbing || rise->until < over + fl_pause_of(rise->course))
            search->scratch[rise->course - courses->items] = fl_max(over, rise->until);
    for (size_t i = 0; i < courses->count; i++) {
        struct fl_course *course = &courses->items[i];
        int64_t next = fl_cell_begin(course, fl_cell_at(course, search->scratch[i]) + 1);
        course->settled = fl_max(course->settled, next);
    }
}

/* Whether a later wave says more than the best so far. */
static bool supersedes(const struct fl_wave *wave, const struct fl_wave *best)
{
    if (!best->count || wave->remark || best->remark)
        return !best->count || !wave->remark;
    return wave->rises->course != best->rises->course && !fl_is_shared(wave) &&
           2 * wave->rises->bytes >= best->rises->stage_bytes;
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

static int search_waves(const struct search *search, struct fl_wave *best)
{
    int result = 0;
    bool more = true;
    for (int i = 0; i < MOST_WAVES && more && !result; i++) {
        struct fl_wave wave;
        result = gather(search, &wave, false);
        more = !result && fl_is_shared(&wave) && !wave.drifting;
        bool steady = more && most_climb(&wave);
        if (!result && wave.count) {
            fl_judge_wave(&wave, search->courses, search->outcome);
            more &= !steady || wave.remark;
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
                             calloc(courses->count, sizeof *search.scratch) };
    int result = search.scratch ? fl_find_warm_up(courses) : -ENOMEM;
    result = result ? result : search_waves(&search, wave);
    free(search.scratch);
    return result;
}
