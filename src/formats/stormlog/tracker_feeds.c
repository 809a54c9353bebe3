/* A window's rows and marks, which update what each track holds and drive the ticks. */
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "formats/stormlog/tracker_state.h"

/* The column that each value is read from. */
static const struct source {
    const char *layout, *columns[HELD_VALUES];
} sources[] = {
    { "job",
      { [FL_TELEMETRY_USED] = "memory", [HELD_HIGH] = "high", [HELD_PROCESSES] = "processes" } },
    { "process", { [FL_TELEMETRY_USED] = "own", [HELD_ANON] = "anon" } },
    { "host", { [FL_TELEMETRY_FREE] = "available", [FL_TELEMETRY_TOTAL] = "total" } },
    { "device",
      { [FL_TELEMETRY_USED] = "used",
        [FL_TELEMETRY_FREE] = "free",
        [HELD_JOB] = "job",
        [HELD_OTHERS] = "others",
        [HELD_UNATTRIBUTED] = "unattributed" } },
    { "device_use", { [FL_TELEMETRY_USED] = "used" } },
    { "allocator", { "allocated", "reserved", "active", "inactive", [HELD_HIGH] = "high" } },
};

struct row {
    int64_t time, values[HELD_VALUES];
};

struct change {
    int64_t time;
    struct health *target, health;
};

/* The rows of one track, or its changes of health. */
struct queued {
    struct fl_feed feed;
    size_t queue;
    const struct fl_track *track;
    union {
        struct row row;
        struct change change;
    };
};

static bool is_in_window(const struct fl_stormlog_export *export, int64_t time)
{
    return time > export->after && time <= export->until;
}

/* Makes *feed, if it is not there yet. */
static struct queued *queued_at(struct fl_stormlog_export *export, struct fl_feed **feed,
                                const struct fl_feed_kind *kind, int64_t order)
{
    if (!*feed && (*feed = fl_add_feed(export, kind, order)))
        ((struct queued *)*feed)->queue = fl_spool_add(&export->spool);
    return (struct queued *)*feed;
}

static void next_row(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct queued *rows = (struct queued *)feed;
    bool more = fl_spool_get(&export->spool, rows->queue, &rows->row, sizeof rows->row);
    feed->time = more ? rows->row.time : FL_NEVER;
}

static bool drives_ticks(const struct fl_tracker *tracker, const struct fl_track *track)
{
    if (tracker->settings.tracked == FL_TRACKED_GPU)
        return fl_track_is(track, "device") &&
               fl_is_tracked_gpu(fl_gpu_of(&tracker->facts.gpus, track));
    return fl_track_is(track, tracker->settings.tracked == FL_TRACKED_JOB ? "job" : "host");
}

/* The recorder takes extra samples, which count only for the peak. */
static void apply_row(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct fl_tracker *tracker = (struct fl_tracker *)export;
    const struct queued *rows = (struct queued *)feed;
    int64_t *values = held_of(tracker, rows->track)->values;
    int64_t high = fl_max(values[HELD_HIGH], rows->row.values[HELD_HIGH]);
    memcpy(values, rows->row.values, sizeof rows->row.values);
    values[HELD_HIGH] = high;
    if (feed->order != FL_ORDER_TICK)
        return;
    int64_t interval = fl_max(tracker->settings.interval, 1);
    if (values[HELD_PROCESSES] == 0) {
        fl_tick(tracker, feed->time, false);
    } else if (feed->time >= tracker->next_tick) {
        tracker->next_tick = (feed->time / interval + 1) * interval;
        fl_tick(tracker, feed->time, true);
    }
}

void fl_track_rows(void *context, const struct fl_rows *rows)
{
    static const struct fl_feed_kind kind = { sizeof(struct queued), next_row, apply_row, NULL,
                                              NULL };
    struct fl_tracker *tracker = context;
    struct fl_stormlog_export *export = &tracker->export;
    const struct source *source = sources;
    while (source < sources + FL_COUNT(sources) && strcmp(source->layout, rows->layout->name) != 0)
        source++;
    if (source == sources + FL_COUNT(sources) || !rows->count ||
        rows->times[rows->count - 1] <= export->after)
        return;
    struct queued *queued =
        queued_at(export, &export->tracks[rows->track->index].feed, &kind,
                  drives_ticks(tracker, rows->track) ? FL_ORDER_TICK : FL_ORDER_READINGS);
    if (!queued)
        return;
    queued->track = rows->track;
    const int64_t *columns[HELD_VALUES];
    for (size_t i = 0; i < HELD_VALUES; i++)
        columns[i] = source->columns[i] ? fl_rows_column(rows, source->columns[i]) : NULL;
    for (size_t at = 0; at < rows->count; at++) {
        struct row row = { .time = rows->times[at] };
        for (size_t i = 0; i < HELD_VALUES; i++)
            row.values[i] = columns[i] && columns[i][at] >= 0 ? columns[i][at] : FL_UNKNOWN;
        if (is_in_window(export, row.time))
            fl_spool_put(&export->spool, queued->queue, &row, sizeof row);
    }
}

static void next_change(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct queued *changes = (struct queued *)feed;
    bool more =
        fl_spool_get(&export->spool, changes->queue, &changes->change, sizeof changes->change);
    feed->time = more ? changes->change.time : FL_NEVER;
}

static void apply_change(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    const struct change *change = &((struct queued *)feed)->change;
    *change->target = change->health;
    fl_tick((struct fl_tracker *)export, feed->time, false);
}

/* NULL for a source that reads no memory that is tracked. */
static struct health *health_of(const struct fl_tracker *tracker, const struct fl_mark *mark)
{
    const char *source = fl_attrs_text(mark->attrs, "source", "");
    struct held *held = held_of(tracker, mark->track);
    if (strcmp(source, tracker->settings.tracked == FL_TRACKED_HOST ? "host" : "processes") == 0)
        return &held->of_host;
    if (strcmp(source, "nvml") == 0 || strcmp(source, "amdgpu") == 0 ||
        strcmp(source, "allocator") == 0)
        return &held->of_gpu;
    return NULL;
}

static void queue_health(struct fl_tracker *tracker, const struct fl_mark *mark)
{
    static const struct fl_feed_kind kind = { sizeof(struct queued), next_change, apply_change,
                                              NULL, NULL };
    struct fl_stormlog_export *export = &tracker->export;
    struct change change = { .time = mark->time, .target = health_of(tracker, mark) };
    if (!change.target)
        return;
    const char *state = fl_attrs_text(mark->attrs, "state", "");
    for (enum health_state known = DEGRADED; known <= UNHEALTHY; known++)
        if (strcmp(state, fl_health_names[known]) == 0)
            change.health.state = known;
    change.health.failures = fl_max(fl_attrs_number(mark->attrs, "failures"), 0);
    change.health.retry = fl_attrs_number(mark->attrs, "retry");
    snprintf(change.health.reason, sizeof change.health.reason, "%s",
             fl_attrs_text(mark->attrs, "reason", ""));
    struct queued *changes =
        queued_at(export, &tracker->tracks[mark->track->index].changes, &kind, FL_ORDER_READINGS);
    if (changes)
        fl_spool_put(&export->spool, changes->queue, &change, sizeof change);
}

static void queue_crash(struct fl_stormlog_export *export, const struct fl_mark *mark)
{
    const char *message = fl_attrs_text(mark->attrs, "message", "");
    int64_t signal = fl_attrs_number(mark->attrs, "signal");
    fl_buffer_clear(&export->scratch);
    if (signal > 0)
        fl_buffer_printf(&export->scratch, "Crashed with %s", fl_signal_name((int)signal).text);
    else
        fl_buffer_printf(&export->scratch, FL_STORMLOG_UNCAUGHT "%s%s%s",
                         fl_attrs_text(mark->attrs, "exception", "Exception"), *message ? ": " : "",
                         message);
    fl_queue_mark_as(export, mark, "error");
}

/* Where the host's memory is tracked, each tick already tells of its thresholds. */
static bool repeats_a_threshold(const struct fl_tracker *tracker, const struct fl_mark *mark)
{
    const char *kind = fl_attrs_text(mark->attrs, "kind", "");
    return tracker->whole.card == FL_STORMLOG_CPU && tracker->settings.warning > 0 &&
           strcmp(mark->name, "alert") == 0 &&
           (strcmp(kind, "warning") == 0 || strcmp(kind, "critical") == 0);
}

void fl_track_mark(void *context, const struct fl_mark *mark)
{
    struct fl_tracker *tracker = context;
    tracker->kills_seen |= fl_starts_with(mark->name, "oom_");
    if (!is_in_window(&tracker->export, mark->time))
        return;
    if (strcmp(mark->name, "health") == 0)
        queue_health(tracker, mark);
    else if (strcmp(mark->name, "crash") == 0)
        queue_crash(&tracker->export, mark);
    else if (!repeats_a_threshold(tracker, mark))
        fl_queue_mark(&tracker->export, mark);
}
