/* Goes through the events of one process in order of time, and gives the import what they mean. */
#ifndef FL_STORMLOG_REPLAY_H
#define FL_STORMLOG_REPLAY_H
#include "formats/stormlog/log.h"

/* The process's memory on one device, or on the host. */
struct fl_gauge {
    int64_t device;
    uint32_t card, allocator, use; /* tracks, or 0 */
    int64_t shown[FL_TELEMETRY_COUNTERS], peak;
    const struct fl_entry *last; /* the latest reading, or NULL */
    int64_t oom_time;
};

struct fl_open_phase {
    uint32_t thread, scope;
    int64_t begin, device, at_begin, peak;
    const char *id;
    struct fl_json_parser parser; /* holds the id and the attributes */
    const struct fl_json_value *fields;
};

/* Of one process. The numbers may be FL_UNKNOWN. */
struct fl_replay_outcome {
    uint32_t job, root; /* tracks; the second is 0 unless floodline started or attached to it */
    int64_t end, exit_code, signal;
};

struct fl_replay {
    struct fl_stormlog_log *log;
    struct fl_import *import;
    uint32_t job, process;
    int64_t pid, began, killed;
    struct fl_replay_outcome outcome;
    int64_t last_victim; /* a bundle and a sink may both tell of it */
    struct fl_gauge *gauges;
    size_t gauge_count, gauge_capacity;

    struct fl_open_phase *open; /* of every thread, oldest first; those past the count are spare */
    size_t open_count, open_capacity, open_made;
    struct fl_dictionary thread_ids;
    uint32_t *threads;
    size_t thread_capacity;

    int health;
    bool health_doubted;
    int64_t health_since, time_in_health[3], recoveries;

    struct fl_json_parser parser;
    struct fl_buffer scratch;
    size_t unpaired_phases, beyond_devices; /* of all processes */
};

/* The event's own member of that name, or else the usual one. It lasts until the next call. */
const struct fl_json_value *fl_replay_metadata(struct fl_replay *replay,
                                               const struct fl_entry *entry, const char *key);

/* Writes the series that the event changes. NULL when out of memory. */
struct fl_gauge *fl_replay_counters(struct fl_replay *replay, const struct fl_entry *entry);
/* Writes every series as it stands, so that it reaches to `time`. */
void fl_replay_show(struct fl_replay *replay, struct fl_gauge *gauge, int64_t time);

void fl_replay_phase(struct fl_replay *replay, const struct fl_entry *entry);
void fl_replay_raise_peaks(struct fl_replay *replay, int64_t device, int64_t bytes);
/* The name of the latest phase that is open, or NULL. */
const char *fl_replay_innermost(const struct fl_replay *replay);
void fl_replay_leave_phases_open(struct fl_replay *replay);

/* The bundle of the OOM that this event is the last of, or NULL. */
const struct fl_bundle_facts *fl_replay_oom_bundle(const struct fl_replay *replay,
                                                   const struct fl_entry *entry);
/* Alerts, health, clean-ups and OOMs. */
void fl_replay_marks(struct fl_replay *replay, const struct fl_entry *entry,
                     struct fl_gauge *gauge);

/* Statuses and the kernel's kills. True if the event's counters are no reading. */
bool fl_replay_ending(struct fl_replay *replay, const struct fl_entry *entry);
void fl_replay_end_jobs(struct fl_import *import, struct fl_replay_outcome *outcomes, size_t count);

/* FL_UNKNOWN for more than any machine has, so that sums stay in range. */
static inline int64_t fl_sane_bytes(int64_t bytes)
{
    return bytes >= 0 && bytes <= INT64_C(1) << 48 ? bytes : FL_UNKNOWN;
}
#endif
