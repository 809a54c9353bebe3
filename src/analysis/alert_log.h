/* The warnings that were given while the job ran, and the silences that may have been stalls. */
#ifndef FL_ALERT_LOG_H
#define FL_ALERT_LOG_H
#include "recording/model.h"
#include "recording/stall.h"

enum {
    FL_KEPT_ALERTS = 64,
    FL_KEPT_SILENCES = 32
};

/* Any number may be FL_UNKNOWN. */
struct fl_alert {
    const struct fl_track *job;
    char *kind, *text;
    int64_t time, pid, bytes, limit, bytes_per_s, time_left, since;
};

struct fl_silence_facts {
    const struct fl_track *job;
    enum fl_stall_grade grade; /* the highest that it had */
    int64_t since, dump;
    int64_t until, step; /* either may be FL_UNKNOWN */
    int64_t still;       /* since when no rank has run outside one call to MPI; or FL_UNKNOWN */
};

/* Start with `{ 0 }`. */
struct fl_alert_log {
    struct fl_alert items[FL_KEPT_ALERTS]; /* when it is full, the first and the latest */
    size_t count;
    struct fl_silence_facts *silences; /* by stream, and of each the latest, oldest first */
    size_t silence_count, silence_capacity;
};

/* Passes over marks of other names. */
void fl_alert_log_take(struct fl_alert_log *log, const struct fl_mark *mark);
void fl_alert_log_free(struct fl_alert_log *log);
#endif
