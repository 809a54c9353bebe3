/* Warm-up lasts until the ranks are all level together, or gain only what they go on gaining. It is
 * decided for them all, since a rank whose growth alone counted would take the others' blame. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

#define LONGEST_PAUSE (300 * FL_SECOND)
#define LEAST_LOADING (8 * FL_MIB)
enum {
    /* These are parts of the run. */
    PAUSE_PARTS = 10,
    LOADING_PARTS = 8,
    EMPTY_START_PARTS = 4,
    LINGERING_PARTS = 3,
    LEVEL_START_PARTS = 50,
    MOMENTS = 256,
};

struct cluster {
    struct fl_courses *courses;
    int64_t from, length;
    double *paces;   /* by course: the bytes a nanosecond that it goes on gaining */
    int64_t *loaded; /* by course: when */
    int64_t *scratch;
};

static int64_t gain(const struct fl_course *course, int64_t from, int64_t to)
{
    return fl_floor_at(course, to) - fl_floor_at(course, from);
}

/* Over its last three quarters, where a single step counts for nothing. */
static double lasting_pace(const struct fl_course *course)
{
    int64_t from = course->from + (course->to - course->from) / 4;
    int64_t third = (course->to - from) / 3, gains[3];
    for (int64_t i = 0; i < 3; i++)
        gains[i] = gain(course, from + i * third, from + (i + 1) * third);
    return third > 0 ? (double)fl_quantile(gains, 3, 0.5) / (double)third : 0;
}

static bool is_level(const struct cluster *cluster, size_t index, int64_t time, int64_t pause)
{
    const struct fl_course *course = &cluster->courses->items[index];
    double allowed = (double)fl_least_step(fl_floor_at(course, time)) / 4 + (double)course->error;
    int64_t quarter = (course->to - course->from) / 4 + 1, end = time + pause;
    double pace =
        fmin(cluster->paces[index], (double)gain(course, end, end + quarter) / (double)quarter);
    return (double)gain(course, time, end) <= allowed + 2 * pace * (double)pause;
}

static size_t count_growing(const struct cluster *cluster, int64_t time)
{
    size_t growing = 0;
    for (size_t i = 0; i < cluster->courses->count; i++) {
        const struct fl_course *course = &cluster->courses->items[i];
        growing +=
            time + course->interval >= course->from && !is_level(cluster, i, time, course->pause);
    }
    return growing;
}

/* What a rank holds after some part of its life, less what it had leaked by then. */
static int64_t loaded_level(const struct cluster *cluster, size_t index, int64_t parts)
{
    const struct fl_course *course = &cluster->courses->items[index];
    int64_t length = (course->to - course->from) / parts, time = course->from + length;
    double leaked = fmin(cluster->paces[index] * (double)length,
                         2.0 * (double)gain(course, time - length / 2, time));
    return fl_floor_at(course, time) - (int64_t)leaked;
}

/* Ranks may wait long for their turn to load. Returns how long the last took to get near the usual
 * level; or 0 if most were there when first seen, or none began early. */
static int64_t time_loading(struct cluster *cluster, int64_t parts)
{
    const struct fl_courses *courses = cluster->courses;
    for (size_t i = 0; i < courses->count; i++)
        cluster->scratch[i] = loaded_level(cluster, i, parts);
    int64_t usual = fl_quantile(cluster->scratch, courses->count, 0.5), longest = 0;
    size_t loading = 0;
    bool early = false;
    for (size_t i = 0; i < courses->count; i++) {
        const struct fl_course *course = &courses->items[i];
        int64_t own = loaded_level(cluster, i, 2), level = fl_min(usual, own),
                first = course->cells->floor;
        size_t cell = fl_floor_passes(course, level * 2 / 5);
        int64_t taken = fl_cell_begin(course, cell) - course->from;
        bool empty = first < level / 5;
        /* A small stage of a pipeline loaded with the rest, and what it took later is growth. */
        int64_t small = loaded_level(cluster, i, parts);
        if (taken > (course->to - course->from) / parts && small >= fl_max(usual / 5, 5 * first))
            taken = fl_cell_begin(course, fl_floor_passes(course, small * 2 / 5)) - course->from;
        int64_t latest = cluster->length / (empty ? EMPTY_START_PARTS : LOADING_PARTS);
        bool loads = cell && level - first >= (empty ? LEAST_LOADING : fl_least_step(first));
        cluster->loaded[i] = course->from + taken;
        loading += loads;
        early |= loads && taken <= fl_min(latest, FL_LATEST_LOADING);
        longest = fl_max(longest, taken);
    }
    return early && 2 * loading >= courses->count ? longest : 0;
}

/* Then the recording began after the warm-up. */
static bool starts_level(const struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->courses->count; i++) {
        const struct fl_course *course = &cluster->courses->items[i];
        int64_t pause = fl_max(3 * course->interval, cluster->length / LEVEL_START_PARTS);
        if (!is_level(cluster, i, course->from, pause))
            return false;
    }
    return true;
}

/* The first steps make the optimizer's state. */
static int64_t after_first_step(const struct cluster *cluster)
{
    size_t count = 0;
    for (size_t i = 0; i < cluster->courses->count; i++) {
        const struct fl_course *course = &cluster->courses->items[i];
        if (course->parts->first_step != FL_UNKNOWN)
            cluster->scratch[count++] = course->parts->first_step + 2 * course->interval;
    }
    return count ? fl_quantile(cluster->scratch, count, 0.5) : 0;
}

/* A few ranks may take longer than the rest, but not for ever. */
static int64_t await_level(const struct cluster *cluster, int64_t time)
{
    int64_t moment = cluster->length / MOMENTS + 1, best = time;
    int64_t limit = cluster->from + cluster->length;
    size_t fewest = cluster->courses->count / 2 + 1;
    for (bool found = false; time <= limit && fewest; time += moment) {
        size_t growing = count_growing(cluster, time);
        if (growing >= fewest)
            continue;
        if (!found)
            limit = fl_min(limit, cluster->from + fl_max(2 * (time - cluster->from),
                                                         cluster->length / LINGERING_PARTS));
        found = true;
        fewest = growing;
        best = time;
    }
    return best;
}

/* One that started late gets as long as the others took. */
static void settle(const struct cluster *cluster, size_t index, int64_t time, bool loading)
{
    struct fl_course *course = &cluster->courses->items[index];
    int64_t taken = time - cluster->from, moment = (course->to - course->from) / MOMENTS + 1;
    int64_t limit = fl_min(course->from + taken * 3 / 2, course->to);
    bool late = course->from - cluster->from > taken / 4;
    time = fl_max(time, loading ? cluster->loaded[index] : course->from);
    /* Only its recording began late. */
    if (loading && time == course->from && is_level(cluster, index, time, course->pause / 4))
        limit = time;
    while (late && time < limit && !is_level(cluster, index, time, course->pause))
        time += moment;
    /* What little was left of it. */
    course->settled = time > course->from && taken ? time + course->pause / 4 : time;
}

static void settle_all(struct cluster *cluster)
{
    const struct fl_courses *courses = cluster->courses;
    for (size_t i = 0; i < courses->count; i++) {
        const struct fl_course *course = &courses->items[i];
        cluster->paces[i] = lasting_pace(course);
        cluster->scratch[i] = course->from;
    }
    cluster->from = fl_quantile(cluster->scratch, courses->count, 0.5);
    for (size_t i = 0; i < courses->count; i++)
        cluster->length = fl_max(cluster->length, courses->items[i].to - cluster->from);
    for (struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++)
        course->pause =
            fl_max(fl_min(cluster->length / PAUSE_PARTS, LONGEST_PAUSE),
                   3 * fl_max(course->interval, fl_cell_begin(course, 1) - course->from));
    int64_t loading = time_loading(cluster, EMPTY_START_PARTS);
    loading = loading ? loading : time_loading(cluster, 2);
    int64_t time = fl_max(cluster->from + loading, after_first_step(cluster));
    if (time > cluster->from || !starts_level(cluster))
        time = await_level(cluster, time);
    for (size_t i = 0; i < courses->count; i++) {
        settle(cluster, i, time, loading > 0);
        fl_pass_start_up(&courses->items[i], courses->memory);
    }
}

int fl_find_warm_up(struct fl_courses *courses)
{
    struct cluster cluster = { .courses = courses,
                               .paces = calloc(courses->count, sizeof *cluster.paces),
                               .loaded = calloc(courses->count, sizeof *cluster.loaded),
                               .scratch = calloc(courses->count, sizeof *cluster.scratch) };
    bool ready = cluster.paces && cluster.loaded && cluster.scratch;
    if (ready)
        settle_all(&cluster);
    free(cluster.paces);
    free(cluster.loaded);
    free(cluster.scratch);
    return ready ? 0 : -ENOMEM;
}
