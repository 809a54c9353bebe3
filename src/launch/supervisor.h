/* Runs a job under a recorder, and owns its signals and exit status. */
#ifndef FL_SUPERVISOR_H
#define FL_SUPERVISOR_H
#include <stdbool.h>
#include <stdint.h>

#include "launch/membership.h"
#include "recorder/recorder.h"
#include "recording/folder.h"

struct fl_follower_plan;
struct fl_remote_plan;

/* For a helper that serves the recording while the job runs. */
struct fl_service {
    int sockets[2]; /* which only it keeps; -1 is none */
    void (*serve)(const struct fl_folder *folder, const struct fl_service *service, int stop);
    const void *context;
};

struct fl_launch {
    char *const *argv;
    const char *output; /* the recording's path, or NULL for a new name */
    struct fl_membership membership;
    struct fl_launch_names names;
    const struct fl_remote_plan *remote;     /* the other hosts to record; or NULL */
    const struct fl_service *service;        /* or NULL */
    const struct fl_follower_plan *follower; /* or NULL. With one, no recorder is shared */
    struct fl_spool_options spool;
    int64_t interval, max_size;
    struct fl_alert_settings alerts;
    struct fl_stack_options stacks;
    bool gpus;
    bool record_output;
    bool merge_output; /* if that is recorded, its stderr goes where its stdout does */
    bool outside;      /* load nothing into the job, and leave its environment as it is */
    bool heap;         /* sample its allocations */
    bool kernels;      /* trace its work on GPUs */
    /* Prints the verdict on stderr, or NULL. It runs in a child that may be abandoned, and gets
     * the job's wait status in case the recording lacks it. */
    void (*report)(const struct fl_folder *folder, int wait_status);
};

/* Ends this process as the job ended; with 127 or 126 if it could not be started, and with 1 if
 * it could not be recorded. */
_Noreturn void fl_supervise(const struct fl_launch *launch);

/* Replaces this process with the command, unrecorded; exits with 127 or 126 if it can't. */
_Noreturn void fl_exec_bare(char *const *argv);
#endif
