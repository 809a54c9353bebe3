/* Turns a gauge's rows into samples. */
#include <inttypes.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json.h"
#include "formats/stormlog/export_gauge.h"

/* The column that each counter is read from. */
static const struct source {
    const char *layout, *columns[FL_TELEMETRY_COUNTERS];
} sources[] = {
    { "process", { [FL_TELEMETRY_USED] = "rss" } },
    { "job", { [FL_TELEMETRY_USED] = "memory" } },
    { "device", { [FL_TELEMETRY_USED] = "used", [FL_TELEMETRY_FREE] = "free" } },
    { "device_use", { [FL_TELEMETRY_USED] = "used" } },
    { "allocator", { "allocated", "reserved", "active", "inactive" } },
};

static void load(struct fl_stormlog_export *export, struct series *series)
{
    if (!fl_spool_get(&export->spool, series->queue, &series->next, sizeof series->next))
        series->next.time = FL_NEVER;
}

static int64_t end_of(const struct fl_track *track)
{
    return track ? fl_attrs_number(track->attrs, "end") : FL_UNKNOWN;
}

static void advance(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct gauge *gauge = (struct gauge *)feed;
    feed->time = FL_NEVER;
    for (size_t i = 0; i < gauge->series_count; i++) {
        if (!gauge->begun)
            load(export, &gauge->series[i]);
        feed->time = fl_min(feed->time, gauge->series[i].next.time);
    }
    gauge->begun = true;
    int64_t end = fl_or(end_of(gauge->owner), end_of(gauge->node->job));
    if (feed->time == FL_NEVER && gauge->read && !gauge->finished && end != FL_UNKNOWN) {
        feed->time = fl_max(end, gauge->state.time);
        feed->order = FL_ORDER_STOP;
    }
}

/* Version 3 has no nulls for these, so the nearest figure stands in, as it does in Stormlog. */
void fl_derive_counters(const int64_t *known, int64_t total, int64_t *counters)
{
    int64_t pool = fl_max(known[FL_TELEMETRY_ALLOCATED], known[FL_TELEMETRY_RESERVED]);
    int64_t used = fl_max(fl_max(pool, known[FL_TELEMETRY_USED]), 0);
    memcpy(counters, known, FL_TELEMETRY_COUNTERS * sizeof *known);
    counters[FL_TELEMETRY_ALLOCATED] = fl_or(known[FL_TELEMETRY_ALLOCATED], fl_or(pool, used));
    counters[FL_TELEMETRY_RESERVED] = fl_or(known[FL_TELEMETRY_RESERVED], fl_or(pool, used));
    counters[FL_TELEMETRY_USED] = used;
    counters[FL_TELEMETRY_CHANGE] = 0;
    bool fits = total > 0 && total >= fl_max(used, known[FL_TELEMETRY_FREE]);
    counters[FL_TELEMETRY_TOTAL] = fits ? total : FL_UNKNOWN;
}

void fl_put_ending(struct fl_buffer *out, const struct fl_track *owner)
{
    static const char *const keys[] = { "exit_code", "signal" };
    struct fl_json json = { .out = out, .compact = true };
    fl_json_open(&json, NULL, '{');
    for (size_t i = 0; owner && i < FL_COUNT(keys); i++)
        if (fl_attrs_number(owner->attrs, keys[i]) != FL_UNKNOWN)
            fl_json_integer(&json, keys[i], fl_attrs_number(owner->attrs, keys[i]));
    if (owner && (fl_track_is(owner, "job") || fl_attrs_number(owner->attrs, "root") == 1))
        fl_json_flag(&json, FL_STORMLOG_ROOT, true);
    if (owner && fl_attrs_number(owner->attrs, "limit") > 0) {
        fl_json_integer(&json, "limit_bytes", fl_attrs_number(owner->attrs, "limit"));
        fl_json_text(&json, "limit_source", fl_attrs_text(owner->attrs, "limit_source", NULL));
    }
    fl_buffer_byte(out, '}');
}

/* To Stormlog, any `stop` means that the whole session was completed. */
static void write_end(struct fl_stormlog_export *export, struct gauge *gauge)
{
    struct fl_stormlog_event event = gauge->state;
    event.time = gauge->feed.time;
    event.type = "stop";
    for (size_t i = 0; i < export->facts->node_count; i++)
        if (end_of(export->facts->nodes[i].job) == FL_UNKNOWN)
            event.type = "exit";
    for (size_t i = 0; strcmp(event.type, "exit") == 0 && i <= FL_TELEMETRY_USED; i++)
        event.counters[i] = fl_min(event.counters[i], 0);
    struct fl_buffer *metadata = &export->scratch;
    fl_buffer_clear(metadata);
    fl_put_ending(metadata, gauge->owner);
    gauge->finished = true;
    export->emit(export, &event, metadata->failed ? "{}" : metadata->data);
}

static void write_reading(struct fl_stormlog_export *export, struct fl_feed *feed)
{
    struct gauge *gauge = (struct gauge *)feed;
    if (feed->order == FL_ORDER_STOP) {
        write_end(export, gauge);
        return;
    }
    for (struct series *at = gauge->series; at < gauge->series + gauge->series_count; at++) {
        if (at->next.time != feed->time)
            continue;
        for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
            gauge->known[i] = fl_or(at->next.counters[i], gauge->known[i]);
        load(export, at);
    }
    fl_derive_counters(gauge->known, gauge->total, gauge->state.counters);
    gauge->state.time = feed->time;
    gauge->state.type = "start";
    if (!gauge->read && gauge->leads)
        export->emit(export, &gauge->state, "{}");
    gauge->read = true;
    /* Stormlog takes all the samples of a rank for one series. */
    gauge->state.type = gauge->leads ? "sample" : "other_sample";
    export->emit(export, &gauge->state, "{}");
}

const struct fl_feed_kind fl_gauge_feed = { sizeof(struct gauge), advance, write_reading, NULL,
                                            NULL };

void fl_queue_readings(struct fl_stormlog_export *export, const struct fl_rows *rows)
{
    const int64_t *columns[FL_TELEMETRY_COUNTERS] = { 0 };
    for (const struct source *source = sources; source < sources + FL_COUNT(sources); source++)
        for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++)
            if (source->columns[i] && strcmp(source->layout, rows->layout->name) == 0)
                columns[i] = fl_rows_column(rows, source->columns[i]);
    for (size_t at = 0; at < rows->count; at++) {
        struct reading reading = { .time = rows->times[at] };
        bool any = false;
        for (size_t i = 0; i < FL_TELEMETRY_COUNTERS; i++) {
            reading.counters[i] = columns[i] && columns[i][at] >= 0 ? columns[i][at] : FL_UNKNOWN;
            any |= reading.counters[i] != FL_UNKNOWN;
        }
        if (any)
            fl_spool_put(&export->spool, export->tracks[rows->track->index].queue, &reading,
                         sizeof reading);
        export->expected += any;
    }
}
