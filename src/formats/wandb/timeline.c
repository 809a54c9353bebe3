#include "formats/wandb/timeline.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

enum {
    MOST_POINTS = 250,
    MOST_ALERTS = 250,
};

enum series {
    ALLOCATED,
    RESERVED,
    USED,
    HOST,
    SERIES
};
static const char *const series_keys[SERIES] = { "allocated_bytes", "reserved_bytes",
                                                 "device_used_bytes", "host_memory_bytes" };

struct readings {
    struct reading {
        int64_t time, value;
        int64_t high; /* the most since the previous one */
    } * items;
    size_t count, capacity;
};

struct point {
    int64_t time, values[SERIES];
};

struct alert {
    int64_t time, pid;
    size_t stream, order;
    char *kind, *text;
};

struct gathering {
    const struct fl_wandb_subject *subject;
    const struct fl_facts *facts;
    struct readings series[SERIES];
    struct alert alerts[2 * MOST_ALERTS];
    size_t kept_alerts, alert_count;
    bool failed;
};

struct fl_wandb_subject fl_wandb_choose_subject(const struct fl_analysis *analysis,
                                                const struct fl_track *wanted)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    const struct fl_gpu_holder *holder = NULL;
    const struct fl_gpu *gpu = NULL;
    for (size_t i = 0; i < gpus->holder_count; i++) {
        const struct fl_gpu_holder *each = &gpus->holders[i];
        if (each->allocator && (!wanted || (each->gpu && each->gpu->device == wanted)) &&
            each->peak_allocated > (holder ? holder->peak_allocated : FL_UNKNOWN))
            holder = each;
    }
    if (holder)
        return (struct fl_wandb_subject){ holder->process->node, holder->gpu, holder };
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *each = &gpus->items[i];
        if (each->device && (wanted ? each->device == wanted : each->use >= FL_GPU_PERHAPS) &&
            each->peak_used > (gpu ? gpu->peak_used : FL_UNKNOWN))
            gpu = each;
    }
    return (struct fl_wandb_subject){ gpu ? gpu->node : analysis->node, gpu, NULL };
}

static void take_column(struct gathering *gathering, enum series series, const struct fl_rows *rows,
                        const char *name, const char *high_name)
{
    struct readings *readings = &gathering->series[series];
    const int64_t *values = fl_rows_column(rows, name), *highs = fl_rows_column(rows, high_name);
    if (!FL_RESERVE(readings->items, readings->capacity, readings->count + rows->count)) {
        gathering->failed = true;
        return;
    }
    for (size_t i = 0; values && i < rows->count; i++)
        if (values[i] != FL_UNKNOWN)
            readings->items[readings->count++] =
                (struct reading){ rows->times[i], values[i],
                                  fl_max(values[i], highs ? highs[i] : FL_UNKNOWN) };
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct gathering *gathering = context;
    const struct fl_wandb_subject *subject = gathering->subject;
    const char *layout = rows->layout->name;
    if (subject->node && rows->track == subject->node->job && strcmp(layout, "job") == 0)
        take_column(gathering, HOST, rows, "memory", "high");
    if (subject->gpu && rows->track == subject->gpu->device && strcmp(layout, "device") == 0)
        take_column(gathering, USED, rows, "used", "used");
    if (subject->holder && strcmp(layout, "allocator") == 0 &&
        fl_gpu_holder_of(&gathering->facts->gpus, rows->track) == subject->holder) {
        take_column(gathering, ALLOCATED, rows, "allocated", "high");
        take_column(gathering, RESERVED, rows, "reserved", "reserved");
    }
}

static int alerts_by_time(const void *a, const void *b)
{
    const struct alert *first = a, *second = b;
    if (first->time != second->time)
        return first->time < second->time ? -1 : 1;
    return first->order < second->order ? -1 : 1;
}

static void keep_latest_alerts(struct gathering *gathering, size_t most)
{
    struct alert *alerts = gathering->alerts;
    size_t dropped = gathering->kept_alerts > most ? gathering->kept_alerts - most : 0;
    qsort(alerts, gathering->kept_alerts, sizeof *alerts, alerts_by_time);
    for (size_t i = 0; i < dropped; i++) {
        free(alerts[i].kind);
        free(alerts[i].text);
    }
    gathering->kept_alerts -= dropped;
    memmove(alerts, alerts + dropped, gathering->kept_alerts * sizeof *alerts);
}

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct gathering *gathering = context;
    if (strcmp(mark->name, "alert") != 0)
        return;
    if (gathering->kept_alerts == FL_COUNT(gathering->alerts))
        keep_latest_alerts(gathering, MOST_ALERTS);
    struct alert alert = {
        .time = mark->time,
        .pid = fl_attrs_number(mark->attrs, "pid"),
        .stream = mark->track->stream,
        .order = gathering->alert_count++,
        .kind = strdup(fl_attrs_text(mark->attrs, "kind", "warning")),
        .text = strdup(fl_attrs_text(mark->attrs, "text", "")),
    };
    gathering->failed |= !alert.kind || !alert.text;
    gathering->alerts[gathering->kept_alerts++] = alert;
}

/* Goes through all series together, from one time at which any has a reading to the next. */
struct walk {
    const struct readings *series;
    size_t next[SERIES];
    struct point point;
};

static bool step(struct walk *walk)
{
    int64_t time = INT64_MAX;
    for (size_t i = 0; i < SERIES; i++)
        if (walk->next[i] < walk->series[i].count)
            time = fl_min(time, walk->series[i].items[walk->next[i]].time);
    if (time == INT64_MAX)
        return false;
    walk->point.time = time;
    for (size_t i = 0; i < SERIES; i++) {
        const struct readings *readings = &walk->series[i];
        size_t first = walk->next[i], *next = &walk->next[i];
        int64_t most = FL_UNKNOWN;
        for (; *next < readings->count && readings->items[*next].time <= time; ++*next)
            most = fl_max(most, readings->items[*next].high);
        walk->point.values[i] = *next == first && first ? readings->items[first - 1].value : most;
    }
    return true;
}

static void put_point(struct fl_json *json, const struct point *point)
{
    fl_json_seconds(json, "elapsed_seconds", point->time);
    for (size_t i = 0; i < SERIES; i++)
        fl_json_integer(json, series_keys[i], point->values[i]);
}

/* Where there are too many points, the first and the last stay. Each stretch of time between them
 * becomes one, with the most of each series, and the time at which `lead` had its most. */
static void write_points(struct fl_json *json, const struct readings *series, enum series lead)
{
    struct walk walk = { .series = series };
    size_t count = 0, cell_count = 0, last_cell = SIZE_MAX;
    int64_t first = 0;
    while (step(&walk))
        first = count++ ? first : walk.point.time;
    int64_t width = (walk.point.time - first) / (MOST_POINTS - 2) + 1;
    struct point cells[MOST_POINTS];
    walk = (struct walk){ .series = series };
    for (size_t i = 0; step(&walk); i++) {
        size_t cell = count <= MOST_POINTS || !i ? i
                      : i + 1 == count           ? MOST_POINTS
                                                 : 1 + (size_t)((walk.point.time - first) / width);
        if (cell != last_cell && cell_count < MOST_POINTS)
            cells[cell_count++] = walk.point;
        last_cell = cell;
        struct point *merged = &cells[cell_count - 1];
        if (walk.point.values[lead] > merged->values[lead])
            merged->time = walk.point.time;
        for (size_t each = 0; each < SERIES; each++)
            merged->values[each] = fl_max(merged->values[each], walk.point.values[each]);
    }
    fl_json_open(json, "timeline", '[');
    for (size_t i = 0; i < cell_count; i++) {
        fl_json_open(json, NULL, '{');
        put_point(json, &cells[i]);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

static void write_alerts(struct fl_json *json, const struct gathering *gathering)
{
    size_t passed[SERIES] = { 0 };
    fl_json_open(json, "alerts", '[');
    for (size_t i = 0; i < gathering->kept_alerts; i++) {
        const struct alert *alert = &gathering->alerts[i];
        struct point then = { .time = alert->time };
        for (size_t each = 0; each < SERIES; each++) {
            const struct readings *readings = &gathering->series[each];
            while (passed[each] < readings->count &&
                   readings->items[passed[each]].time <= alert->time)
                passed[each]++;
            then.values[each] = passed[each] ? readings->items[passed[each] - 1].value : FL_UNKNOWN;
        }
        fl_json_open(json, NULL, '{');
        put_point(json, &then);
        fl_json_text(json, "event_type", alert->kind);
        fl_json_text(json, "context", alert->text);
        fl_json_text(json, "host", gathering->facts->nodes[alert->stream].name);
        fl_json_integer(json, "pid", alert->pid);
        fl_json_close(json, '}');
    }
    fl_json_close(json, ']');
}

/* Stormlog calls any rise between two samples an allocation, and any fall a deallocation. */
static void write_counts(struct fl_json *json, const struct gathering *gathering, enum series lead)
{
    const struct readings *readings = &gathering->series[lead];
    const struct readings *reserved = &gathering->series[lead == ALLOCATED ? RESERVED : lead];
    int64_t changes[2] = { 0 }, bytes[2] = { 0 };
    for (size_t i = 1; i < readings->count; i++) {
        int64_t change = fl_saturated_sum(readings->items[i].value, -readings->items[i - 1].value);
        changes[change < 0] += change != 0;
        bytes[change < 0] = fl_saturated_sum(bytes[change < 0], llabs(change));
    }
    fl_json_open(json, "counts", '{');
    fl_json_integer(json, "total_events", (int64_t)(readings->count + gathering->alert_count));
    fl_json_integer(json, "alert_count", (int64_t)gathering->alert_count);
    if (readings->count) {
        fl_json_integer(json, "current_memory_allocated_bytes",
                        readings->items[readings->count - 1].value);
        fl_json_integer(json, "total_allocations", changes[0]);
        fl_json_integer(json, "total_deallocations", changes[1]);
        fl_json_integer(json, "total_allocation_bytes", bytes[0]);
        fl_json_integer(json, "total_deallocation_bytes", bytes[1]);
    }
    if (reserved->count)
        fl_json_integer(json, "current_memory_reserved_bytes",
                        reserved->items[reserved->count - 1].value);
    fl_json_close(json, '}');
}

int fl_wandb_timeline_json(struct fl_json *json, const struct fl_facts *facts,
                           const struct fl_wandb_subject *subject)
{
    struct gathering gathering = { .subject = subject, .facts = facts };
    struct fl_visitor visitor = { .rows = take_rows, .mark = take_mark, .context = &gathering };
    int result = fl_reader_scan(facts->reader, &visitor);
    enum series lead = subject->holder ? ALLOCATED : subject->gpu ? USED : HOST;
    keep_latest_alerts(&gathering, MOST_ALERTS);
    write_points(json, gathering.series, lead);
    write_alerts(json, &gathering);
    write_counts(json, &gathering, lead);
    keep_latest_alerts(&gathering, 0);
    for (size_t i = 0; i < SERIES; i++)
        free(gathering.series[i].items);
    return gathering.failed ? -ENOMEM : result;
}
