/* The events that one of Stormlog's trackers would give, made from the windows of a growing run.
 * docs/sink.md says what they hold. */
#ifndef FL_STORMLOG_TRACKER_H
#define FL_STORMLOG_TRACKER_H
#include "formats/stormlog/event.h"
#include "recording/reader.h"

enum fl_tracked {
    FL_TRACKED_JOB, /* on its GPU if the host has any, and rank by rank if it has several */
    FL_TRACKED_GPU,
    FL_TRACKED_HOST,
};

struct fl_tracker_settings {
    enum fl_tracked tracked;
    int64_t pid, interval;
    /* The GPU's `index`, or FL_STORMLOG_CPU for the host's memory; or FL_UNKNOWN. */
    int64_t device;
    int64_t ordinal;                      /* the same GPU as the user counts */
    int64_t rank, local_rank, world_size; /* each may be FL_UNKNOWN */
    const char *job_id;                   /* copied; may be NULL */
    double warning, critical;             /* thresholds in percent; 0 for none */
    bool undivided;                       /* one series, however many ranks there are */
    /* Gets each event, in order and at its Unix time. `metadata` is a JSON object. */
    void (*take)(void *context, const struct fl_stormlog_event *event, const char *metadata);
    void *context;
};

struct fl_tracker;

/* Without a `device` it asks the driver for a job's first GPU. NULL when out of memory. */
struct fl_tracker *fl_tracker_new(const struct fl_tracker_settings *settings);
void fl_tracker_free(struct fl_tracker *tracker);

/* That of the job as a whole. It lasts as long as the tracker. */
const struct fl_stormlog_origin *fl_tracker_origin(const struct fl_tracker *tracker);

/* Gives the events of (after, until]; the first window's begin with `start`. A whole run is the
 * window (-1, FL_NEVER]. 0 or -errno, after which later windows may still work. */
int fl_tracker_advance(struct fl_tracker *tracker, struct fl_reader *reader, int64_t after,
                       int64_t until);
/* After the last window: gives an `error` for each OOM kill, and `stop`. `reader` has the whole
 * run, or is NULL. */
void fl_tracker_finish(struct fl_tracker *tracker, struct fl_reader *reader);
#endif
