#include "formats/stormlog/bundle_figures.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/shortages.h"
#include "recording/selection.h"

enum {
    MOST_POINTS = 200000,
    WINDING_DOWN = 4, /* below this part of its peak, a process is taken to be ending */
};

struct reading {
    struct fl_diagnosis_figures *figures;
    int64_t interval, tick;
    struct fl_memory_reading held, most; /* `most` is since the previous tick; its time tells */
    bool failed;
};

static double share_of(const struct fl_gpu_holder *holder)
{
    int64_t peak = holder->allocator ? holder->peak_allocated : holder->peak_used;
    return peak > 0 ? (double)peak / (double)fl_max(holder->gpu->total, 1) : 0;
}

static void choose_gpu(struct fl_diagnosis_figures *figures, const struct fl_gpus *gpus,
                       int64_t device)
{
    const struct fl_gpu_holder *best = NULL;
    for (const struct fl_gpu_holder *each = gpus->holders;
         each && each < gpus->holders + gpus->holder_count; each++)
        if ((each->allocator || each->use) && fl_or(device, each->gpu->index) == each->gpu->index &&
            (!best || (each->allocator && !best->allocator) ||
             (!each->allocator == !best->allocator && share_of(each) > share_of(best))))
            best = each;
    if (best) {
        figures->holder = best;
        figures->gpu = best->gpu;
        figures->track = best->allocator ? best->allocator : best->use;
        figures->peak = best->allocator ? best->peak_allocated : best->peak_used;
        return;
    }
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        bool wanted = device == FL_UNKNOWN ? gpu->use >= FL_GPU_PERHAPS : gpu->index == device;
        if (wanted && gpu->device && !gpu->parent && gpu->peak_used > figures->peak) {
            figures->gpu = gpu;
            figures->track = gpu->device;
            figures->peak = gpu->peak_used;
        }
    }
}

static void choose(struct fl_diagnosis_figures *figures, const struct fl_analysis *analysis,
                   const struct fl_diagnosed *diagnosed)
{
    const struct fl_node *node = analysis->node;
    if (diagnosed->device != FL_STORMLOG_CPU)
        choose_gpu(figures, &analysis->facts.gpus, diagnosed->device);
    if (figures->gpu) {
        figures->total = figures->gpu->total;
        figures->ordinal = fl_or(fl_attrs_number(figures->track->attrs, "ordinal"),
                                 fl_or(diagnosed->ordinal, figures->gpu->index));
    } else if (node && !diagnosed->has_job && diagnosed->device < 0) {
        figures->track = node->host;
        figures->total = node->host_total;
    } else if (node && diagnosed->has_job) {
        figures->track = node->job;
        figures->total = fl_or(node->limit, node->host_total);
        figures->peak = node->peak;
    }
}

static void add_point(struct reading *reading, int64_t time)
{
    struct fl_diagnosis_figures *figures = reading->figures;
    struct fl_memory_reading point =
        reading->most.time == FL_UNKNOWN ? reading->held : reading->most;
    point.time = time;
    if (FL_RESERVE(figures->timeline, figures->capacity, figures->count + 1))
        figures->timeline[figures->count++] = point;
    else
        reading->failed = true;
    reading->most.time = FL_UNKNOWN;
}

static void add_points_before(struct reading *reading, int64_t time)
{
    for (; reading->tick < time; reading->tick += reading->interval)
        add_point(reading, reading->tick);
}

static void take_reading(struct reading *reading, struct fl_memory_reading now, int64_t high)
{
    struct fl_diagnosis_figures *figures = reading->figures;
    reading->tick = fl_or(reading->tick, now.time);
    add_points_before(reading, now.time);
    reading->held = now;
    if (now.allocated >= fl_max(figures->peak, 0) / WINDING_DOWN ||
        figures->latest.time == FL_UNKNOWN)
        figures->latest = now;
    now.allocated = fl_max(now.allocated, high);
    now.reserved = fl_max(now.reserved, now.allocated);
    if (reading->most.time == FL_UNKNOWN || now.allocated >= reading->most.allocated)
        reading->most = now;
    if (now.allocated >= figures->fullest.allocated)
        figures->fullest = now;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    for (size_t i = 0; rows->track == reading->figures->track && i < rows->count; i++) {
        int64_t bytes =
            fl_or(fl_rows_cell(rows, "allocated", i),
                  fl_or(fl_rows_cell(rows, "memory", i), fl_rows_cell(rows, "used", i)));
        int64_t total = fl_rows_cell(rows, "total", i),
                available = fl_rows_cell(rows, "available", i);
        if (total >= 0 && available >= 0)
            bytes = total - available;
        struct fl_memory_reading now = { rows->times[i], bytes,
                                         fl_max(fl_rows_cell(rows, "reserved", i), bytes),
                                         fl_rows_cell(rows, "active", i),
                                         fl_rows_cell(rows, "inactive", i) };
        /* A device's `reserved` is the driver's own. */
        if (!fl_track_is(rows->track, "allocator"))
            now.reserved = bytes;
        if (bytes >= 0)
            take_reading(reading, now, fl_rows_cell(rows, "high", i));
    }
}

static int count_ooms(struct fl_diagnosis_figures *figures, struct fl_analysis *analysis)
{
    struct fl_shortages shortages;
    int result = fl_list_shortages(analysis, &shortages);
    for (size_t i = 0; i < shortages.count; i++)
        figures->ooms += shortages.items[i].kind != FL_SHORTAGE_GPU;
    for (size_t i = 0; i < analysis->gpu_oom_count; i++)
        figures->ooms += analysis->gpu_ooms[i].count;
    free(shortages.items);
    return result;
}

int fl_read_diagnosis_figures(struct fl_diagnosis_figures *figures, struct fl_analysis *analysis,
                              const struct fl_diagnosed *diagnosed)
{
    const struct fl_memory_reading none = { FL_UNKNOWN, 0, 0, FL_UNKNOWN, FL_UNKNOWN };
    *figures = (struct fl_diagnosis_figures){ .peak = FL_UNKNOWN, .fullest = none, .latest = none };
    choose(figures, analysis, diagnosed);
    int64_t end = fl_or(fl_run_end(analysis->facts.run), 0);
    if (figures->holder)
        end = fl_or(figures->holder->process->end, end);
    struct reading reading = { figures, fl_max(diagnosed->interval, end / MOST_POINTS), FL_UNKNOWN,
                               .most = none };
    int result =
        fl_reader_scan(analysis->facts.reader,
                       &(struct fl_visitor){ .rows = take_rows,
                                             .layouts = "job host device device_use allocator",
                                             .context = &reading });
    if (reading.tick != FL_UNKNOWN) {
        add_points_before(&reading, end);
        if (reading.most.time != FL_UNKNOWN)
            add_point(&reading, fl_max(end, reading.held.time));
    }
    figures->peak = fl_max(figures->peak, figures->fullest.allocated);
    figures->total = fl_max(figures->total, 0);
    return result ? result : reading.failed ? -ENOMEM : count_ooms(figures, analysis);
}
