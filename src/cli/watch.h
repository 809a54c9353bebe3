/* For the commands that stand in for other tools: records a target and, as the recording grows,
 * feeds it to a follower that writes what the other tool wrote. */
#ifndef FL_CLI_WATCH_H
#define FL_CLI_WATCH_H
#include <sys/types.h>

#include "cli/options.h"
#include "recorder/recorder.h"
#include "recording/reader.h"

extern const struct fl_option fl_pid_option, fl_recording_option, fl_device_option;

enum fl_target_kind {
    FL_TARGET_COMMAND,
    FL_TARGET_PROCESS,
    FL_TARGET_GPU, /* this and the next have no processes */
    FL_TARGET_HOST,
};

struct fl_target {
    enum fl_target_kind kind;
    pid_t pid; /* the command's or --pid; otherwise floodline's own */
    /* The GPU of --device, or the one that is watched; FL_UNKNOWN if neither; -1 for none. */
    int64_t device;      /* the driver's index of it, or of the GPU that it is part of */
    int64_t ordinal;     /* as the user counts */
    const char *uuid;    /* or NULL */
    struct fl_rank rank; /* from flags or a launcher's variables; its numbers may be FL_UNKNOWN */
    const char *job_id;  /* likewise; or NULL */
};

#define FL_NOT_ENDED (-1) /* there is no command, or it outlasts the duration */

struct fl_watch_end {
    struct fl_reader *reader; /* of the whole run; NULL if that cannot be read */
    int wait_status;          /* the command's; or FL_NOT_ENDED */
    bool cut;                 /* the recording stops too early. That has been said, and fails */
};

/* It runs in a process of its own, for which neither the job nor the recorder waits. That has
 * stdout, stderr, and what the caller opened with O_CLOEXEC. Every signal is blocked in it. */
struct fl_follower {
    int64_t period; /* between windows; they are longer when it falls behind */
    void *context;
    /* Called first. If the command cannot be started, none of the three is. May be NULL. */
    void (*begin)(void *context, const struct fl_target *target);
    /* The windows (after, until] follow one another and cover the run; the first `after` is -1.
     * Every row, mark, line and sample is in exactly one; an unfinished line comes only in the
     * last. A span is missed if its end takes over a tenth of a second to reach the recorder, and
     * so is what takes over a second from another host. `reader` lasts for the call, may hold later
     * data, and may lack what is 6 s older: scan it with the visitor's `range`. A track's
     * stream name and id last, but not its index. May be NULL. */
    void (*advance)(void *context, struct fl_reader *reader, int64_t after, int64_t until);
    /* Called after the last window, however the watching ended. What it prints on stdout may wait
     * for the command's end. Returns the
     * exit status, having explained a failure; FL_EXIT_ERROR keeps the recording. */
    int (*finish)(void *context, const struct fl_watch_end *end);

    int64_t lag; /* how long a window is held back, while the job runs */
};

struct fl_watch_request {
    char *const *argv; /* the command; NULL or empty if there is none */
    int64_t interval;
    int64_t duration; /* 0: until the target ends or the user stops it. A command runs on */
    const struct fl_alert_settings *alerts; /* NULL: the usual ones, recorded but not printed */
    const struct fl_stack_options *stacks;  /* NULL: as the options say */
    bool outside;                           /* load nothing into the command */
    bool merge_output;                      /* the command's stderr goes where its stdout does */
    bool follower_decides; /* the exit status is finish's, however the command ended */
    struct fl_follower follower;
};

/* Also obeys those of these that the command lists: the three above, FL_IDENTITY_OPTIONS,
 * FL_STACK_OPTIONS, FL_REMOTE_OPTIONS and FL_ALLOCATOR_OPTIONS. Each task of a launch follows
 * only itself. Returns the exit status; with a command, it ends as that ended. */
int fl_watch_target(const struct fl_arguments *arguments, const struct fl_watch_request *request);
#endif
