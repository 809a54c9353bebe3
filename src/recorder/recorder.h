/* The recorder samples the job's processes on one host and writes one stream. It may stall or die
 * at any time without the job noticing. */
#ifndef FL_RECORDER_H
#define FL_RECORDER_H
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/secrets.h"
#include "recorder/alerts/alert_settings.h"
#include "recorder/intake/probe_port.h"
#include "recording/folder.h"
#include "recording/output_ring.h"
#include "recording/spool_folder.h"
#include "sources/environment.h"

enum {
    FL_MAX_CONSOLES = 2,
    FL_MAX_HELPERS = 9,
    FL_STARTED_EARLIER = 1 /* STARTED's status, if the command did not wait for this recorder */
};

/* One destination of the job's output. */
struct fl_console_feed {
    const char *name; /* "stdout", "stderr", or "output" when both go to one place */
    bool terminal;
    struct fl_output_ring *ring;
};

/* The supervisor's children that are not the job's, in memory shared with the recorder. */
struct fl_helpers {
    atomic_int pids[FL_MAX_HELPERS];
    atomic_bool spawning; /* a helper may exist whose pid is not listed yet */
};

/* What supervisor and recorder tell each other, one to a datagram on a SEQPACKET socket. */
struct fl_message {
    enum {
        FL_MESSAGE_STARTED,  /* to the recorder: the job runs as `pid` */
        FL_MESSAGE_REAPED,   /* to the recorder: the job, or an orphan of it, ended */
        FL_MESSAGE_SIGNAL,   /* to the recorder: `pid` sent signal `status` to the job */
        FL_MESSAGE_FINISH,   /* to the recorder: all output is in the rings; close the stream */
        FL_MESSAGE_READY,    /* to the supervisor: counters are read; the job may start */
        FL_MESSAGE_WARNING,  /* to the supervisor: print `text` */
        FL_MESSAGE_NOTICE,   /* to the supervisor: print `text` between the job's lines */
        FL_MESSAGE_FINISHED, /* to the supervisor: `status` is 0 or the disk's -errno */

        /* Only between a wrapped task and a shared recorder, whose READY has its pid and stream: */
        FL_MESSAGE_JOIN, /* to the recorder, first: with the task's memory and wake pipe; `text` is
                            the stream of a recorder that died */
        FL_MESSAGE_CLOSING,   /* to the supervisor, for FINISH: it is the last, and FINISHED follows
                               */
        FL_MESSAGE_DISMISSED, /* to the supervisor, for FINISH: other tasks are still recorded */
        FL_MESSAGE_DEPOSIT,   /* either way: what `pid` handed over, kept for the next recorder */

        /* With --hosts, all to a recorder. An agent's FINISH has `status` 1 if the job has ended.
         */
        FL_MESSAGE_NODE,  /* node number `pid` has state `status`, and was in trouble at `time`;
                             `text` is its name, a space and why. For -1, the receiver has gone */
        FL_MESSAGE_FOUND, /* `pid`, whose start in clock ticks is `ticks`, is the job's */
        FL_MESSAGE_CLOCK, /* at `time`, the launching host's Unix time was `clock` */
    } kind;
    pid_t pid;
    struct fl_handover handover; /* DEPOSIT */
    uint64_t ticks;              /* READY: of the probes' clock at `time`, before any task began */
    int status;                  /* REAPED: as from wait */
    int64_t time;                /* CLOCK_MONOTONIC */
    int64_t max_rss; /* REAPED: ru_maxrss in bytes, which covers its reaped descendants */
    struct {
        int64_t time, uncertainty;
    } clock;
    char text[1024]; /* REAPED: its /proc/PID/stat just before reaping, or empty */
};

struct fl_stack_options {
    enum fl_stack_depth depth;
    int64_t interval; /* 0 leaves it to us */
};

/* A command that a supervisor launches. */
struct fl_command_feed {
    char *const *argv, *const *environment;
    struct fl_rank rank;
    const char *root_heap; /* why the first process's heap is not sampled, or NULL */
    pid_t supervisor;
    int socket; /* to the supervisor */
    int wake;   /* non-blocking pipe on which relays write a byte when a ring fills */
    const struct fl_helpers *helpers;
    struct fl_console_feed consoles[FL_MAX_CONSOLES];
    size_t console_count;
};

/* Of a recorder that the wrapped tasks on a host share. */
struct fl_sharing {
    int door;         /* listening for their supervisors; the recorder closes it */
    int64_t expected; /* how many will come, if that is known */
};

/* Any may be NULL. */
struct fl_launch_names {
    const char *job_id;      /* from the flag */
    const char *launcher;    /* whose task we are */
    char *const *invocation; /* our own words, if the command is a launcher */
};
struct fl_gpu_vendor;
struct fl_parcel_pipe;

/* What is recorded in place of a job. */
struct fl_stand_in {
    const char *title;
    const struct fl_gpu_vendor *vendor; /* NULL for the host */
    int64_t card;                       /* the GPU's index, or that of the GPU that it is part of */
    const char *uuid;                   /* or NULL */
};

struct fl_recorder_options {
    struct fl_launch_names names;
    const struct fl_folder *folder;
    struct fl_spool_options spool;
    int64_t interval, max_size;
    struct fl_stack_options stacks;
    bool gpus;
    bool followed;             /* see recording/following.h */
    struct fl_probe_port port; /* its socket is -1 if there is none; the recorder closes it */
    const char *injection;     /* of the probe into the job: "on", "outside", "missing" or NULL */
    const char *kernels;       /* their tracing: "on", "taken", "missing", or NULL if not wanted */
    const char *heap;          /* "on", "off", "missing" or NULL */
    struct fl_alert_settings alerts;

    /* For `attach`: */
    pid_t attach_pid;
    const struct fl_stand_in *stand_in; /* in place of that; or NULL */
    int64_t duration;                   /* 0: until the process ends */
    int stop;                           /* recording stops when this becomes readable; or -1 */
    int caller; /* gets `greeting` once recording, which its half-shutdown stops; or -1 */
    const char *greeting;

    /* For `run`: */
    struct fl_command_feed command;  /* if shared, it only describes the job */
    const struct fl_sharing *shared; /* or NULL */
    int socket;                      /* for what the user is to be told; -1 for `attach` */

    /* For an agent, which has no folder and whose command has only a socket; otherwise NULL. */
    struct fl_parcel_pipe *pipe;
    const struct fl_secret_prints *secrets;
    /* Where agents are to be told of the secrets that we come to know; or NULL. */
    struct fl_secret_prints *published;
};

static inline bool fl_is_attached(const struct fl_recorder_options *options)
{
    return options->attach_pid || options->stand_in;
}

/* Records until told to finish or, without a supervisor, until the root process ends. Threads may
 * still be stuck in the kernel when it returns. 0 or -errno. */
int fl_recorder_run(const struct fl_recorder_options *options);
#endif
