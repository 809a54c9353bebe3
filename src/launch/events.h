/* The supervisor's one event loop. Every wait goes through it, so signals are forwarded and
 * children reaped whatever is being waited for. */
#ifndef FL_EVENTS_H
#define FL_EVENTS_H
#include "launch/follower_link.h"
#include "launch/injection.h"
#include "launch/job.h"
#include "launch/recorder_link.h"
#include "launch/remote/receiver_link.h"
#include "launch/speaker.h"
#include "launch/supervisor.h"

struct fl_supervisor {
    const struct fl_launch *launch;
    struct fl_folder folder;
    struct fl_helpers *helpers;
    struct fl_job job;
    struct fl_console console;
    struct fl_injection injection;
    struct fl_speaker *speaker; /* NULL unless we are one task of a launch */
    pid_t reporter;             /* the helper that prints the verdict; or 0 */
    pid_t server;               /* the helper that serves the recording; or 0 */
    bool told_to_end;           /* a terminating signal has come */
    int64_t pointer_time;       /* when to name the recording, if we are still here */
    int64_t leave_time;         /* no wait goes on past this */
    struct fl_follower_link follower;
    struct fl_receiver_link nodes;
    struct fl_signals signals;
    struct fl_recorder_link recorder;
};

/* Takes over this process's signals and children. 0 or -errno. */
int fl_events_open(struct fl_supervisor *supervisor);

/* Handles events until `done`. False if `patience`, which may be FL_NEVER, ran out first. */
bool fl_events_await(struct fl_supervisor *supervisor, bool (*done)(const struct fl_supervisor *),
                     int64_t patience);
/* Something to await. Relays that still carry a background process's output stay behind. */
bool fl_events_helpers_have_left(const struct fl_supervisor *supervisor);

/* Gives all waits from now on one short moment between them. */
void fl_events_hurry(struct fl_supervisor *supervisor);
#endif
