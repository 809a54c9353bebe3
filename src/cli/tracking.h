/* What `monitor` and `track` share: a follower that gives a tracker's events to the console, the
 * output file, the sink, the OOM flight recorder and W&B. */
#ifndef FL_CLI_TRACKING_H
#define FL_CLI_TRACKING_H
#include "cli/watch.h"
#include "formats/stormlog/bundle_oom.h"
#include "formats/stormlog/sink.h"
#include "views/gpumemprof/console.h"

extern const struct fl_option fl_tracking_interval_option, fl_tracking_output_option,
    fl_tracking_format_option, fl_status_to_option;

#define FL_TRACKING_TARGET_HELP                                                                    \
    "It watches COMMAND, or the process of --pid, with all their descendants. With neither it "    \
    "watches the chosen GPU, or the host where there is none.\n"                                   \
    "Its lines go to standard output. Under a COMMAND only the summary does, and the rest goes "   \
    "to standard error; --status-to sends all to one. It ends as COMMAND ended."

struct fl_tracking_plan {
    int64_t duration;           /* 0: endless */
    double warning, critical;   /* in percent; 0 for no alerts */
    const struct fl_rank *rank; /* NULL: whatever the launcher says */
    bool snapshots;             /* the output has monitor's layout */
    struct fl_sink *sink;       /* may be NULL, like the next */
    struct fl_oom_recorder *oom;

    const char *activity; /* "Tracking" */
    int64_t status_period;
    /* `backend` is "cpu", "cuda" or "rocm". */
    void (*put_opening)(struct fl_buffer *out, const struct fl_arguments *arguments,
                        const char *backend);
    void (*put_status)(struct fl_buffer *out, const struct fl_tracking_figures *figures,
                       int64_t elapsed);
    void (*put_summary)(struct fl_buffer *out, const struct fl_tracking_figures *figures);
};

/* Returns the exit status, as fl_watch_target does. */
int fl_track_target(const struct fl_arguments *arguments, const struct fl_tracking_plan *plan);
#endif
