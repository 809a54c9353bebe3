/* For the commands that stand in for other tools: records a target and, as the recording grows,
 * feeds it to a follower that writes what the other tool wrote. */
#ifndef FL_CLI_WATCH_H
#define FL_CLI_WATCH_H
#include <sys/types.h>

#include "cli/options.h"
#include "recorder/alerts/alert_settings.h"
#include "recording/reader.h"
#include "sources/environment.h"

extern const struct fl_option fl_pid_option, fl_recording_option, fl_device_option;

enum fl_target_kind {
    FL_TARGET_COMMAND,
    FL_TARGET_PROCESS,
    FL_TARGET_GPU, /* this and the next have no processes */
    FL_TARGET_HOST,
};

struct fl_target {
    enum fl_target_kind kind;
    pid_t pid;           /* the command's or --pid; otherwise floodline's own */
    int64_t device;      /* --device, or the GPU that is watched; or FL_UNKNOWN */
    struct fl_rank rank; /* from flags or a launcher's variables; its numbers may be FL_UNKNOWN */
    const char *job_id;  /* likewise; or NULL */
    const char *recording;
};

/* It runs in a process of its own, for which neither the job nor the recorder waits. That has
 * stdout, stderr, and what the caller opened with O_CLOEXEC. Every signal is blocked in it. */
struct fl_follower {
    int64_t period; /* between windows; they are longer when it falls behind */
    void *context;
    /* Called first, once recording has begun. May be NULL. */
    void (*begin)(void *context, const struct fl_target *target);
    /* The windows (after, until] follow one another and cover the run; the first `after` is -1.
     * A window's rows are all there. A mark, line, sample or span that reaches the recorder later
     * than that is in no window. `reader` lasts for the call, may hold later data, and may lack
     * earlier data: scan it with the visitor's `range`. A track's stream and id last, but not its
     * index. May be NULL. */
    void (*advance)(void *context, struct fl_reader *reader, int64_t after, int64_t until);
    /* Called after the last window, however the watching ended. `reader` has the whole run, and is
     * NULL if that cannot be read. `wait_status` is the command's; or FL_NOT_ENDED. Returns the
     * exit status, having explained a failure; FL_EXIT_ERROR keeps the recording. */
    int (*finish)(void *context, struct fl_reader *reader, int wait_status);
};

#define FL_NOT_ENDED (-1) /* there is no command, or it outlasts the duration */

struct fl_watch_request {
    char *const *argv; /* the command; NULL or empty if there is none */
    int64_t interval;
    int64_t duration; /* 0: until the target ends or the user stops it. A command runs on */
    const struct fl_alert_settings *alerts; /* NULL: the usual ones, recorded but not printed */
    bool follower_decides; /* the exit status is finish's, however the command ended */
    struct fl_follower follower;
};

/* Also obeys those of these that the command lists: the three above, FL_IDENTITY_OPTIONS,
 * FL_STACK_OPTIONS, FL_REMOTE_OPTIONS and FL_ALLOCATOR_OPTIONS. Each task of a launch has a
 * recording of its own. Returns the exit status; with a command, it ends as that ended. */
int fl_watch_target(const struct fl_arguments *arguments, const struct fl_watch_request *request);
#endif
