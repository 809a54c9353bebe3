/* The memory and the work of the job's GPUs, in a chart's buckets. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "views/chart_buckets.h"

struct series {
    const char *memory; /* the column to draw, or NULL */
    bool busy;
    int64_t time, last_memory, last_allocated, last_busy, end;
};

struct gathering {
    struct fl_buckets *buckets;
    struct series *series; /* by track index */
};

/* Lets the last row stand for each bucket from its own until `time`. */
static void hold(struct fl_buckets *buckets, const struct series *series, int64_t time)
{
    int64_t from = fl_max(series->time, buckets->start);
    if (series->time == FL_UNKNOWN || time < from)
        return;
    for (size_t i = fl_bucket_at(buckets, from), last = fl_bucket_at(buckets, time - 1); i <= last;
         i++) {
        struct fl_bucket *bucket = &buckets->items[i];
        int64_t start = buckets->start + (int64_t)i * buckets->step;
        int64_t overlap = fl_min(time, start + buckets->step) - fl_max(from, start);
        if (overlap < 0)
            continue;
        bucket->gpu_memory = fl_max(bucket->gpu_memory, series->last_memory);
        bucket->gpu_allocated = fl_max(bucket->gpu_allocated, series->last_allocated);
        if (series->last_busy >= 0) {
            bucket->gpu_busy += (double)fl_min(series->last_busy, 100) * (double)overlap;
            bucket->gpu_time += (double)overlap;
        }
    }
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct gathering *gathering = context;
    struct series *series = &gathering->series[rows->track->index];
    const int64_t *memory = series->memory ? fl_rows_column(rows, series->memory) : NULL;
    const int64_t *busy = series->busy ? fl_rows_column(rows, "busy") : NULL;
    const int64_t *allocated = fl_rows_column(rows, "allocated");
    for (size_t i = 0; (memory || busy) && i < rows->count; i++) {
        int64_t time = fl_chart_time(rows->times[i]);
        hold(gathering->buckets, series, time);
        series->time = time;
        series->last_memory = memory && memory[i] >= 0 ? memory[i] : FL_UNKNOWN;
        series->last_allocated = allocated ? allocated[i] : FL_UNKNOWN;
        series->last_busy = busy ? busy[i] : FL_UNKNOWN;
    }
}

static void choose(struct series *series, const struct fl_gpus *gpus,
                   const struct fl_track *process)
{
    for (size_t i = 0; i < gpus->count && !process; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        if (gpu->device && (gpu->use >= FL_GPU_PERHAPS || gpu->node->imported_from)) {
            series[gpu->device->index].memory = gpu->partitioned ? NULL : "used";
            series[gpu->device->index].busy = true;
        }
    }
    for (size_t i = 0; i < gpus->holder_count; i++) {
        const struct fl_gpu_holder *holder = &gpus->holders[i];
        const struct fl_track *tracks[] = { holder->use, holder->allocator };
        if (process && holder->process->track != process)
            continue;
        if (holder->gpu->device)
            series[holder->gpu->device->index].busy = true;
        for (size_t t = 0; t < FL_COUNT(tracks); t++) {
            if (!tracks[t])
                continue;
            series[tracks[t]->index].memory = !t                                    ? "used"
                                              : holder->peak_reserved == FL_UNKNOWN ? "allocated"
                                                                                    : "reserved";
            series[tracks[t]->index].end = fl_or(holder->process->end, INT64_MAX);
        }
    }
}

static int fill(struct fl_reader *reader, const struct fl_gpus *gpus,
                const struct fl_track *process, struct fl_buckets *buckets)
{
    size_t count = fl_reader_info(reader)->track_count;
    struct gathering gathering = { buckets, calloc(count, sizeof *gathering.series) };
    if (!gathering.series)
        return -ENOMEM;
    for (size_t i = 0; i < count; i++)
        gathering.series[i].time = FL_UNKNOWN;
    choose(gathering.series, gpus, process);
    for (size_t i = 0; i < buckets->count; i++)
        buckets->items[i].gpu_memory = buckets->items[i].gpu_allocated = FL_UNKNOWN;
    int result =
        fl_reader_scan(reader, &(struct fl_visitor){ .rows = take_rows,
                                                     .context = &gathering,
                                                     .layouts = "device device_use allocator" });
    for (const struct series *series = gathering.series; series < gathering.series + count;
         series++) {
        if (series->time == FL_UNKNOWN)
            continue;
        hold(buckets, series, fl_max(series->time + 1, fl_chart_time(series->end)));
        buckets->has_gpus = true;
    }
    free(gathering.series);
    return result;
}

static int64_t common_total(const struct fl_gpus *gpus)
{
    int64_t total = FL_UNKNOWN;
    for (const struct fl_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++) {
        if (gpu->partitioned || (gpu->use < FL_GPU_PERHAPS && !gpu->node->imported_from))
            continue;
        if (gpu->total <= 0 || fl_or(total, gpu->total) != gpu->total)
            return FL_UNKNOWN;
        total = gpu->total;
    }
    return total;
}

static bool has_only_allocators(const struct fl_gpus *gpus)
{
    for (const struct fl_gpu_holder *at = gpus->holders; at < gpus->holders + gpus->holder_count;
         at++)
        if (at->use || at->gpu->device || at->peak_allocated < 0 || at->peak_reserved < 0)
            return false;
    return gpus->holder_count && gpus->count <= gpus->holder_count;
}

static void chart_gpus_alone(struct fl_buckets *buckets, const struct fl_gpus *gpus)
{
    buckets->gpu_total = common_total(gpus);
    buckets->only_allocators = has_only_allocators(gpus);
    for (struct fl_bucket *bucket = buckets->items; bucket < buckets->items + buckets->count;
         bucket++) {
        bucket->memory = bucket->high = bucket->gpu_memory;
        if (buckets->only_allocators)
            bucket->memory = fl_min(fl_max(bucket->gpu_allocated, 0), bucket->high);
        bucket->cores = bucket->gpu_time > 0 ? bucket->gpu_busy / bucket->gpu_time / 100 : -1;
        buckets->peak = fl_max(buckets->peak, bucket->high);
    }
    buckets->has_gpus = false;
}

static bool has_gpus(const struct fl_run_info *run)
{
    for (size_t i = 0; i < run->track_count; i++)
        if (fl_track_is(run->tracks[i], "device") || fl_track_is(run->tracks[i], "allocator"))
            return true;
    return false;
}

static void hold_to_peak(struct fl_buckets *buckets, int64_t peak)
{
    buckets->peak = peak;
    for (size_t i = 0; i < buckets->count; i++) {
        buckets->items[i].memory = fl_min(buckets->items[i].memory, peak);
        buckets->items[i].high = fl_min(buckets->items[i].high, peak);
    }
}

int fl_buckets_add_facts(struct fl_reader *reader, const struct fl_track *process, bool with_gpus,
                         struct fl_buckets *buckets)
{
    with_gpus = with_gpus && has_gpus(fl_reader_info(reader));
    if (!buckets->count || (!with_gpus && buckets->streams <= 1))
        return 0;
    struct fl_facts facts;
    int result = fl_facts_gather(&facts, reader);
    if (!result && buckets->streams > 1 && facts.hosts.peak != FL_UNKNOWN)
        hold_to_peak(buckets, fl_min(facts.hosts.peak, buckets->peak));
    if (!result && with_gpus)
        result = fill(reader, &facts.gpus, process, buckets);
    if (!result && with_gpus && buckets->only_gpus)
        chart_gpus_alone(buckets, &facts.gpus);
    fl_facts_free(&facts);
    return result;
}
