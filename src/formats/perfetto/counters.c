/* Each column of a track's rows is a counter, named "layout.column". */
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "formats/perfetto/trace.h"

/* CPU time comes in ticks, so over a shorter time its rate is noise. */
#define SHORTEST_RATE (50 * FL_MILLISECOND)

struct reading {
    int64_t time, value;
};

struct counter {
    uint64_t id;           /* 0 until it has a value */
    struct reading shown;  /* the latest that was written; of a rate, as a real */
    struct reading since;  /* of a rate: where its next stretch begins */
    struct reading latest; /* likewise: where that ends so far */
    bool has_rate;         /* those two are set */
};

struct fl_trace_series {
    struct fl_trace_series *next;
    const struct fl_track *track;
    const struct fl_layout *layout;
    struct counter counters[]; /* by column */
};

static bool is_rate(const struct fl_column *column)
{
    return column->counter && !column->real && strcmp(column->unit, "ns") == 0;
}

static const char *unit_of(const struct fl_column *column)
{
    if (!is_rate(column))
        return column->unit;
    return strstr(column->name, "stall") ? "s/s" : "cores";
}

/* Whether it shows without the user's opening a group. */
static bool is_major(const char *name)
{
    static const char *const major[] = { "process.rss", "process.own", "process.cpu_user",
                                         "process.cpu_system", "heap.live" };
    for (size_t i = 0; i < FL_COUNT(major); i++)
        if (strcmp(name, major[i]) == 0)
            return true;
    return false;
}

static uint64_t describe(struct fl_trace *trace, const struct fl_trace_series *series, size_t index)
{
    const struct fl_track *track = series->track;
    const struct fl_column *column = &series->layout->columns[index];
    struct fl_shown_track *shown = &trace->tracks[track->index];
    struct fl_trace_track counter = { .unit = unit_of(column) };
    struct fl_buffer name = { 0 };
    if (fl_track_is(track, "counter") && series->layout->column_count == 1) {
        fl_trace_name(&name, trace, track);
        counter.parent = fl_trace_parent(trace, track);
    } else {
        fl_buffer_printf(&name, "%s.%s", series->layout->name, column->name);
        bool is_minor = fl_track_is(track, "process") && !is_major(fl_buffer_text(&name));
        counter.parent = is_minor ? fl_trace_child(trace, track, &shown->minor, "more series")->id
                                  : fl_trace_own(trace, track)->id;
    }
    counter.name = fl_buffer_text(&name);
    uint64_t id = fl_packets_track(&trace->packets, &counter);
    trace->packets.out->failed |= name.failed;
    fl_buffer_free(&name);
    return id;
}

static void show(struct fl_trace *trace, struct fl_trace_series *series, size_t index,
                 struct reading reading)
{
    const struct fl_column *column = &series->layout->columns[index];
    struct counter *counter = &series->counters[index];
    if (counter->id && counter->shown.value == reading.value)
        return;
    if (!counter->id)
        counter->id = describe(trace, series, index);
    counter->shown = reading;
    struct fl_trace_event event = {
        .type = FL_TRACE_COUNTER,
        .track = counter->id,
        .time = reading.time,
        .value = { .type = column->real || is_rate(column) ? FL_ATTR_REAL : FL_ATTR_NUMBER,
                   .number = reading.value },
    };
    fl_packets_event(&trace->packets, trace->packets.out, &event);
}

/* The mean over a stretch holds from its beginning. */
static void show_rate(struct fl_trace *trace, struct fl_trace_series *series, size_t index)
{
    struct counter *counter = &series->counters[index];
    struct reading from = counter->since, to = counter->latest;
    double rate = ((double)to.value - (double)from.value) / (double)(to.time - from.time);
    show(trace, series, index,
         (struct reading){ from.time, fl_real_to_number(rate > 0 ? rate : 0) });
    counter->since = to;
}

static void take(struct fl_trace *trace, struct fl_trace_series *series, size_t index,
                 struct reading reading)
{
    struct counter *counter = &series->counters[index];
    if (!is_rate(&series->layout->columns[index])) {
        show(trace, series, index, reading);
        return;
    }
    counter->latest = reading;
    if (!counter->has_rate)
        counter->since = reading;
    else if (reading.time - counter->since.time >= SHORTEST_RATE)
        show_rate(trace, series, index);
    counter->has_rate = true;
}

static struct fl_trace_series *series_of(struct fl_trace *trace, const struct fl_rows *rows)
{
    struct fl_trace_series **first = &trace->tracks[rows->track->index].series, *series = *first;
    while (series && series->layout != rows->layout)
        series = series->next;
    if (series)
        return series;
    series = calloc(1, sizeof *series + rows->layout->column_count * sizeof *series->counters);
    if (series) {
        *series = (struct fl_trace_series){ *first, rows->track, rows->layout };
        *first = series;
    }
    return series;
}

void fl_trace_rows(struct fl_trace *trace, const struct fl_rows *rows)
{
    struct fl_trace_series *series = series_of(trace, rows);
    trace->packets.out->failed |= !series;
    for (size_t column = 0; series && column < series->layout->column_count; column++) {
        const int64_t *values = fl_rows_values(rows, column);
        for (size_t i = 0; i < rows->count; i++)
            if (values[i] != FL_UNKNOWN)
                take(trace, series, column, (struct reading){ rows->times[i], values[i] });
    }
}

/* Perfetto draws a counter's last value up to the end of the trace. A process that has ended holds
 * nothing, and a rate is of time that was seen. */
static void end_counter(struct fl_trace *trace, struct fl_trace_series *series, size_t index)
{
    const struct fl_process_facts *process = fl_facts_process(trace->facts, series->track);
    const struct fl_column *column = &series->layout->columns[index];
    struct counter *counter = &series->counters[index];
    if (counter->has_rate && counter->latest.time > counter->since.time)
        show_rate(trace, series, index);
    if (!counter->id || !process)
        return;
    if (counter->has_rate)
        show(trace, series, index, (struct reading){ counter->latest.time, fl_real_to_number(0) });
    else if (process->end > counter->shown.time && !column->counter && !column->real)
        show(trace, series, index, (struct reading){ process->end, 0 });
}

void fl_trace_end_series(struct fl_trace *trace, const struct fl_track *track)
{
    struct fl_trace_series **first = &trace->tracks[track->index].series;
    while (*first) {
        struct fl_trace_series *series = *first;
        for (size_t i = 0; i < series->layout->column_count; i++)
            end_counter(trace, series, i);
        *first = series->next;
        free(series);
    }
}
