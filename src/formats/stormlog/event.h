/* One of Stormlog's telemetry events, as it is read and written. */
#ifndef FL_STORMLOG_EVENT_H
#define FL_STORMLOG_EVENT_H
#include "parsing/value.h"
#include "recording/model.h"

/* "telemetry", on a `tracker` track: a row for each event. An event's counters come first. */
enum {
    FL_TELEMETRY_ALLOCATED,
    FL_TELEMETRY_RESERVED,
    FL_TELEMETRY_ACTIVE,
    FL_TELEMETRY_INACTIVE,
    FL_TELEMETRY_CHANGE,
    FL_TELEMETRY_USED,
    FL_TELEMETRY_FREE,
    FL_TELEMETRY_TOTAL,
    FL_TELEMETRY_COUNTERS,
    FL_TELEMETRY_SAMPLE = FL_TELEMETRY_COUNTERS,
    FL_TELEMETRY_EVENT,
    FL_TELEMETRY_COLUMNS
};
extern const struct fl_layout fl_telemetry_layout;

/* What a bundle says of its OOM, as attributes of the event's mark and as exported metadata. */
#define FL_STORMLOG_OOM_MESSAGE "oom_exception_message"
#define FL_STORMLOG_OOM_CONTEXT "oom_context"
/* A key that we add to a diagnosis: the Unix time of which its summary tells. */
#define FL_STORMLOG_FULLEST_AT "fullest_at_ns"

/* True in the metadata of an `error` that tells of the kernel's OOM killer. It comes at the
 * end, so it also has the Unix time of the kill. */
#define FL_STORMLOG_KILLED "killed_by_kernel"
#define FL_STORMLOG_KILLED_AT "killed_at_ns"
#define FL_STORMLOG_VICTIM "victim_pid"
/* True in the metadata of a `stop` whose status is the job's. */
#define FL_STORMLOG_ROOT "root"
/* True in that of an `other_sample` of what a job holds beside its ranks. */
#define FL_STORMLOG_OUTSIDE_RANKS "outside_ranks"
/* In that of a job's sample on a GPU. */
#define FL_STORMLOG_HOST_MEMORY "host_memory_bytes"

/* Begins the context of an `error` that ended a process. An earlier one may have told of it. */
#define FL_STORMLOG_UNCAUGHT "Uncaught "

/* True in the metadata of a phase's event whose counters were not read at that moment. */
#define FL_STORMLOG_STALE "counters_from_last_sample"

#define FL_STORMLOG_NO_HOST "unknown"
enum {
    FL_STORMLOG_NO_PID = -1,
    FL_STORMLOG_CPU = -1, /* as a device */
};

/* Who took an event. Only `job` may be NULL, and `session` until the event is stored. */
struct fl_stormlog_origin {
    const char *session, *collector, *host, *job;
    struct fl_stormlog_numbers {
        int64_t version; /* 0 for a record without one */
        int64_t interval_ms, pid, rank, local_rank, world_size, device;
    } numbers;
};

struct fl_stormlog_event {
    struct fl_stormlog_origin origin;
    int64_t time;                            /* Unix time */
    const char *type, *context;              /* the second may be NULL */
    int64_t counters[FL_TELEMETRY_COUNTERS]; /* FL_UNKNOWN is null */
};

/* Appends the event as a JSON object on one line. `metadata` is one too. */
void fl_put_stormlog_event(struct fl_buffer *out, const struct fl_stormlog_event *event,
                           const char *metadata);

/* Appends a random UUID. */
void fl_put_uuid4(struct fl_buffer *out);
/* Appends the version 5 UUID of `name` in the namespace of URLs. */
void fl_put_uuid5(struct fl_buffer *out, const char *name);
#endif
