/* The finding "thrashing": at its limit, the job spends its time reading back pages that the kernel
 * has just taken from it. Reading a large file once, or with read(), evicts pages too, but is not
 * made to wait for them one fault at a time. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/memory.h"
#include "analysis/shape_reader.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/whole.h"

#define FULL_SHARE 0.9
#define LEAST_DURATION FL_SECOND
/* Below this many refaults a second, a disk keeps up unnoticed. */
#define LEAST_PAGES_PER_S 1000
/* Of the time, as the kernel measures it. Where it does not, major faults stand in. */
#define LEAST_STALL_SHARE 0.25
#define LEAST_FAULTS_PER_S 50
/* Readahead hides the faults of a file that is mapped and read in order. It shows when this part of
 * the room is mapped pages. */
#define MAPPED_SHARE 0.5
/* A job that thrashed for this part of the time since it first did has not recovered. */
#define UNRELIEVED_SHARE 0.5

enum {
    ROOM, /* a cgroup's usage, or what the host has available */
    REFAULTS,
    STALL,
    HELD,
    FAULTS,
    MAPPED,
    DISK_READ,
    SWAP,
    SHAPES
};

/* Where memory is short, and who reads most there. */
struct scene {
    const struct fl_cgroup_facts *cgroup; /* NULL for the host */
    const struct fl_process_facts *process;
    int64_t limit, page_size;
    struct fl_wanted_shape series[SHAPES];
};

/* The stretches in which memory was full and pages kept coming back. */
struct episode {
    int64_t from, to, duration;
    int64_t pages, faults, stall, disk_read;
};

static bool is_within(const struct fl_facts *facts, const struct fl_process_facts *process,
                      const struct fl_cgroup_facts *cgroup)
{
    const struct fl_cgroup_facts *at = fl_facts_cgroup(facts, process->cgroup);
    while (at && at != cgroup)
        at = fl_facts_parent_cgroup(facts, at);
    return at == cgroup;
}

static const struct fl_process_facts *most_faulting(const struct fl_facts *facts,
                                                    const struct fl_node *node,
                                                    const struct fl_cgroup_facts *cgroup)
{
    const struct fl_process_facts *most = NULL;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[node->first_process + i];
        if (process->major_faults > (most ? most->major_faults : 0) &&
            is_within(facts, process, cgroup))
            most = process;
    }
    return most;
}

static const struct fl_shape *shape_of(const struct scene *scene, int series)
{
    return &scene->series[series].shape;
}

static struct episode find_episode(const struct scene *scene)
{
    const struct fl_shape *room = shape_of(scene, ROOM), *refaults = shape_of(scene, REFAULTS);
    struct episode episode = { 0 };
    for (size_t i = 1; i < room->count; i++) {
        const struct fl_point *point = &room->points[i];
        int64_t from = point[-1].time, to = point->time;
        int64_t used = scene->cgroup ? fl_max(point[-1].value, point->high)
                                     : scene->limit - fl_min(point[-1].value, point->low);
        int64_t faults = fl_counter_rise(shape_of(scene, FAULTS), from, to);
        int64_t pages = refaults->count ? fl_counter_rise(refaults, from, to) : faults;
        if ((double)used < FULL_SHARE * (double)scene->limit ||
            (double)pages < LEAST_PAGES_PER_S * fl_seconds(to - from))
            continue;
        episode.from = episode.duration ? episode.from : from;
        episode.to = to;
        episode.duration += to - from;
        episode.pages += pages;
        episode.faults += faults;
        episode.stall += fl_counter_rise(shape_of(scene, STALL), from, to);
        episode.disk_read += fl_counter_rise(shape_of(scene, DISK_READ), from, to);
    }
    return episode;
}

static int64_t usual(const struct scene *scene, int series, const struct episode *episode)
{
    return fl_shape_quantile(shape_of(scene, series), episode->from, episode->to, 0.5);
}

static bool is_thrashing(const struct scene *scene, const struct episode *episode, int64_t room)
{
    double seconds = fl_seconds(episode->duration);
    if (episode->duration < LEAST_DURATION || episode->pages < room / scene->page_size)
        return false;
    if ((double)episode->faults >= LEAST_FAULTS_PER_S * seconds)
        return true;
    return episode->faults &&
           (fl_seconds(episode->stall) >= LEAST_STALL_SHARE * seconds ||
            (double)usual(scene, MAPPED, episode) >= MAPPED_SHARE * (double)room);
}

/* Only a line that has both the most faults and the most time: either alone can be innocent. */
static int find_line(struct fl_finding *finding, const struct fl_facts *facts,
                     const struct episode *episode)
{
    struct fl_profile profile;
    struct fl_hot_spots by_faults = { 0 }, by_time = { 0 };
    int result = fl_profile_between(&profile, facts, finding->process, episode->from, episode->to);
    if (!result)
        result = fl_hot_lines(&by_faults, &profile, FL_BY_FAULTS);
    if (!result)
        result = fl_hot_lines(&by_time, &profile, FL_BY_TIME);
    if (!result && by_faults.count && by_time.count &&
        fl_place_compare(&by_faults.items->place, &by_time.items->place) == 0) {
        finding->place = by_time.items->place;
        finding->stack = by_time.items->stack;
    }
    free(by_faults.items);
    free(by_time.items);
    fl_profile_free(&profile);
    return result;
}

static int add(void *context, const struct scene *scene, const struct episode *episode,
               int64_t room)
{
    struct fl_analysis *analysis = context;
    bool counted = shape_of(scene, REFAULTS)->count, timed = shape_of(scene, STALL)->count;
    struct fl_finding *finding =
        fl_add_finding(analysis, "thrashing", counted && scene->cgroup ? FL_HIGH : FL_MEDIUM);
    if (!finding)
        return 0;
    analysis->starved = true;
    finding->process = scene->process;
    finding->node = scene->process->node;
    finding->bytes = fl_min(episode->pages, INT64_MAX / scene->page_size) * scene->page_size;
    finding->bytes_per_s = fl_whole((double)finding->bytes / fl_seconds(episode->duration));
    fl_buffer_printf(&finding->headline, "it thrashed at the %s %s", fl_size(scene->limit).text,
                     scene->cgroup ? "cgroup limit" : "that the host has");
    struct fl_buffer *cause = fl_add_detail(finding, "cause");
    fl_name_process(cause, &analysis->facts, scene->process);
    fl_buffer_printf(cause, " kept reading back pages that had been evicted: %s in %s (%s/s)",
                     fl_size(finding->bytes).text, fl_duration(episode->duration).text,
                     fl_size(finding->bytes_per_s).text);
    int result = find_line(finding, &analysis->facts, episode);
    if (finding->stack) {
        fl_buffer_puts(cause, ", at ");
        fl_name_place(cause, &finding->place);
    }
    fl_buffer_printf(&finding->summary, "%s: %s", fl_buffer_text(&finding->headline),
                     fl_buffer_text(cause));
    struct fl_buffer *evidence = fl_add_detail(finding, "evidence");
    fl_buffer_printf(evidence, "%" PRId64 " major faults, with %s left for files and code",
                     episode->faults, fl_size(room).text);
    if (timed)
        fl_buffer_printf(evidence, "; stalled for %.0f%% of that time",
                         fl_percent(fl_min(episode->stall, episode->duration), episode->duration));
    fl_buffer_puts(&finding->advice,
                   usual(scene, SWAP, episode) > room
                       ? "It is swapping: request more memory, or lower what it holds."
                       : "What it maps and uses does not fit beside what it holds: request more "
                         "memory, or work through the data one part at a time.");
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("refaults", counted ? episode->pages : FL_UNKNOWN),
                                      FL_NUMBER("major_faults", episode->faults),
                                      FL_NUMBER("disk_read_bytes", episode->disk_read),
                                      FL_TIME("stall_s", timed ? episode->stall : FL_UNKNOWN),
                                      FL_TIME("start_s", episode->from),
                                      FL_TIME("duration_s", episode->duration),
                                      FL_NUMBER("limit_bytes", scene->limit),
                                      FL_NUMBER("room_bytes", room)));
    return result;
}

typedef int episode_visitor(void *context, const struct scene *scene, const struct episode *episode,
                            int64_t room);

/* 1 if the job thrashed there, else 0 or -ENOMEM. */
static int look_at(const struct fl_facts *facts, const struct fl_node *node,
                   const struct fl_cgroup_facts *cgroup, episode_visitor *visit, void *context)
{
    const struct fl_process_facts *process = most_faulting(facts, node, cgroup);
    int64_t limit = cgroup ? cgroup->limit : node->host_total;
    if (!process || !node->host || limit <= 0)
        return 0;
    const struct fl_track *place = cgroup ? cgroup->track : node->host;
    struct scene scene = {
        cgroup,
        process,
        limit,
        fl_max(fl_attrs_number(node->host->attrs, "page_size"), 4 * FL_KIB),
        {
            [ROOM] = { place, .column = cgroup ? "usage" : "available" },
            [REFAULTS] = { place, .column = "refaults" },
            [STALL] = { place, .column = "memory_stall" },
            [HELD] = { place, .column = "held" },
            [FAULTS] = { process->track, .column = "major_faults" },
            [MAPPED] = { process->track, .column = "file" },
            [DISK_READ] = { process->track, .column = "disk_read" },
            [SWAP] = { process->track, .column = "swap" },
        },
    };
    int result = fl_shapes_read(facts, scene.series, SHAPES);
    struct episode episode = result ? (struct episode){ 0 } : find_episode(&scene);
    if (episode.duration) {
        int64_t room = cgroup ? fl_max(limit - usual(&scene, HELD, &episode), 0)
                              : usual(&scene, ROOM, &episode);
        if (is_thrashing(&scene, &episode, room))
            result = visit(context, &scene, &episode, room) ? -ENOMEM : 1;
    }
    fl_shapes_free(scene.series, SHAPES);
    return result;
}

static int visit_first_episode(const struct fl_facts *facts, episode_visitor *visit, void *context)
{
    int result = 0;
    for (size_t i = 0; i < facts->cgroup_count && !result; i++) {
        const struct fl_cgroup_facts *cgroup = &facts->cgroups[i];
        if ((double)cgroup->peak_usage >= FULL_SHARE * (double)cgroup->limit)
            result = look_at(facts, &facts->nodes[cgroup->track->stream], cgroup, visit, context);
    }
    for (size_t i = 0; i < facts->node_count && !result; i++) {
        const struct fl_node *node = &facts->nodes[i];
        if ((double)node->host_least_available <= (1 - FULL_SHARE) * (double)node->host_total)
            result = look_at(facts, node, NULL, visit, context);
    }
    return result < 0 ? result : 0;
}

int fl_find_thrashing(struct fl_analysis *analysis)
{
    return visit_first_episode(&analysis->facts, add, analysis);
}

static int note_stall(void *context, const struct scene *scene, const struct episode *episode,
                      int64_t room)
{
    (void)room;
    int64_t since = shape_of(scene, ROOM)->end - episode->from;
    if ((double)episode->duration >= UNRELIEVED_SHARE * (double)since)
        *(struct fl_final_stall *)context =
            (struct fl_final_stall){ scene->process->node, episode->from };
    return 0;
}

int fl_find_final_stall(const struct fl_facts *facts, struct fl_final_stall *stall)
{
    *stall = (struct fl_final_stall){ 0 };
    return visit_first_episode(facts, note_stall, stall);
}
