/* The process and the line of a rank that kept most of its growth. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "analysis/memory.h"
#include "base/clock.h"

#define MOST_BYTES (INT64_C(1) << 46)
/* Heaps are read less often than series, and a GPU's least often. */
#define HEAP_LAG (2 * FL_SECOND)
enum {
    LINE_PARTS = 3 /* the line kept at least one part in so many of its process's growth */
};

struct site_gain {
    const struct fl_site *site;
    int64_t before, after;
    struct fl_place place;
};

struct tally {
    struct site_gain *sites; /* by index */
    enum fl_memory_kind memory;
    int64_t from, until, to;
};

/* A site counts with the most that it held as the growth was ending. */
static void take_changes(void *context, const struct fl_heap_changes *changes)
{
    struct tally *tally = context;
    for (size_t i = 0; i < changes->count && changes->time <= tally->to; i++) {
        const struct fl_site *site = changes->items[i].site;
        struct site_gain *gain = &tally->sites[site->index];
        int64_t bytes = fl_min(fl_max(changes->items[i].holding.bytes, 0), MOST_BYTES);
        if (site->kind == FL_HEAP_ARENA ||
            (site->kind == FL_HEAP_DEVICE) != (tally->memory == FL_GPU_MEMORY))
            continue;
        gain->site = site;
        gain->before = changes->time <= tally->from ? bytes : gain->before;
        gain->after = changes->time <= tally->until ? bytes : fl_max(gain->after, bytes);
    }
}

/* In between, only the last state counts. */
static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    (void)stream;
    const struct tally *tally = context;
    return when.from > tally->from && when.to <= tally->until ? INT64_MAX : 0;
}

static int by_place(const void *left, const void *right)
{
    const struct site_gain *a = left, *b = right;
    int order = fl_place_compare(&a->place, &b->place);
    return order ? order
                 : (a->after - a->before < b->after - b->before) -
                       (a->after - a->before > b->after - b->before);
}

static void blame_line(struct site_gain *sites, size_t site_count, int64_t least,
                       struct fl_finding *finding)
{
    size_t count = 0;
    for (size_t i = 0; i < site_count; i++) {
        if (!sites[i].site)
            continue;
        sites[i].place = fl_blame(sites[i].site->stack);
        sites[count++] = sites[i];
    }
    qsort(sites, count, sizeof *sites, by_place);
    for (size_t first = 0, end = 0; first < count; first = end) {
        int64_t gain = 0;
        for (; end < count && !fl_place_compare(&sites[first].place, &sites[end].place); end++)
            gain = fl_saturated_sum(gain, sites[end].after - sites[end].before);
        if (gain > least && sites[first].place.frame) {
            least = gain;
            fl_point_to_site(finding, sites[first].site);
        }
    }
}

static int find_line(const struct fl_facts *facts, const struct fl_rise *rise,
                     enum fl_memory_kind memory, struct fl_finding *finding)
{
    const struct fl_run_info *run = facts->run;
    int64_t interval = rise->course->interval;
    struct tally tally = { calloc(run->site_count, sizeof *tally.sites), memory,
                           rise->time - 2 * interval, rise->until,
                           rise->until + (memory == FL_GPU_MEMORY ? HEAP_LAG : 3 * interval) };
    bool *wanted = calloc(run->track_count, sizeof *wanted);
    for (size_t i = 0; wanted && i < run->track_count; i++)
        wanted[i] =
            fl_rank_of(facts, fl_facts_process(facts, run->tracks[i])) == rise->course->rank;
    struct fl_time_range range = { tally.from, tally.to };
    struct fl_visitor visitor = { .heap = take_changes,
                                  .context = &tally,
                                  .tracks = wanted,
                                  .range = &range,
                                  .fineness = { resolution_at, &tally } };
    int result = tally.sites && wanted ? fl_reader_scan(facts->reader, &visitor) : -ENOMEM;
    if (!result)
        blame_line(tally.sites, run->site_count, rise->stage_bytes / LINE_PARTS, finding);
    free(tally.sites);
    free(wanted);
    return result;
}

int fl_blame_rise(const struct fl_facts *facts, const struct fl_rise *rise,
                  enum fl_memory_kind memory, struct fl_finding *finding)
{
    struct fl_courses growth = { memory, malloc(sizeof *growth.items), 1, NULL, NULL };
    if (!growth.items)
        return -ENOMEM;
    struct fl_course *course = growth.items;
    *course = *rise->course;
    course->from = fl_max(rise->time - 2 * course->interval, course->from);
    course->to = fl_max(fl_min(rise->until + course->interval, course->to), course->from);
    int result = course->rank->member_count > 1 ? fl_courses_read(&growth, facts, false) : 0;
    finding->process = course->riser ? course->riser->process : course->rank->main;
    fl_courses_free(&growth);
    return result || !facts->run->site_count ? result : find_line(facts, rise, memory, finding);
}
