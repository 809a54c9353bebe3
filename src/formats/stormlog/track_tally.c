#include "formats/stormlog/track_tally.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

void fl_track_tally_begin(struct fl_track_tally *tally)
{
    *tally = (struct fl_track_tally){
        .figures = { .backend = "cpu",
                     .peak = FL_UNKNOWN,
                     .peak_used = FL_UNKNOWN,
                     .health = "healthy",
                     .next_retry = FL_UNKNOWN },
    };
}

void fl_track_tally_free(struct fl_track_tally *tally)
{
    for (size_t i = 0; i < FL_COUNT(tally->rows); i++)
        fl_buffer_free(&tally->rows[i]);
    free(tally->ranks);
    fl_json_parser_free(&tally->parser);
}

static bool is(const struct fl_stormlog_event *event, const char *type)
{
    return strcmp(event->type, type) == 0;
}

bool fl_is_alert_event(const struct fl_stormlog_event *event)
{
    return is(event, "warning") || is(event, "critical") || is(event, "error");
}

static struct fl_tallied_rank *rank_of(struct fl_track_tally *tally, size_t rank)
{
    if (!FL_RESERVE(tally->ranks, tally->rank_capacity, rank + 1))
        return NULL;
    while (tally->rank_count <= rank)
        tally->ranks[tally->rank_count++] = (struct fl_tallied_rank){ 0 };
    return &tally->ranks[rank];
}

/* A job may take a GPU that the driver did not list. Its memory on the host then counts no more. */
static void follow_backend(struct fl_tracking_figures *figures, const char *collector)
{
    if (strstr(collector, "cpu"))
        return;
    if (strcmp(figures->backend, "cpu") == 0)
        figures->peak = figures->peak_used = FL_UNKNOWN;
    figures->backend = strstr(collector, "rocm") ? "rocm" : "cuda";
}

static void take_health(struct fl_tracking_figures *figures, const struct fl_json_value *metadata)
{
    const char *health = fl_json_as_text(fl_json_member(metadata, "collector_health_status"));
    const char *error = fl_json_as_text(fl_json_member(metadata, "collector_last_error"));
    double retry = fl_json_as_real(fl_json_member(metadata, "collector_next_retry_epoch_s"));
    if (!health)
        return;
    snprintf(figures->health, sizeof figures->health, "%s", health);
    snprintf(figures->last_error, sizeof figures->last_error, "%s", error ? error : "");
    figures->next_retry = isfinite(retry) ? (int64_t)(retry * FL_SECOND) : FL_UNKNOWN;
}

static void keep_row(struct fl_track_tally *tally, const struct fl_stormlog_event *event)
{
    struct fl_buffer *row = &tally->rows[tally->row_count++ % FL_TALLIED_ALERTS];
    struct fl_json json = { .out = row, .compact = true };
    fl_buffer_clear(row);
    fl_json_open(&json, NULL, '{');
    fl_json_seconds(&json, "timestamp_s", event->time);
    fl_json_seconds(&json, "elapsed_seconds", event->time - tally->start);
    fl_json_text(&json, "event_type", event->type);
    fl_json_text(&json, "context", event->context);
    fl_json_integer(&json, "allocated_bytes", event->counters[FL_TELEMETRY_ALLOCATED]);
    fl_json_integer(&json, "reserved_bytes", event->counters[FL_TELEMETRY_RESERVED]);
    fl_json_integer(&json, "change_bytes", event->counters[FL_TELEMETRY_CHANGE]);
    fl_json_text(&json, "job_id", event->origin.job);
    fl_json_integer(&json, "rank", event->origin.numbers.rank);
    fl_json_close(&json, '}');
}

static void take_sizes(struct fl_tracking_figures *figures, struct fl_tallied_rank *rank,
                       const struct fl_stormlog_event *event)
{
    const int64_t *counters = event->counters;
    if (rank->device != event->origin.numbers.device)
        *rank = (struct fl_tallied_rank){ .device = event->origin.numbers.device };
    rank->peak = fl_max(rank->peak, counters[FL_TELEMETRY_ALLOCATED]);
    rank->peak_reserved = fl_max(rank->peak_reserved, counters[FL_TELEMETRY_RESERVED]);
    figures->peak = fl_max(figures->peak, rank->peak);
    figures->peak_used = fl_max(figures->peak_used, counters[FL_TELEMETRY_USED]);
    if (!is(event, "sample"))
        return;
    figures->samples++;
    rank->latest = counters[FL_TELEMETRY_ALLOCATED];
    rank->reserved = counters[FL_TELEMETRY_RESERVED];
    rank->total = counters[FL_TELEMETRY_TOTAL];
    if (!rank->time)
        rank->first = rank->latest;
    rank->time = event->time;
}

const struct fl_tallied_rank *fl_track_tally_event(struct fl_track_tally *tally,
                                                   const struct fl_stormlog_event *event,
                                                   const char *metadata)
{
    struct fl_tracking_figures *figures = &tally->figures;
    if (!figures->events++) {
        tally->start = event->time;
        tally->interval = event->origin.numbers.interval_ms * FL_MILLISECOND;
    }
    follow_backend(figures, event->origin.collector);
    figures->cleanups += is(event, "cleanup");
    tally->alerts += fl_is_alert_event(event);
    if (fl_is_alert_event(event) || is(event, "peak"))
        keep_row(tally, event);
    if (is(event, "allocation") || is(event, "deallocation")) {
        int64_t change = event->counters[FL_TELEMETRY_CHANGE];
        tally->changes[change < 0]++;
        tally->changed_bytes[change < 0] += llabs(change);
    }
    struct fl_tallied_rank *rank = rank_of(tally, (size_t)event->origin.numbers.rank);
    if (!rank || fl_starts_with(event->type, "phase_"))
        return rank;
    const struct fl_json_value *more = fl_json_parse(&tally->parser, metadata, strlen(metadata));
    take_health(figures, more);
    bool counts =
        event->origin.numbers.device != FL_STORMLOG_CPU || strcmp(figures->backend, "cpu") == 0;
    if (counts && (is(event, "sample") || is(event, "peak")))
        take_sizes(figures, rank, event);
    if (is(event, "sample"))
        rank->host_memory = fl_json_as_integer(fl_json_member(more, FL_STORMLOG_HOST_MEMORY));
    return rank;
}

struct fl_tracking_figures fl_track_tally_figures(const struct fl_track_tally *tally)
{
    struct fl_tracking_figures figures = tally->figures;
    figures.allocated = figures.reserved = figures.total = figures.change = FL_UNKNOWN;
    int64_t newest = 0;
    for (size_t i = 0; i < tally->rank_count; i++)
        newest = fl_max(newest, tally->ranks[i].time);
    for (size_t i = 0; i < tally->rank_count; i++) {
        const struct fl_tallied_rank *rank = &tally->ranks[i];
        bool has_ended = rank->time < newest - 2 * tally->interval;
        if (!rank->time || has_ended || rank->latest <= figures.allocated)
            continue;
        figures.allocated = rank->latest;
        figures.reserved = rank->reserved;
        figures.total = rank->total;
        figures.change = rank->latest - rank->first;
    }
    return figures;
}

void fl_track_tally_summary(const struct fl_track_tally *tally, struct fl_json *json)
{
    struct fl_tracking_figures figures = fl_track_tally_figures(tally);
    fl_json_text(json, "backend", figures.backend);
    fl_json_integer(json, "peak_memory_bytes", figures.peak);
    fl_json_integer(json, "total_events", figures.events);
    fl_json_integer(json, "history_retained_events", figures.events);
    fl_json_integer(json, "alert_count", tally->alerts);
    fl_json_integer(json, "current_memory_allocated_bytes", figures.allocated);
    fl_json_integer(json, "current_memory_reserved_bytes", figures.reserved);
    fl_json_integer(json, "total_allocations", tally->changes[0]);
    fl_json_integer(json, "total_deallocations", tally->changes[1]);
    fl_json_integer(json, "total_allocation_bytes", tally->changed_bytes[0]);
    fl_json_integer(json, "total_deallocation_bytes", tally->changed_bytes[1]);
    fl_json_text(json, "collector_health_status", figures.health);
    fl_json_text(json, "collector_last_error", *figures.last_error ? figures.last_error : NULL);
}

void fl_track_tally_alerts(const struct fl_track_tally *tally, struct fl_buffer *out)
{
    size_t first = tally->row_count > FL_TALLIED_ALERTS ? tally->row_count - FL_TALLIED_ALERTS : 0;
    fl_buffer_byte(out, '[');
    for (size_t i = first; i < tally->row_count; i++) {
        const struct fl_buffer *row = &tally->rows[i % FL_TALLIED_ALERTS];
        fl_buffer_printf(out, "%s%s", i > first ? "," : "", fl_buffer_text(row));
        out->failed |= row->failed;
    }
    fl_buffer_byte(out, ']');
}
