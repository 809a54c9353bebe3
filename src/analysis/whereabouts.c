#include "analysis/whereabouts.h"

#include <inttypes.h>
#include <stdlib.h>

/* As the vendor's tools count. The job's own numbers serve only where nothing else is known. */
static int64_t gpu_of(const struct fl_track *track, const struct fl_track *const *devices,
                      size_t device_count)
{
    const char *uuid = fl_attrs_text(track->attrs, "uuid", NULL);
    if (fl_track_is(track, "device"))
        return fl_attrs_number(track->attrs, "index");
    for (size_t i = 0; uuid && i < device_count; i++)
        if (strcmp(fl_attrs_text(devices[i]->attrs, "uuid", ""), uuid) == 0)
            return fl_attrs_number(devices[i]->attrs, "index");
    return fl_attrs_number(track->attrs, "ordinal");
}

static void name_track(struct fl_whereabouts *where, const struct fl_track *track,
                       const struct fl_track *parent)
{
    const char *text = NULL;
    int64_t number = fl_track_is(track, "process") ? where->pid : fl_or(where->tid, where->gpu);
    if (fl_track_is(track, "counter") || fl_track_is(track, "console"))
        text = fl_attrs_text(track->attrs, "name", NULL);
    else if (fl_track_is(track, "cgroup"))
        text = fl_attrs_text(track->attrs, "path", NULL);
    else if (fl_track_is(track, "stream"))
        number = fl_attrs_number(track->attrs, "stream");
    else if (number == FL_UNKNOWN || fl_track_is(parent, "device"))
        text = fl_attrs_text(track->attrs, "uuid", NULL);
    fl_buffer_puts(&where->name, track->kind);
    if (text)
        fl_buffer_printf(&where->name, " %s", text);
    else if (number != FL_UNKNOWN)
        fl_buffer_printf(&where->name, " %" PRId64, number);
}

/* A job has a rank if its first process has one, and no process has another. */
static int64_t rank_of_job(const struct fl_node *node, const struct fl_track *const *tracks,
                           size_t count)
{
    int64_t rank = node->root ? node->root->rank : FL_UNKNOWN;
    for (size_t i = 0; i < count; i++)
        if (fl_or(fl_attrs_number(tracks[i]->attrs, "rank"), rank) != rank)
            return FL_UNKNOWN;
    return rank;
}

/* `tracks` are all those of one stream. `devices` has room for as many. */
static void place_stream(struct fl_whereabouts *all, const struct fl_facts *facts,
                         const struct fl_track *const *tracks, size_t count,
                         const struct fl_track **devices)
{
    const struct fl_node *node = &facts->nodes[tracks[0]->stream];
    int64_t job_rank = rank_of_job(node, tracks, count);
    size_t device_count = 0;
    for (size_t i = 0; i < count; i++)
        if (fl_track_is(tracks[i], "device"))
            devices[device_count++] = tracks[i];
    for (size_t i = 0; i < count; i++) {
        const struct fl_track *track = tracks[i];
        const struct fl_process_facts *process = fl_facts_process(facts, track);
        struct fl_whereabouts *where = &all[track->index];
        int64_t rank =
            fl_track_is(track, "job") || fl_track_is(track, "console") ? job_rank : FL_UNKNOWN;
        *where = (struct fl_whereabouts){
            .host = fl_text_or_null(node->name),
            .rank = fl_or(fl_attrs_number(track->attrs, "rank"), process ? process->rank : rank),
            .pid = process ? process->pid : FL_UNKNOWN,
            .tid = fl_attrs_number(track->attrs, "tid"),
            .gpu = gpu_of(track, devices, device_count),
        };
        name_track(where, track, fl_reader_track(facts->reader, track, track->parent));
    }
}

struct fl_whereabouts *fl_place_tracks(const struct fl_facts *facts)
{
    const struct fl_run_info *run = facts->run;
    struct fl_whereabouts *all = calloc(run->track_count + 1, sizeof *all);
    const struct fl_track **devices = calloc(run->track_count + 1, sizeof(struct fl_track *));
    bool failed = !all || !devices;
    for (size_t first = 0, end = 0; !failed && first < run->track_count; first = end) {
        while (end < run->track_count && run->tracks[end]->stream == run->tracks[first]->stream)
            end++;
        place_stream(all, facts, run->tracks + first, end - first, devices);
    }
    for (size_t i = 0; !failed && i < run->track_count; i++)
        failed = all[i].name.failed;
    free(devices);
    if (failed)
        fl_whereabouts_free(all, run->track_count);
    return failed ? NULL : all;
}

void fl_whereabouts_free(struct fl_whereabouts *all, size_t count)
{
    for (size_t i = 0; all && i < count; i++)
        fl_buffer_free(&all[i].name);
    free(all);
}
