/* Reads the OOMs that the allocators saw, and whether each process got over its last. */
#include "analysis/gpu_ooms.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Less than this may be taken by the code that reports the error. */
#define NEW_WORK FL_MIB

struct reading {
    struct fl_analysis *analysis;
    int64_t *last; /* by track index: the latest value of the column that is being followed */
    bool failed;
};

struct fl_gpu_oom *fl_gpu_oom_of(const struct fl_analysis *analysis,
                                 const struct fl_process_facts *process)
{
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        if (analysis->gpu_ooms[i].process == process)
            return &analysis->gpu_ooms[i];
    return NULL;
}

struct fl_gpu_oom *fl_begin_gpu_oom(struct fl_analysis *analysis,
                                    const struct fl_process_facts *process, int64_t time)
{
    if (!analysis->gpu_ooms)
        analysis->gpu_ooms = fl_analysis_allocate(analysis, analysis->facts.process_count *
                                                                sizeof *analysis->gpu_ooms);
    if (!analysis->gpu_ooms)
        return NULL;
    struct fl_gpu_oom *oom = fl_gpu_oom_of(analysis, process);
    int64_t earlier = oom ? oom->count : 0;
    oom = oom ? oom : &analysis->gpu_ooms[analysis->gpu_oom_count++];
    *oom = (struct fl_gpu_oom){ .process = process,
                                .time = time,
                                .count = fl_saturated_sum(earlier, 1),
                                .said = fl_no_gpu_oom_text,
                                .largest_free = FL_UNKNOWN };
    return oom;
}

const bool *fl_tracks_near_gpu_ooms(struct fl_analysis *analysis)
{
    const struct fl_run_info *run = analysis->facts.run;
    size_t size = (run->track_count + run->host_count) * sizeof(bool);
    bool *tracks = fl_analysis_allocate(analysis, size);
    if (!tracks)
        return NULL;
    bool *hosts = (bool *)memset(tracks, 0, size) + run->track_count;
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        hosts[analysis->gpu_ooms[i].process->node->stream->host] = true;
    for (size_t i = 0; i < run->track_count; i++)
        tracks[i] = hosts[run->streams[run->tracks[i]->stream].host];
    return tracks;
}

static struct fl_gpu_oom *oom_on(const struct reading *reading, const struct fl_track *track)
{
    return fl_gpu_oom_of(reading->analysis, fl_facts_process(&reading->analysis->facts, track));
}

enum fl_gpu_asker fl_asker_of(const struct fl_track *allocator)
{
    const char *framework = fl_attrs_text(allocator->attrs, "framework", "torch");
    return strcmp(framework, "jax") == 0          ? FL_ASKER_XLA
           : strcmp(framework, "tensorflow") == 0 ? FL_ASKER_TENSORFLOW
                                                  : FL_ASKER_PYTORCH;
}

static struct fl_gpu_oom *begin_on(struct reading *reading, const struct fl_track *allocator,
                                   int64_t time)
{
    const struct fl_process_facts *process = fl_facts_process(&reading->analysis->facts, allocator);
    struct fl_gpu_oom *oom = process ? fl_begin_gpu_oom(reading->analysis, process, time) : NULL;
    reading->failed |= process && !oom;
    if (oom) {
        oom->allocator = allocator;
        oom->said.asker = fl_asker_of(allocator);
        oom->said.ordinal = fl_attrs_number(allocator->attrs, "ordinal");
        oom->said.total = fl_gpu_bytes(fl_attrs_number(allocator->attrs, "total"));
    }
    return oom;
}

static void take_oom(void *context, const struct fl_mark *mark)
{
    struct fl_gpu_oom *oom =
        strcmp(mark->name, "gpu_oom") ? NULL : begin_on(context, mark->track, mark->time);
    if (!oom)
        return;
    oom->count = fl_saturated_sum(oom->count, fl_max(fl_attrs_number(mark->attrs, "skipped"), 0));
    int64_t requested = fl_attrs_number(mark->attrs, "requested");
    oom->said.requested = requested < 0 ? FL_UNKNOWN : fl_min(requested, FL_LARGEST_REQUEST);
    oom->said.free = fl_gpu_bytes(fl_attrs_number(mark->attrs, "device_free"));
    oom->said.limit = fl_gpu_bytes(fl_attrs_number(mark->attrs, "limit"));
    oom->said.private_cached = fl_gpu_bytes(fl_attrs_number(mark->attrs, "private"));
    oom->largest_free = fl_gpu_bytes(fl_attrs_number(mark->attrs, "largest_free"));
}

/* An allocator may count failures of which no observer was told. */
static void take_counts(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    const int64_t *counts = fl_rows_column(rows, "ooms");
    int64_t *last = &reading->last[rows->track->index];
    for (size_t i = 0; counts && i < rows->count; i++) {
        if (counts[i] <= *last)
            continue;
        *last = counts[i];
        struct fl_gpu_oom *oom = oom_on(reading, rows->track);
        if ((!oom || oom->source == FL_OOM_COUNTED) &&
            (oom = begin_on(reading, rows->track, rows->times[i])))
            oom->source = FL_OOM_COUNTED;
        if (oom)
            oom->count = fl_max(oom->count, counts[i]);
    }
}

static int read_counts(struct reading *reading)
{
    const struct fl_facts *facts = &reading->analysis->facts;
    const struct fl_gpus *gpus = &facts->gpus;
    bool *tracks = calloc(facts->run->track_count + 1, sizeof *tracks);
    if (!tracks)
        return -ENOMEM;
    for (size_t i = 0; i < facts->run->track_count; i++) {
        const struct fl_gpu_holder *holder = fl_gpu_holder_of(gpus, facts->run->tracks[i]);
        tracks[i] = holder && holder->ooms > 0;
    }
    int result = fl_reader_scan(
        facts->reader,
        &(struct fl_visitor){ .rows = take_counts, .context = reading, .tracks = tracks });
    free(tracks);
    return result;
}

static void take_sequel(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    const int64_t *allocated = fl_rows_column(rows, "allocated");
    const int64_t *high = fl_rows_column(rows, "high");
    bool steps = strcmp(rows->track->kind, "counter") == 0 &&
                 strcmp(fl_attrs_text(rows->track->attrs, "name", ""), "step") == 0;
    struct fl_gpu_oom *oom = allocated || steps ? oom_on(reading, rows->track) : NULL;
    int64_t *last = &reading->last[rows->track->index];
    for (size_t i = 0; oom && i < rows->count; i++) {
        if (rows->times[i] > oom->time)
            oom->went_on |=
                !allocated || fl_max(allocated[i], high ? high[i] : 0) >= *last + NEW_WORK;
        if (allocated)
            *last = fl_or(fl_gpu_bytes(allocated[i]), *last);
    }
}

static void take_details(void *context, const struct fl_mark *mark)
{
    struct reading *reading = context;
    struct fl_gpu_oom *oom =
        fl_starts_with(mark->name, "gpu_") ? oom_on(reading, mark->track) : NULL;
    if (!oom || oom->allocator != mark->track || oom->time != mark->time)
        return;
    if (strcmp(mark->name, "gpu_oom") == 0)
        oom->scope = fl_analysis_keep(reading->analysis, fl_attrs_text(mark->attrs, "scope", NULL));
    if (strcmp(mark->name, "gpu_blocks") != 0)
        return;
    struct fl_gpu_blocks new = {
        fl_max(fl_gpu_bytes(fl_attrs_number(mark->attrs, "bytes")), 0),
        fl_max(fl_attrs_number(mark->attrs, "count"), 1),
        fl_analysis_keep(reading->analysis, fl_attrs_text(mark->attrs, "tensor", NULL)),
    };
    for (struct fl_gpu_blocks *at = oom->blocks; at < oom->blocks + FL_LARGEST_SHOWN; at++) {
        struct fl_gpu_blocks old = *at;
        if ((double)new.bytes *(double)new.count > (double)old.bytes *(double)old.count) {
            *at = new;
            new = old;
        }
    }
}

static void take_stack(void *context, const struct fl_track *track, const struct fl_sample *sample,
                       const struct fl_stack *stack)
{
    struct fl_gpu_oom *oom = sample->reason == FL_SAMPLE_GPU_OOM ? oom_on(context, track) : NULL;
    if (oom && oom->time == sample->time)
        oom->stack = stack;
}

static void take_passes(void *context, const struct fl_spans *spans)
{
    struct fl_gpu_oom *oom = oom_on(context, spans->track);
    for (size_t i = 0; oom && i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        const struct fl_scope *scope = &spans->scopes[span->scope];
        struct fl_forward_passes *passes = &oom->passes;
        if (!fl_is_phase(scope) || span->flags & FL_SPAN_REPEATED || span->begin < 0 ||
            span->begin > oom->time)
            continue;
        if (strcmp(scope->name, "forward") == 0) {
            passes->first = passes->count++ ? passes->first : span->begin;
            passes->last = span->begin;
        } else if (passes->count && strcmp(scope->name, "backward") == 0) {
            passes->trained += passes->count;
            passes->rounds++;
            passes->count = 0;
        }
    }
}

int fl_gather_observed_ooms(struct fl_analysis *analysis)
{
    const struct fl_facts *facts = &analysis->facts;
    bool watched = false;
    for (size_t i = 0; i < facts->gpus.holder_count; i++)
        watched |= facts->gpus.holders[i].allocator != NULL;
    if (!watched)
        return 0;
    size_t size = facts->run->track_count * sizeof(int64_t);
    struct reading reading = { analysis, fl_analysis_allocate(analysis, size), false };
    if (!reading.last)
        return -ENOMEM;
    int result = fl_reader_scan(facts->reader,
                                &(struct fl_visitor){ .mark = take_oom, .context = &reading });
    memset(reading.last, 0, size);
    result = result ? result : read_counts(&reading);
    memset(reading.last, 0, size);
    if (!result && analysis->gpu_oom_count)
        result = fl_reader_scan(facts->reader,
                                &(struct fl_visitor){ .rows = take_sequel,
                                                      .mark = take_details,
                                                      .sample = take_stack,
                                                      .spans = take_passes,
                                                      .tracks = fl_tracks_near_gpu_ooms(analysis),
                                                      .context = &reading });
    return reading.failed ? -ENOMEM : result;
}
