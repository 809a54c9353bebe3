/* What the user asked to be warned of, and to have done about it. */
#ifndef FL_ALERT_SETTINGS_H
#define FL_ALERT_SETTINGS_H
#include <stdbool.h>
#include <stdint.h>

/* A percentage of the nearest limit, or else a size of the job. Neither: it is never reached. */
struct fl_threshold {
    double percent;
    int64_t bytes;
};

/* A signal, or else a shell command, or neither. */
struct fl_action {
    int signal;
    const char *command;
};

struct fl_alert_settings {
    struct fl_threshold warning, critical;
    struct fl_action on_critical, on_hang;
    int64_t hang_timeout; /* 0: by the job's rhythm */
    bool silent;          /* warnings are only recorded */
};
#endif
