/* Decides which gauges a run has, and which of them stands for each rank. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "formats/stormlog/export_gauge.h"
#include "recording/dictionary.h"

const char *fl_unless_blank(const char *text, const char *fallback)
{
    return text && text[strspn(text, " \t\r\n")] ? text : fallback;
}

static int64_t local_rank_of(const struct fl_track *owner)
{
    return fl_max(
        fl_or(fl_attrs_number(owner->attrs, "local_rank"), fl_attrs_number(owner->attrs, "rank")),
        0);
}

static struct gauge *add_gauge(struct fl_stormlog_export *export, const struct fl_node *node,
                               const struct fl_process_facts *process)
{
    struct gauge *gauge = fl_add_feed(export, &fl_gauge_feed, FL_ORDER_READINGS);
    if (!gauge)
        return NULL;
    gauge->node = node;
    gauge->owner = process ? process->track : node->job;
    gauge->size = process ? process->peak_rss : node->peak;
    struct fl_attrs job = node->job->attrs;
    gauge->state.origin = (struct fl_stormlog_origin){
        .session = fl_buffer_text(&export->session),
        .collector = "floodline.cpu",
        .host = fl_unless_blank(node->name, FL_STORMLOG_NO_HOST),
        .job = fl_unless_blank(
            fl_attrs_text(job, "job_id", fl_attrs_text(job, "env.SLURM_JOB_ID", NULL)), NULL),
        .numbers = { .interval_ms = fl_max(node->interval, 0) / (FL_SECOND / 1000),
                     .pid = fl_max(process ? process->pid : FL_UNKNOWN, FL_STORMLOG_NO_PID),
                     .rank = process ? fl_max(process->rank, 0) : 0,
                     .local_rank = local_rank_of(gauge->owner),
                     .world_size = export->world_size,
                     .device = FL_STORMLOG_CPU },
    };
    for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
        gauge->known[i] = FL_UNKNOWN;
    int64_t *counters = gauge->state.counters;
    counters[FL_TELEMETRY_ACTIVE] = counters[FL_TELEMETRY_INACTIVE] = FL_UNKNOWN;
    counters[FL_TELEMETRY_FREE] = counters[FL_TELEMETRY_TOTAL] = FL_UNKNOWN;
    return gauge;
}

static void add_series(struct fl_stormlog_export *export, struct gauge *gauge,
                       const struct fl_track *track)
{
    if (!gauge || gauge->series_count == MOST_SERIES)
        return;
    struct fl_exported_track *exported = &export->tracks[track->index];
    exported->feed = &gauge->feed;
    exported->queue = gauge->series[gauge->series_count++].queue = fl_spool_add(&export->spool);
}

static struct gauge *add_gpu_gauge(struct fl_stormlog_export *export, const struct fl_node *node,
                                   const struct fl_process_facts *process, const struct fl_gpu *gpu,
                                   int64_t size)
{
    struct gauge *gauge = add_gauge(export, node, process);
    if (!gauge)
        return NULL;
    bool amd = gpu->device && strcmp(fl_attrs_text(gpu->device->attrs, "vendor", ""), "amd") == 0;
    gauge->state.origin.collector = amd ? "floodline.rocm" : "floodline.cuda";
    gauge->state.origin.numbers.device = fl_max(gpu->index, 0);
    gauge->total = gpu->total;
    gauge->size = size;
    return gauge;
}

static bool is_exported(const struct fl_stormlog_export *export, const struct fl_node *node)
{
    return node->job && !export->verbatim[node->job->stream];
}

static void add_holder_series(struct fl_stormlog_export *export, const struct fl_track *track)
{
    const struct fl_gpu_holder *holder = fl_gpu_holder_of(&export->facts->gpus, track);
    bool has_memory = fl_track_is(track, "allocator") || fl_track_is(track, "device_use");
    if (!holder || !has_memory || !is_exported(export, holder->process->node))
        return;
    const struct fl_track *latest = holder->allocator ? holder->allocator : holder->use;
    struct fl_feed **feed = &export->tracks[latest->index].feed;
    if (!*feed)
        *feed = (struct fl_feed *)add_gpu_gauge(export, holder->process->node, holder->process,
                                                holder->gpu,
                                                fl_max(holder->peak_used, holder->peak_reserved));
    add_series(export, (struct gauge *)*feed, track);
}

/* The root, or else the only one; or NULL. */
static const struct fl_process_facts *main_process(const struct fl_facts *facts,
                                                   const struct fl_node *node)
{
    const struct fl_process_facts *only = NULL;
    for (size_t i = 0; !node->root && i < facts->process_count; i++) {
        if (facts->processes[i].node == node && only)
            return NULL;
        only = facts->processes[i].node == node ? &facts->processes[i] : only;
    }
    return node->root ? node->root : only;
}

/* Where no process's share of a GPU is known, all that is in use on it stands in. */
static void add_whole_gpu(struct fl_stormlog_export *export, const struct fl_gpu *gpu)
{
    const struct fl_gpus *gpus = &export->facts->gpus;
    if (!gpu->device || gpu->use == FL_GPU_NOT_USED || gpu->partitioned ||
        !is_exported(export, gpu->node))
        return;
    for (size_t i = 0; i < gpus->holder_count; i++)
        if (gpus->holders[i].gpu == gpu && (gpus->holders[i].use || gpus->holders[i].allocator))
            return;
    const struct fl_gpu_holder *holder = fl_gpu_main_holder(gpus, gpu);
    const struct fl_process_facts *process =
        holder ? holder->process : main_process(export->facts, gpu->node);
    bool doubted = gpu->use == FL_GPU_NO_SIGN;
    add_series(
        export,
        add_gpu_gauge(export, gpu->node, process, gpu, doubted ? FL_UNKNOWN : gpu->peak_used),
        gpu->device);
}

/* The one that the job cares most about: its fullest GPU, or else its largest process. */
static bool outweighs(const struct gauge *a, const struct gauge *b)
{
    bool a_gpu = a->state.origin.numbers.device != FL_STORMLOG_CPU && a->size > 0;
    bool b_gpu = b->state.origin.numbers.device != FL_STORMLOG_CPU && b->size > 0;
    return a_gpu != b_gpu ? a_gpu : a->size > b->size;
}

static void offer(const struct fl_stormlog_event **state, const struct gauge *gauge)
{
    if (!*state || outweighs(gauge, (const struct gauge *)((const char *)*state -
                                                           offsetof(struct gauge, state))))
        *state = &gauge->state;
}

static void choose_leaders(struct fl_stormlog_export *export, size_t first)
{
    struct fl_dictionary ranks = { 0 };
    struct gauge **leaders = (struct gauge **)calloc(export->feed_count + 1, sizeof(void *));
    for (size_t i = first; leaders && i < export->feed_count; i++) {
        struct gauge *gauge = (struct gauge *)export->feeds[i];
        offer(&export->tracks[gauge->owner->index].state, gauge);
        offer(&export->tracks[gauge->node->job->index].state, gauge);
        int64_t key[] = { (int64_t)gauge->owner->stream, gauge->state.origin.numbers.rank };
        uint32_t rank = fl_dictionary_id(&ranks, key, sizeof key, true);
        if (rank == FL_NO_ID)
            export->spool.failure = -ENOMEM;
        else if (!leaders[rank] || outweighs(gauge, leaders[rank]))
            leaders[rank] = gauge;
    }
    for (size_t i = 0; leaders && leaders[i]; i++)
        leaders[i]->leads = true;
    if (!leaders)
        export->spool.failure = -ENOMEM;
    free((void *)leaders);
    fl_dictionary_free(&ranks);
}

static void name_session(struct fl_stormlog_export *export)
{
    const struct fl_facts *facts = export->facts;
    struct fl_buffer *name = &export->scratch;
    fl_buffer_printf(name, "floodline:%s:%" PRId64, facts->run->id ? facts->run->id : "",
                     facts->run->wall_origin);
    fl_put_uuid5(&export->session, fl_buffer_text(name));
    export->world_size = 1;
    for (size_t i = 0; i < facts->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[i];
        int64_t least = fl_saturated_sum(fl_max(process->rank, local_rank_of(process->track)), 1);
        int64_t declared = fl_attrs_number(process->track->attrs, "world_size");
        export->world_size = fl_max(export->world_size, fl_max(least, declared));
    }
}

void fl_feed_readings(struct fl_stormlog_export *export)
{
    const struct fl_facts *facts = export->facts;
    size_t first = export->feed_count;
    name_session(export);
    for (const struct fl_node *node = facts->nodes; node < facts->nodes + facts->node_count;
         node++) {
        bool by_process = false;
        if (!is_exported(export, node))
            continue;
        for (size_t i = 0; i < facts->process_count; i++) {
            const struct fl_process_facts *process = &facts->processes[i];
            if (process->node != node)
                continue;
            add_series(export, add_gauge(export, node, process), process->track);
            by_process |= process->last_rss != FL_UNKNOWN;
        }
        if (!by_process)
            add_series(export, add_gauge(export, node, NULL), node->job);
    }
    for (size_t i = 0; i < facts->run->track_count; i++)
        add_holder_series(export, facts->run->tracks[i]);
    for (size_t i = 0; i < facts->gpus.count; i++)
        add_whole_gpu(export, &facts->gpus.items[i]);
    choose_leaders(export, first);
}

const struct fl_stormlog_event *fl_state_of(const struct fl_stormlog_export *export,
                                            const struct fl_track *track)
{
    const struct fl_feed *feed = export->tracks[track->index].feed;
    if (strcmp(track->kind, "allocator") == 0 && feed && feed->kind == &fl_gauge_feed)
        return &((const struct gauge *)feed)->state;
    const struct fl_process_facts *process = fl_facts_process(export->facts, track);
    const struct fl_track *owner =
        process ? process->track : export->facts->nodes[track->stream].job;
    return owner ? export->tracks[owner->index].state : NULL;
}
