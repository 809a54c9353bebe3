/* The warnings that were given while the job ran. */
#ifndef FL_ALERT_LOG_H
#define FL_ALERT_LOG_H
#include "recording/model.h"

enum {
    FL_KEPT_ALERTS = 64
};

/* Any number may be FL_UNKNOWN. */
struct fl_alert {
    const struct fl_track *job;
    char *kind, *text;
    int64_t time, pid, bytes, limit, bytes_per_s, time_left, since;
};

/* Start with `{ 0 }`. When it is full, the first half stays and the second holds the latest. */
struct fl_alert_log {
    struct fl_alert items[FL_KEPT_ALERTS];
    size_t count;
};

/* Passes over marks that are no alerts. */
void fl_alert_log_take(struct fl_alert_log *log, const struct fl_mark *mark);
void fl_alert_log_free(struct fl_alert_log *log);
#endif
