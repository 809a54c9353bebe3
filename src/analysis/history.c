#include "analysis/history.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/fineness.h"
#include "base/array.h"
#include "base/clock.h"

static const struct {
    const char *layout, *column;
    enum fl_series_kind kind;
} wanted[] = {
    { "process", "own", FL_SERIES_OWN },
    { "process", "anon", FL_SERIES_ANON },
    { "job", "high", FL_SERIES_HIGH },
    { "cgroup", "held", FL_SERIES_HELD },
    { "cgroup", "shmem", FL_SERIES_SHMEM },
    { "job", "shmem", FL_SERIES_SHMEM },
    { "job", "memory", FL_SERIES_MEMORY },
    { "job", "child_faults", FL_SERIES_CHILD_FAULTS },
    { "host", "available", FL_SERIES_AVAILABLE },
};

static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    (void)stream;
    const struct fl_history *history = context;
    return when.to > history->moment
               ? 0
               : fl_resolution_in_life((struct fl_time_range){ 0, history->moment }, when);
}

static int64_t near_in(const struct fl_history *history)
{
    return history->node->interval * 3 / 2 + FL_SECOND / 20;
}

static void add_value(struct fl_history *history, struct fl_series *series, int64_t time,
                      int64_t value)
{
    int64_t near = near_in(history);
    if (time <= history->moment) {
        series->high_before =
            time > history->moment - near ? fl_max(series->high_before, value) : value;
        series->high_after = value;
        history->failed |= !fl_shape_add(&series->shape, time, value);
    } else if (time <= history->settled + near) {
        series->high_after = fl_max(series->high_after, value);
        if (time > history->settled)
            series->settled = fl_or(series->settled, value);
    }
}

static struct fl_series *new_series(struct fl_history *history)
{
    struct fl_series *series = calloc(1, sizeof *series);
    if (series)
        *series = (struct fl_series){ .shape.end = history->moment, .settled = FL_UNKNOWN };
    history->failed |= !series;
    return series;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_history *history = context;
    const struct fl_track *track = rows->track;
    int64_t end = fl_attrs_number(track->attrs, "end");
    if (end != FL_UNKNOWN && end < history->moment - FL_SECOND / 10 && track != history->node->job)
        return;
    for (size_t w = 0; w < FL_COUNT(wanted); w++) {
        bool same_layout = strcmp(rows->layout->name, wanted[w].layout) == 0;
        const int64_t *values = same_layout ? fl_rows_column(rows, wanted[w].column) : NULL;
        struct fl_series **series =
            &history->series[track->index * FL_SERIES_KINDS + wanted[w].kind];
        if (values && !*series)
            *series = new_series(history);
        for (size_t i = 0; values && *series && i < rows->count; i++)
            if (values[i] >= 0)
                add_value(history, *series, rows->times[i], values[i]);
    }
}

int fl_history_read(struct fl_history *history, const struct fl_facts *facts,
                    const struct fl_node *node, int64_t moment, int64_t settled)
{
    size_t count = facts->run->track_count * FL_SERIES_KINDS;
    *history = (struct fl_history){ .node = node, .moment = moment, .settled = settled };
    if (!(history->series = calloc(count, sizeof(struct fl_series *))))
        return -ENOMEM;
    history->series_count = count;
    struct fl_time_range range = { INT64_MIN, fl_max(moment, settled + near_in(history)) };
    struct fl_visitor visitor = { .rows = take_rows,
                                  .context = history,
                                  .stream = node->stream,
                                  .layouts = "process job cgroup host",
                                  .range = &range,
                                  .fineness = { resolution_at, history } };
    int result = fl_reader_scan(facts->reader, &visitor);
    return history->failed ? -ENOMEM : result;
}

void fl_history_free(struct fl_history *history)
{
    for (size_t i = 0; i < history->series_count; i++) {
        if (history->series[i])
            fl_shape_free(&history->series[i]->shape);
        free(history->series[i]);
    }
    free(history->series);
}

const struct fl_series *fl_history_series(const struct fl_history *history,
                                          const struct fl_track *track, enum fl_series_kind kind)
{
    return track ? history->series[track->index * FL_SERIES_KINDS + kind] : NULL;
}
