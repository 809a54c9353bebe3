/* Warm-up lasts until the ranks are all level together, or gain only what they go on gaining. It is
 * decided for them all, since a rank whose growth alone counted would take the others' blame. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

#define LONGEST_PAUSE (300 * FL_SECOND)
#define LATEST_LOADING (600 * FL_SECOND)
/* A rank is not loaded while it holds less than this share of what ranks usually do. */
#define LOADED_SHARE 0.4
enum {
    /* These are parts of the run. */
    PAUSE_PARTS = 10,
    LOADING_PARTS = 5,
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

int64_t fl_pause_of(const struct fl_course *course)
{
    int64_t pause = fl_min((course->to - course->from) / PAUSE_PARTS, LONGEST_PAUSE);
    return fl_max(pause,
                  fl_max(3 * course->interval, 3 * (fl_cell_begin(course, 1) - course->from)));
}

static int64_t gain(const struct fl_course *course, int64_t from, int64_t to)
{
    return fl_floor_at(course, to) - fl_floor_at(course, from);
}

/* The middle pace of the last three quarters, so that a single step counts for nothing. */
static double lasting_pace(const struct fl_course *course)
{
    int64_t quarter = (course->to - course->from) / 4, gains[3];
    for (int64_t i = 0; i < 3; i++)
        gains[i] = gain(course, course->to - (i + 1) * quarter, course->to - i * quarter);
    return (double)fl_quantile(gains, 3, 0.5) / (double)fl_max(quarter, 1);
}

static bool is_level(const struct cluster *cluster, size_t index, int64_t time, int64_t pause)
{
    const struct fl_course *course = &cluster->courses->items[index];
    double allowed = (double)fl_least_step(fl_floor_at(course, time)) / 4;
    return (double)gain(course, time, time + pause) <=
           allowed + 2 * cluster->paces[index] * (double)pause;
}

static size_t count_growing(const struct cluster *cluster, int64_t time)
{
    size_t growing = 0;
    for (size_t i = 0; i < cluster->courses->count; i++) {
        const struct fl_course *course = &cluster->courses->items[i];
        growing += time + course->interval >= course->from &&
                   !is_level(cluster, i, time, fl_pause_of(course));
    }
    return growing;
}

static int64_t midlife_floor(const struct fl_course *course)
{
    return fl_floor_at(course, course->from + (course->to - course->from) / 2);
}

/* Ranks may wait long for their turn to load. Returns how long the last took, or 0 if most were
 * loaded when first seen, or none began early. */
static int64_t time_loading(struct cluster *cluster)
{
    const struct fl_courses *courses = cluster->courses;
    for (size_t i = 0; i < courses->count; i++)
        cluster->scratch[i] = midlife_floor(&courses->items[i]);
    double usual = (double)fl_quantile(cluster->scratch, courses->count, 0.5);
    int64_t shortest = INT64_MAX, longest = 0;
    size_t loading = 0;
    for (size_t i = 0; i < courses->count; i++) {
        const struct fl_course *course = &courses->items[i];
        double own = (double)midlife_floor(course);
        double leaked = cluster->paces[i] * (double)(course->to - course->from) / 2;
        size_t cell = fl_floor_passes(course, (int64_t)(LOADED_SHARE * fmin(usual, own - leaked)));
        cluster->loaded[i] = fl_cell_begin(course, cell);
        loading += cell > 0;
        shortest = cell ? fl_min(shortest, cluster->loaded[i] - course->from) : shortest;
        longest = fl_max(longest, cluster->loaded[i] - course->from);
    }
    bool early = shortest <= fl_min(cluster->length / LOADING_PARTS, LATEST_LOADING);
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
    while (late && time < limit && !is_level(cluster, index, time, fl_pause_of(course)))
        time += moment;
    course->settled = time;
}

static void settle_all(struct cluster *cluster)
{
    const struct fl_courses *courses = cluster->courses;
    for (size_t i = 0; i < courses->count; i++) {
        cluster->paces[i] = lasting_pace(&courses->items[i]);
        cluster->scratch[i] = courses->items[i].from;
    }
    cluster->from = fl_quantile(cluster->scratch, courses->count, 0.5);
    for (size_t i = 0; i < courses->count; i++)
        cluster->length = fl_max(cluster->length, courses->items[i].to - cluster->from);
    int64_t loading = time_loading(cluster);
    int64_t time = fl_max(cluster->from + loading, after_first_step(cluster));
    if (time > cluster->from || !starts_level(cluster))
        time = await_level(cluster, time);
    for (size_t i = 0; i < courses->count; i++)
        settle(cluster, i, time, loading > 0);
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
