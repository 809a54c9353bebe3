/* The stage profiler's `system_metrics`: the whole job, at each of its last hundred seconds. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "views/documents/stages.h"

enum {
    SAMPLES = 100,
    MOMENTS = SAMPLES + 1 /* the first only gives CPU time to count from */
};

enum column {
    CPU,
    MEMORY,
    GPU_JOB,
    GPU_USED,
    GPU_BUSY,
    COLUMNS
};

/* Of a job or a device: the last row at each moment, where it is newer than the moment before. */
struct held {
    bool filled[MOMENTS];
    struct row {
        int64_t time, values[COLUMNS];
    } rows[MOMENTS];
};

struct sampling {
    int64_t first;      /* moment */
    struct held **held; /* by track index; or NULL */
    bool failed;
};

struct sample {
    double cores, memory, gpu_used, gpu_total, gpu_busy; /* NaN if unknown */
    int busy_count;
};

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct sampling *sampling = context;
    struct held **held = &sampling->held[rows->track->index];
    if (!*held && !(*held = calloc(1, sizeof **held))) {
        sampling->failed = true;
        return;
    }
    static const char *const names[COLUMNS] = { "cpu", "memory", "job", "used", "busy" };
    const int64_t *columns[COLUMNS];
    for (size_t k = 0; k < COLUMNS; k++)
        columns[k] = fl_rows_column(rows, names[k]);
    for (size_t i = 0; i < rows->count; i++) {
        int64_t moment = (fl_max(rows->times[i] - sampling->first, 0) + FL_SECOND - 1) / FL_SECOND;
        if (moment >= MOMENTS)
            return;
        (*held)->filled[moment] = true;
        (*held)->rows[moment].time = rows->times[i];
        for (size_t k = 0; k < COLUMNS; k++)
            (*held)->rows[moment].values[k] = columns[k] ? columns[k][i] : FL_UNKNOWN;
    }
}

static void add(double *sum, int64_t value, double scale)
{
    if (value != FL_UNKNOWN)
        *sum = (isnan(*sum) ? 0 : *sum) + (double)value * scale;
}

static void add_gpu(struct sample *sample, const struct fl_track *device, const int64_t *values)
{
    int64_t used = fl_or(values[GPU_JOB], values[GPU_USED]);
    if (!used) /* it is not one of the job's */
        return;
    add(&sample->gpu_used, used, 1.0 / FL_MIB);
    add(&sample->gpu_total, fl_attrs_number(device->attrs, "total"), 1.0 / FL_MIB);
    add(&sample->gpu_busy, values[GPU_BUSY], 1);
    sample->busy_count += values[GPU_BUSY] != FL_UNKNOWN;
}

static void add_track(struct sample *samples, const struct fl_facts *facts,
                      const struct fl_track *track, const struct held *held, int64_t first)
{
    int64_t ended = facts->nodes[track->stream].stream->last_time;
    const struct row *row = NULL;
    double cores = NAN;
    for (int i = 0; i < MOMENTS && first + (i - 1) * FL_SECOND < ended; i++) {
        const struct row *next = held->filled[i] ? &held->rows[i] : row;
        if (row && next->time > row->time && row->values[CPU] >= 0 && next->values[CPU] >= 0)
            cores =
                (double)(next->values[CPU] - row->values[CPU]) / (double)(next->time - row->time);
        row = next;
        if (row && fl_track_is(track, "device")) {
            add_gpu(&samples[i], track, row->values);
        } else if (row) {
            add(&samples[i].cores, isnan(cores) ? FL_UNKNOWN : 1, cores);
            add(&samples[i].memory, row->values[MEMORY], 1);
        }
    }
}

static void write_samples(struct fl_json *json, const struct fl_facts *facts,
                          const struct sample *samples, int64_t first, int64_t from)
{
    double installed = NAN;
    for (size_t i = 0; i < facts->node_count; i++)
        if (fl_is_first_on_host(facts, &facts->nodes[i]))
            add(&installed, facts->nodes[i].host_total, 1);
    int64_t origin = facts->run->wall_origin;
    fl_json_open(json, "system_metrics", '[');
    for (int i = 1; i < MOMENTS; i++) {
        const struct sample *sample = &samples[i];
        int64_t time = first + i * FL_SECOND;
        if (time < from || (isnan(sample->memory) && isnan(sample->gpu_used)))
            continue;
        fl_json_open(json, NULL, '{');
        fl_json_seconds(json, "timestamp",
                        origin == FL_UNKNOWN ? FL_UNKNOWN : fl_saturated_sum(origin, time));
        fl_json_real(json, "cpu_percent", 100 * sample->cores);
        fl_json_real(json, "memory_percent", 100 * sample->memory / installed);
        fl_json_real(json, "gpu_memory_used", sample->gpu_used);
        fl_json_real(json, "gpu_memory_total", sample->gpu_total);
        fl_json_real(json, "gpu_utilization", sample->gpu_busy / sample->busy_count);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

int fl_write_system_samples(struct fl_json *json, struct fl_view *view,
                            const struct fl_query *query)
{
    const struct fl_facts *facts = &view->analysis.facts;
    int64_t last = fl_min(query->to, view->to), from = query->from;
    if (last > FL_SECOND) /* so that a moment stays the same while the run grows */
        last -= last % FL_SECOND;
    struct sampling sampling = { last - SAMPLES * FL_SECOND,
                                 calloc(facts->run->track_count + 1, sizeof(struct held *)),
                                 false };
    if (!sampling.held)
        return -ENOMEM;
    const struct fl_visitor visitor = {
        .rows = take_rows,
        .context = &sampling,
        .layouts = "job device",
        .range = &(struct fl_time_range){ sampling.first - FL_SECOND, last },
    };
    int result = fl_reader_scan(view->reader, &visitor);
    struct sample samples[MOMENTS];
    for (size_t i = 0; i < MOMENTS; i++)
        samples[i] = (struct sample){ NAN, NAN, NAN, NAN, NAN, 0 };
    for (size_t i = 0; i < facts->run->track_count; i++) {
        if (sampling.held[i])
            add_track(samples, facts, facts->run->tracks[i], sampling.held[i], sampling.first);
        free(sampling.held[i]);
    }
    free((void *)sampling.held);
    for (size_t i = 0; i < facts->node_count; i++)
        from = fl_max(from, fl_reset_time(&facts->nodes[i]));
    write_samples(json, facts, samples, sampling.first, from);
    return sampling.failed ? -ENOMEM : result;
}
