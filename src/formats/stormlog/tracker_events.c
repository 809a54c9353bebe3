/* The events of each tick, and the metadata that all events have. */
#include <inttypes.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/json.h"
#include "formats/stormlog/tracker_state.h"

#define LARGE_ALLOCATION (100 * FL_MIB)
#define MOST_FRAGMENTATION 0.3

const char *const fl_health_names[] = { "healthy", "degraded", "unhealthy" };

static bool is_on_gpu(const struct subject *subject)
{
    return subject->card != FL_STORMLOG_CPU;
}

static void put_common_keys(struct fl_json *json, const struct fl_tracker *tracker,
                            const struct subject *subject)
{
    const struct health *health = &subject->health;
    const int64_t *counters = subject->state.counters;
    fl_json_text(json, "collector_health_status", fl_health_names[health->state]);
    fl_json_flag(json, "telemetry_partial", health->state != HEALTHY);
    fl_json_open(json, "collector_partial_fields", '[');
    for (size_t i = 0; health->state == DEGRADED && is_on_gpu(subject) && i < FL_TELEMETRY_COUNTERS;
         i++)
        if (counters[i] == FL_UNKNOWN)
            fl_json_text(json, NULL, fl_telemetry_layout.columns[i].name);
    fl_json_close(json, ']');
    fl_json_text(json, "collector_last_error", health->state ? health->reason : NULL);
    fl_json_integer(json, "collector_consecutive_failures", health->failures);
    fl_json_seconds(json, "collector_next_retry_epoch_s",
                    health->state == UNHEALTHY && health->retry >= 0
                        ? fl_saturated_sum(tracker->wall_origin, health->retry)
                        : FL_UNKNOWN);
    if (!is_on_gpu(subject))
        return;
    fl_json_text(json, "backend",
                 strstr(subject->state.origin.collector, "rocm") ? "rocm" : "cuda");
    fl_json_flag(json, "supports_device_total", true);
    fl_json_flag(json, "supports_device_free", true);
    fl_json_text(json, "sampling_source",
                 subject->by_allocator ? "torch.cuda.memory_allocated/reserved" : "driver");
}

/* What was recorded late takes the time of the latest event, so that times never fall. */
static void deliver(struct fl_tracker *tracker, const struct subject *subject,
                    struct fl_stormlog_event event, const char *own)
{
    struct fl_buffer *out = &tracker->metadata;
    struct fl_json json = { .out = out, .compact = true };
    fl_buffer_clear(out);
    fl_json_open(&json, NULL, '{');
    put_common_keys(&json, tracker, subject);
    if (fl_starts_with(event.type, "phase_"))
        fl_json_flag(&json, FL_STORMLOG_STALE, true);
    fl_buffer_puts(out, own[1] == '}' ? "" : ",");
    fl_buffer_append(out, own + 1, (size_t)(strrchr(own, '}') - own));
    tracker->latest = fl_max(tracker->latest, event.time);
    event.time = fl_saturated_sum(tracker->wall_origin, tracker->latest);
    tracker->settings.take(tracker->settings.context, &event, out->failed ? "{}" : out->data);
}

static void start_once(struct fl_tracker *tracker, int64_t time)
{
    if (tracker->started)
        return;
    struct fl_stormlog_event start = tracker->whole.state;
    start.time = time;
    start.type = "start";
    start.context =
        is_on_gpu(&tracker->whole) ? "Memory tracking started" : "CPU memory tracking started";
    tracker->started = true;
    deliver(tracker, &tracker->whole, start, "{}");
}

void fl_emit_tracked(struct fl_stormlog_export *export, const struct fl_stormlog_event *event,
                     const char *metadata)
{
    struct fl_tracker *tracker = (struct fl_tracker *)export;
    start_once(tracker, event->time);
    deliver(tracker, fl_series_of(tracker, event->origin.numbers.rank), *event, metadata);
}

struct fl_json fl_begin_metadata(struct fl_tracker *tracker)
{
    struct fl_json json = { .out = &tracker->own, .compact = true };
    fl_buffer_clear(&tracker->own);
    fl_json_open(&json, NULL, '{');
    return json;
}

const char *fl_end_metadata(struct fl_tracker *tracker)
{
    fl_buffer_byte(&tracker->own, '}');
    return tracker->own.failed ? "{}" : tracker->own.data;
}

static struct fl_json begin_event(struct fl_tracker *tracker)
{
    fl_buffer_clear(&tracker->text);
    return fl_begin_metadata(tracker);
}

static void end_event(struct fl_tracker *tracker, const struct subject *subject, const char *type,
                      int64_t change)
{
    struct fl_stormlog_event event = subject->state;
    event.type = type;
    event.context = fl_buffer_text(&tracker->text);
    event.counters[FL_TELEMETRY_CHANGE] = change;
    deliver(tracker, subject, event, fl_end_metadata(tracker));
}

static void follow_health(struct fl_tracker *tracker, struct subject *subject,
                          const struct health *now)
{
    struct health before = subject->health;
    subject->health = *now;
    if ((before.state == HEALTHY) == (now->state == HEALTHY))
        return;
    struct fl_json json = begin_event(tracker);
    fl_json_text(&json, "collector_transition", now->state ? "degraded" : "recovered");
    fl_json_text(&json, now->state ? "collector_degraded_from" : "collector_recovered_from",
                 fl_health_names[before.state]);
    if (now->state) {
        fl_json_text(&json, "collector_degradation_reason", now->reason);
        fl_buffer_printf(&tracker->text, "Collector %s: %s", fl_health_names[now->state],
                         now->reason);
    } else {
        fl_json_text(&json, "collector_previous_error", before.reason);
        fl_json_integer(&json, "collector_previous_failure_count", before.failures);
        fl_buffer_puts(&tracker->text, "Collector recovered");
    }
    end_event(tracker, subject, now->state ? "collector_degraded" : "collector_recovered", 0);
}

/* It may have come and gone between two samples. */
static void tell_of_peak(struct fl_tracker *tracker, struct subject *subject)
{
    if (subject->high <= subject->peak)
        return;
    struct subject then = *subject;
    int64_t *counters = then.state.counters, used = counters[FL_TELEMETRY_USED];
    counters[FL_TELEMETRY_ALLOCATED] = subject->peak = subject->high;
    counters[FL_TELEMETRY_RESERVED] = fl_max(counters[FL_TELEMETRY_RESERVED], subject->peak);
    counters[FL_TELEMETRY_USED] = fl_max(used, subject->peak);
    if (counters[FL_TELEMETRY_TOTAL] < counters[FL_TELEMETRY_USED])
        counters[FL_TELEMETRY_TOTAL] = counters[FL_TELEMETRY_FREE] = FL_UNKNOWN;
    else
        counters[FL_TELEMETRY_FREE] =
            fl_max(counters[FL_TELEMETRY_FREE] - (counters[FL_TELEMETRY_USED] - used), 0);
    begin_event(tracker);
    fl_buffer_printf(&tracker->text, "New peak memory: %s", fl_stormlog_size(subject->peak).text);
    end_event(tracker, &then, "peak", subject->peak - fl_or(subject->last, subject->peak));
}

static void check_thresholds(struct fl_tracker *tracker, const struct subject *subject,
                             int64_t bytes, int64_t limit, int64_t change)
{
    const struct fl_tracker_settings *settings = &tracker->settings;
    double percent = limit > 0 && bytes > 0 ? fl_percent(bytes, limit) : 0;
    bool critical = settings->critical > 0 && percent >= settings->critical;
    if (!critical && !(settings->warning > 0 && percent >= settings->warning))
        return;
    struct fl_json json = begin_event(tracker);
    fl_json_real(&json, "usage_percent", percent);
    if (!is_on_gpu(subject))
        fl_json_integer(&json, "limit_bytes", limit);
    fl_buffer_printf(&tracker->text, "%s: Memory usage at %.1f%%",
                     critical ? "CRITICAL" : "WARNING", percent);
    end_event(tracker, subject, critical ? "critical" : "warning", change);
}

static void check_gpu(struct fl_tracker *tracker, const struct subject *subject, int64_t change)
{
    const int64_t *counters = subject->state.counters;
    int64_t allocated = counters[FL_TELEMETRY_ALLOCATED],
            reserved = counters[FL_TELEMETRY_RESERVED];
    check_thresholds(tracker, subject, allocated, counters[FL_TELEMETRY_TOTAL], change);
    if (change > LARGE_ALLOCATION) {
        struct fl_json json = begin_event(tracker);
        fl_json_flag(&json, "large_allocation", true);
        fl_buffer_printf(&tracker->text, "Large allocation detected: %s",
                         fl_stormlog_size(change).text);
        end_event(tracker, subject, "warning", change);
    }
    double unused = reserved ? (double)(reserved - allocated) / (double)reserved : 0;
    if (unused > MOST_FRAGMENTATION) {
        struct fl_json json = begin_event(tracker);
        fl_json_real(&json, "fragmentation", unused);
        fl_buffer_printf(&tracker->text, "High fragmentation: %.1f%%", 100 * unused);
        end_event(tracker, subject, "warning", change);
    }
}

static void give_sample(struct fl_tracker *tracker, const struct subject *subject)
{
    bool whole = subject == &tracker->whole;
    struct fl_json json = begin_event(tracker);
    if (is_on_gpu(subject) && tracker->settings.tracked == FL_TRACKED_JOB)
        fl_json_integer(&json, FL_STORMLOG_HOST_MEMORY, subject->host_memory);
    if (!whole)
        fl_json_integer(&json, "job_memory_bytes", tracker->job_memory);
    if (fl_is_outside_ranks(tracker, subject))
        fl_json_flag(&json, FL_STORMLOG_OUTSIDE_RANKS, true);
    fl_buffer_puts(&tracker->text, is_on_gpu(subject) ? "Collected telemetry sample."
                                                      : "Collected CPU telemetry sample.");
    end_event(tracker, subject, whole && tracker->division != AS_WHOLE ? "other_sample" : "sample",
              0);
}

/* The host's limit is one for all ranks, so only the `first` is checked against it. */
static void take_sample(struct fl_tracker *tracker, struct subject *subject, bool first)
{
    int64_t allocated = subject->state.counters[FL_TELEMETRY_ALLOCATED];
    int64_t change = allocated - fl_or(subject->last, allocated);
    subject->last = allocated;
    if (change) {
        begin_event(tracker);
        fl_buffer_printf(&tracker->text, "Memory %s: %s", change > 0 ? "allocated" : "freed",
                         fl_stormlog_size(change > 0 ? change : -change).text);
        end_event(tracker, subject, change > 0 ? "allocation" : "deallocation", change);
    }
    if (is_on_gpu(subject))
        check_gpu(tracker, subject, change);
    else if (first)
        check_thresholds(tracker, subject, tracker->job_memory, tracker->limit, change);
    give_sample(tracker, subject);
}

void fl_tick(struct fl_tracker *tracker, int64_t time, bool sample)
{
    bool first = true;
    const struct fl_run_info *run = tracker->facts.run;
    for (struct subject *subject = &tracker->whole; subject; subject = subject->next) {
        struct health health = fl_measure_subject(tracker, subject, time);
        subject->state.time = time;
        start_once(tracker, time);
        if (fl_is_outside_ranks(tracker, subject)) {
            if (sample && subject->running && subject == tracker->head)
                give_sample(tracker, subject);
            continue;
        }
        follow_health(tracker, subject, &health);
        tell_of_peak(tracker, subject);
        if (sample && subject->running && health.state != UNHEALTHY) {
            take_sample(tracker, subject, first);
            first = false;
        }
    }
    for (size_t i = 0; i < run->track_count; i++)
        held_of(tracker, run->tracks[i])->values[HELD_HIGH] = FL_UNKNOWN;
}
