/* All that Stormlog's files say, kept until a run has been chosen. */
#ifndef FL_STORMLOG_LOG_H
#define FL_STORMLOG_LOG_H
#include "formats/stormlog/event.h"
#include "formats/stormlog/metadata.h"
#include "inputs/importer.h"
#include "recording/dictionary.h"

enum fl_event_kind {
    FL_KIND_SAMPLE,
    FL_KIND_START,
    FL_KIND_STOP,
    FL_KIND_ENTER,
    FL_KIND_EXIT,
    FL_KIND_WARNING,
    FL_KIND_CRITICAL,
    FL_KIND_ERROR,
    FL_KIND_CLEANUP,
    FL_KIND_DEGRADED,
    FL_KIND_RECOVERED,
    FL_KIND_OTHER,
};

/* In the order in which Stormlog prefers them. */
enum fl_session_status {
    FL_SESSION_COMPLETED,
    FL_SESSION_INTERRUPTED,
    FL_SESSION_INCOMPLETE,
    FL_SESSION_RUNNING,
    FL_SESSION_STATUSES
};
extern const char *const fl_session_statuses[FL_SESSION_STATUSES];

/* An event, made small. */
struct fl_entry {
    int64_t time, counters[FL_TELEMETRY_COUNTERS];
    size_t texts; /* where the log has its type, context and metadata; 0 for a usual sample */
    uint32_t tracker, file;
    uint8_t kind, difference;
    bool has_context;
};

/* The events of one origin. */
struct fl_tracker {
    struct fl_stormlog_origin origin;
    uint32_t session, next; /* the session's next tracker, or FL_NO_ID */
    bool sampled;           /* its first sample has said what is usual */
    const char *usual_context, *usual_text;
    const struct fl_json_value *usual;
    struct fl_json_parser parser;
    bool has_snapshots;             /* its metadata has more of `monitor`'s readings */
    bool outside_ranks;             /* it is a launcher's, whatever rank it gives */
    bool has_host_memory, held_any; /* beside a GPU's; and some of that GPU's */
    bool asks_driver;               /* it saw more in use than the allocator holds */
    size_t entry_count;
    uint32_t track, process;
};

/* What a bundle adds to its session's events. Numbers may be FL_UNKNOWN, and texts NULL. */
struct fl_bundle_facts {
    const char *command, *device_name, *oom_message, *oom_context;
    int64_t oom_time; /* of its last event, if it is an OOM's */
    int64_t cpus, peak, retries, ooms;
    const struct fl_bundle_facts *next;
};

struct fl_stormlog_session {
    const char *id;
    enum fl_session_status status;
    int64_t started, ended; /* as a manifest says, or FL_UNKNOWN */
    int64_t first, last;    /* of its events */
    bool has_start, has_stop;
    bool tracked;      /* its source would have said that it stopped */
    uint32_t trackers; /* the first, or FL_NO_ID */
    bool cut, chosen;
    size_t repeated; /* events that another file has too */
    const struct fl_bundle_facts *bundles;
};

/* The entries that one file gave. */
struct fl_file_events {
    size_t first, end;
    int64_t resolution; /* of their times */
    bool dropped;
};

/* Start with `{ .import }`. */
struct fl_stormlog_log {
    struct fl_import *import;
    const char *path; /* of the file that is being read */
    uint32_t file;
    bool tracked; /* it is a sink's or an OOM's */
    struct fl_entry *entries;
    size_t entry_count, entry_capacity;
    struct fl_file_events *files;
    size_t file_count, file_capacity;
    struct fl_tracker *trackers;
    size_t tracker_capacity;
    uint32_t recent[64]; /* by rank: the tracker that is likely to come again */
    struct fl_stormlog_session *sessions;
    size_t session_capacity;
    struct fl_dictionary tracker_keys, session_ids; /* their counts are those of the arrays */
    struct fl_buffer texts, scratch;
    void **owned;
    size_t owned_count, owned_capacity;
    bool retimed; /* some times were changed, or seem rounded */
    bool failed;
};
void fl_stormlog_log_free(struct fl_stormlog_log *log);

/* Copies that last as long as the log. NULL for NULL, or when out of memory. */
void *fl_stormlog_keep(struct fl_stormlog_log *log, const void *bytes, size_t len);
const char *fl_stormlog_keep_text(struct fl_stormlog_log *log, const char *text);

/* Made on first use, and valid until the next is. NULL if there is no room. */
struct fl_stormlog_session *fl_stormlog_session(struct fl_stormlog_log *log, const char *id);
void fl_stormlog_store(struct fl_stormlog_log *log, const struct fl_stormlog_event *event,
                       const struct fl_json_value *metadata, int64_t line);

struct fl_entry_texts {
    const char *type, *context, *metadata; /* the last two may be NULL */
};
struct fl_entry_texts fl_entry_texts(const struct fl_stormlog_log *log,
                                     const struct fl_entry *entry);

/* Groups the sessions into runs, and marks those of one as chosen. */
int fl_stormlog_choose(struct fl_stormlog_log *log, struct fl_error *error);
/* Gives the chosen sessions to the import. */
void fl_stormlog_emit(struct fl_stormlog_log *log);
#endif
