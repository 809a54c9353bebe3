/* An event's counters as floodline's own series: a process's memory, or a GPU's and its
 * allocator's. */
#include "base/array.h"
#include "formats/stormlog/replay.h"
#include "recording/schema.h"

enum {
    MOST_DEVICES = 256 /* of one process */
};

static void fill_unknown(int64_t *row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row[i] = FL_UNKNOWN;
}

static const struct fl_tracker *tracker_of(const struct fl_replay *replay,
                                           const struct fl_entry *entry)
{
    return &replay->log->trackers[entry->tracker];
}

static const struct fl_bundle_facts *bundles_of(const struct fl_replay *replay,
                                                const struct fl_entry *entry)
{
    return replay->log->sessions[tracker_of(replay, entry)->session].bundles;
}

static const char *word_in(const char *collector, const char *const *words, const char *fallback)
{
    for (; *words; words++)
        if (strstr(collector, *words))
            return *words;
    return fallback;
}

/* A device's number is as the process counts, so each process's view is a device of its own. */
static void add_tracks(struct fl_replay *replay, struct fl_gauge *gauge,
                       const struct fl_entry *entry)
{
    static const char *const frameworks[] = { "tensorflow", "jax", "mlx", NULL };
    static const char *const platforms[] = { "cuda", "rocm", "mps", NULL };
    const struct fl_tracker *tracker = tracker_of(replay, entry);
    const char *collector = tracker->origin.collector, *name = NULL;
    const char *platform = word_in(collector, platforms, NULL);
    for (const struct fl_bundle_facts *bundle = bundles_of(replay, entry); bundle && !name;
         bundle = bundle->next)
        name = bundle->device_name;
    gauge->card =
        fl_import_track(replay->import, "device", fl_import_parent(replay->import, replay->job),
                        FL_ATTRS(FL_NUMBER("index", gauge->device), FL_TEXT("name", name)));
    struct fl_attr card = FL_NUMBER("device", gauge->card);
    gauge->allocator = fl_import_track(
        replay->import, "allocator", replay->process,
        FL_ATTRS(card, FL_NUMBER("ordinal", gauge->device), FL_TEXT("platform", platform),
                 FL_TEXT("framework", word_in(collector, frameworks, platform ? "torch" : NULL))));
    if (tracker->asks_driver)
        gauge->use = fl_import_track(replay->import, "device_use", replay->process, FL_ATTRS(card));
}

/* `track` names a GPU before the job has taken one. */
static bool is_idle(const struct fl_tracker *tracker)
{
    return tracker->has_host_memory && !tracker->held_any;
}

static struct fl_gauge *gauge_of(struct fl_replay *replay, const struct fl_entry *entry)
{
    const struct fl_tracker *tracker = tracker_of(replay, entry);
    int64_t device = is_idle(tracker) ? FL_STORMLOG_CPU
                                      : fl_max(tracker->origin.numbers.device, FL_STORMLOG_CPU);
    for (size_t i = 0; i < replay->gauge_count; i++)
        if (replay->gauges[i].device == device)
            return &replay->gauges[i];
    if (replay->gauge_count == MOST_DEVICES) {
        replay->beyond_devices++;
        return NULL;
    }
    if (!FL_RESERVE(replay->gauges, replay->gauge_capacity, replay->gauge_count + 1)) {
        replay->log->failed = true;
        return NULL;
    }
    struct fl_gauge *gauge = &replay->gauges[replay->gauge_count++];
    *gauge = (struct fl_gauge){ .device = device, .peak = FL_UNKNOWN, .oom_time = FL_UNKNOWN };
    fill_unknown(gauge->shown, FL_TELEMETRY_COUNTERS);
    if (device != FL_STORMLOG_CPU)
        add_tracks(replay, gauge, entry);
    return gauge;
}

static void show_process(struct fl_replay *replay, int64_t rss, int64_t time)
{
    int64_t row[FL_PROCESS_COLUMNS];
    fill_unknown(row, FL_PROCESS_COLUMNS);
    row[FL_PROCESS_RSS] = rss;
    if (rss != FL_UNKNOWN)
        fl_import_row(replay->import, replay->process, &fl_process_layout, time, row);
}

static void show_allocator(struct fl_replay *replay, const struct fl_gauge *gauge, int64_t time)
{
    int64_t row[FL_ALLOCATOR_COLUMNS];
    fill_unknown(row, FL_ALLOCATOR_COLUMNS);
    row[FL_ALLOCATOR_ALLOCATED] = row[FL_ALLOCATOR_HIGH] = gauge->shown[FL_TELEMETRY_ALLOCATED];
    row[FL_ALLOCATOR_RESERVED] = gauge->shown[FL_TELEMETRY_RESERVED];
    row[FL_ALLOCATOR_ACTIVE] = gauge->shown[FL_TELEMETRY_ACTIVE];
    row[FL_ALLOCATOR_INACTIVE] = gauge->shown[FL_TELEMETRY_INACTIVE];
    row[FL_ALLOCATOR_PEAK] = gauge->peak;
    /* A diagnosis ends with one look at the allocator's totals. */
    const struct fl_stormlog_session *session =
        &replay->log->sessions[tracker_of(replay, gauge->last)->session];
    if (session->bundles && time == session->last) {
        row[FL_ALLOCATOR_PEAK] = fl_max(gauge->peak, fl_sane_bytes(session->bundles->peak));
        row[FL_ALLOCATOR_RETRIES] = fl_sane_bytes(session->bundles->retries);
        row[FL_ALLOCATOR_OOMS] = fl_sane_bytes(session->bundles->ooms);
    }
    if (row[FL_ALLOCATOR_ALLOCATED] != FL_UNKNOWN || row[FL_ALLOCATOR_RESERVED] != FL_UNKNOWN)
        fl_import_row(replay->import, gauge->allocator, &fl_allocator_layout, time, row);
}

static void show_device(struct fl_replay *replay, const struct fl_gauge *gauge, int64_t time)
{
    int64_t row[FL_DEVICE_COLUMNS];
    fill_unknown(row, FL_DEVICE_COLUMNS);
    row[FL_DEVICE_USED] = row[FL_DEVICE_JOB] = gauge->shown[FL_TELEMETRY_USED];
    row[FL_DEVICE_FREE] = gauge->shown[FL_TELEMETRY_FREE];
    if (row[FL_DEVICE_USED] == FL_UNKNOWN)
        return;
    fl_import_row(replay->import, gauge->card, &fl_device_layout, time, row);
    if (gauge->use)
        fl_import_row(replay->import, gauge->use, &fl_device_use_layout, time,
                      &row[FL_DEVICE_USED]);
}

void fl_replay_show(struct fl_replay *replay, struct fl_gauge *gauge, int64_t time)
{
    if (gauge->device == FL_STORMLOG_CPU) {
        show_process(replay, gauge->shown[FL_TELEMETRY_ALLOCATED], time);
    } else if (gauge->last) {
        show_allocator(replay, gauge, time);
        show_device(replay, gauge, time);
    }
}

/* Trackers write zeros where they have not looked: at their start, or with no device to ask. */
static bool is_reading(struct fl_replay *replay, const struct fl_entry *entry)
{
    if (entry->counters[FL_TELEMETRY_ALLOCATED] > 0 || entry->counters[FL_TELEMETRY_USED] > 0 ||
        entry->counters[FL_TELEMETRY_RESERVED] > 0)
        return true;
    const struct fl_json_value *able = fl_replay_metadata(replay, entry, "device_memory_available");
    return (entry->kind == FL_KIND_SAMPLE || entry->kind == FL_KIND_OTHER) &&
           !(able && able->type == FL_JSON_FLAG && !able->integer);
}

/* `monitor` also has the process's memory, and the allocator's own peak. */
static void take_snapshot(struct fl_replay *replay, struct fl_gauge *gauge,
                          const struct fl_entry *entry)
{
    int64_t rss = fl_json_as_integer(fl_replay_metadata(replay, entry, "cpu_memory"));
    int64_t peak = fl_json_as_integer(fl_replay_metadata(replay, entry, "max_memory_allocated"));
    gauge->peak = fl_max(gauge->peak, fl_sane_bytes(peak));
    if (rss > 0)
        show_process(replay, fl_sane_bytes(rss), entry->time);
}

static void take_host_memory(struct fl_replay *replay, const struct fl_entry *entry)
{
    const struct fl_json_value *bytes = fl_replay_metadata(replay, entry, FL_STORMLOG_HOST_MEMORY);
    show_process(replay, fl_sane_bytes(fl_json_as_integer(bytes)), entry->time);
}

struct fl_gauge *fl_replay_counters(struct fl_replay *replay, const struct fl_entry *entry)
{
    struct fl_gauge *gauge = gauge_of(replay, entry);
    const struct fl_tracker *tracker = tracker_of(replay, entry);
    if (tracker->has_host_memory && (entry->kind == FL_KIND_SAMPLE || entry->kind == FL_KIND_OTHER))
        take_host_memory(replay, entry);
    if (!gauge || is_idle(tracker) || !is_reading(replay, entry))
        return gauge;
    unsigned changed = 0;
    for (unsigned i = 0; i < FL_TELEMETRY_COUNTERS; i++) {
        int64_t value = fl_sane_bytes(entry->counters[i]);
        changed |= (unsigned)(value != gauge->shown[i]) << i;
        gauge->shown[i] = value;
    }
    int64_t allocated = gauge->shown[FL_TELEMETRY_ALLOCATED], peak = gauge->peak;
    gauge->last = entry;
    gauge->peak = fl_max(peak, allocated);
    if (changed & 1U << FL_TELEMETRY_ALLOCATED)
        fl_replay_raise_peaks(replay, gauge->device, allocated);
    if (gauge->device == FL_STORMLOG_CPU) {
        if (changed & 1U << FL_TELEMETRY_ALLOCATED)
            show_process(replay, allocated, entry->time);
        return gauge;
    }
    if (!tracker->origin.numbers.version || tracker->has_snapshots)
        take_snapshot(replay, gauge, entry);
    if (changed & 1U << FL_TELEMETRY_TOTAL && gauge->shown[FL_TELEMETRY_TOTAL] > 0) {
        struct fl_attr total = FL_NUMBER("total", gauge->shown[FL_TELEMETRY_TOTAL]);
        fl_import_annotate(replay->import, gauge->card, FL_ATTRS(total));
        fl_import_annotate(replay->import, gauge->allocator, FL_ATTRS(total));
    }
    if (changed & ((1U << FL_TELEMETRY_CHANGE) - 1) || gauge->peak != peak)
        show_allocator(replay, gauge, entry->time);
    if (changed & (1U << FL_TELEMETRY_USED | 1U << FL_TELEMETRY_FREE))
        show_device(replay, gauge, entry->time);
    return gauge;
}
