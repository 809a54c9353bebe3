/* What a tracker keeps from one window to the next. */
#ifndef FL_STORMLOG_TRACKER_STATE_H
#define FL_STORMLOG_TRACKER_STATE_H
#include "base/json.h"
#include "formats/stormlog/export.h"
#include "formats/stormlog/tracker.h"
#include "recording/dictionary.h"

/* A track's values. The first are an event's counters. */
enum {
    HELD_HIGH = FL_TELEMETRY_COUNTERS, /* the most that was allocated since the last tick */
    HELD_PROCESSES,
    HELD_ANON,
    HELD_JOB,
    HELD_OTHERS,
    HELD_UNATTRIBUTED,
    HELD_VALUES
};

enum health_state {
    HEALTHY,
    DEGRADED,
    UNHEALTHY
};

extern const char *const fl_health_names[];

struct health {
    enum health_state state;
    int64_t failures, retry;
    char reason[256];
};

struct held {
    int64_t values[HELD_VALUES];
    struct health of_host, of_gpu; /* of its sources for each kind of memory */
};

/* One series of events: the whole job's, GPU's or host's, or a rank's. */
struct subject {
    struct fl_stormlog_event state;
    struct subject *next;
    int64_t card; /* the index of its GPU, or FL_STORMLOG_CPU */
    int64_t last, high, peak;
    int64_t host_memory;
    int64_t outside, last_outside; /* its allocator, on a GPU: as believed, and as last read */
    bool running;
    bool by_allocator; /* its figures on a GPU are PyTorch's, and not only the driver's */
    struct health health;
};

struct fl_tracker {
    struct fl_stormlog_export export;
    struct fl_tracker_settings settings;
    struct fl_buffer host, job, text, own, metadata;
    int64_t wall_origin, latest, next_tick;
    bool started, kills_seen;
    struct subject whole; /* the ranks follow it, and then it has only what is outside them */
    struct subject *head; /* of the job's first process: the whole, unless that is a rank */
    enum {
        AS_WHOLE,
        AWAITING_RANKS,
        BY_RANK
    } division;
    int64_t job_memory, limit;
    struct fl_dictionary track_ids;
    struct held *held; /* by that id, which is the track's index */
    /* These last for a window. */
    struct fl_facts facts;
    struct tracked_track {
        struct fl_feed *changes; /* of its health */
        struct subject *rank;    /* of a process, if the job is divided */
    } * tracks;
};

static inline struct held *held_of(const struct fl_tracker *tracker, const struct fl_track *track)
{
    return &tracker->held[track->index];
}

static inline bool fl_is_outside_ranks(const struct fl_tracker *tracker,
                                       const struct subject *subject)
{
    return subject == &tracker->whole && tracker->division == BY_RANK;
}

/* In tracker_subjects.c. */
void fl_name_collector(struct subject *subject, bool amd);
void fl_begin_subject(struct subject *subject, int64_t card, int64_t ordinal, bool amd);
/* Any of them may be FL_UNKNOWN. */
void fl_set_ranks(struct fl_stormlog_origin *origin, int64_t rank, int64_t local_rank,
                  int64_t world_size);
/* The head, unless that rank has a series of its own. */
struct subject *fl_series_of(struct fl_tracker *tracker, int64_t rank);
/* Gives each of the window's processes its subject and state. */
void fl_find_subjects(struct fl_tracker *tracker);

/* In tracker_memory.c. */
/* False if another is watched alone, such as one of its MIG instances. Accepts NULL. */
bool fl_is_tracked_gpu(const struct fl_gpu *gpu);
/* Brings its counters, `high` and `running` up to date, and returns the health of its sources. */
struct health fl_measure_subject(struct fl_tracker *tracker, struct subject *subject, int64_t time);

/* In tracker_feeds.c. */
void fl_track_rows(void *tracker, const struct fl_rows *rows);
void fl_track_mark(void *tracker, const struct fl_mark *mark);

/* In tracker_events.c. */
/* An event's own metadata, which lasts until the next is begun. */
struct fl_json fl_begin_metadata(struct fl_tracker *tracker);
const char *fl_end_metadata(struct fl_tracker *tracker);
void fl_emit_tracked(struct fl_stormlog_export *export, const struct fl_stormlog_event *event,
                     const char *metadata);
/* Gives each subject's events of one sample; without `sample`, only its peak and health. */
void fl_tick(struct fl_tracker *tracker, int64_t time, bool sample);
#endif
