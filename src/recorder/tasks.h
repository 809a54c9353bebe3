/* The commands that a recorder records, each with its supervisor: one, or all the wrapped tasks of
 * a run on this host. */
#ifndef FL_TASKS_H
#define FL_TASKS_H
#include "recorder/output_log.h"
#include "recorder/remote.h"
#include "recorder/sampler.h"
#include "recorder/task_page.h"

struct fl_launched {
    struct fl_launched *next;
    struct fl_command_feed feed;  /* its socket is -1 once the supervisor has gone */
    struct fl_task_memory memory; /* of a wrapped task, once it has joined */
    struct fl_member *root;       /* once it has started */
    bool stopped;                 /* its supervisor, which then prints nothing */
    int64_t labelled_rank;        /* of its consoles */
    int64_t finished_at;          /* when its supervisor asked to finish; or FL_UNKNOWN */
};

struct fl_tasks {
    const struct fl_recorder_options *options;
    struct fl_sampler *sampler;
    struct fl_output_log *output; /* or NULL */
    int events;                   /* an epoll set that is readable when there is news */
    struct fl_launched *first;
    struct fl_remote_nodes nodes;

    /* For tasks_door.c */
    int door; /* -1 unless the recorder is shared */
    struct fl_port_sharing sharing;
    uint64_t *tokens; /* of all that have joined: a task's orphans may outlive it */
    size_t joined, token_capacity;
    int64_t joined_at;
    pid_t voice; /* the supervisor that prints notices */
    int64_t next_voice_check;
    bool closing;
    cpu_set_t cpus[FL_CPU_SETS];

    /* Called when a command has started, and when a signal has come for one. */
    void (*started)(void *context);
    void (*signalled)(void *context, int signal);
    void *context;
    bool woken; /* a ring of output is filling; left for others to reset */
};

/* Set the members up to `output` and the callbacks, and the descriptors to -1. 0 or -errno; close
 * it either way. */
int fl_tasks_open(struct fl_tasks *tasks);
/* For when `events` is readable. */
void fl_tasks_listen(struct fl_tasks *tasks);
/* Lets go of tasks that are over. True if the recording is. */
bool fl_tasks_settle(struct fl_tasks *tasks);
/* Milliseconds until fl_tasks_settle is due without any news, or -1. */
int fl_tasks_patience(const struct fl_tasks *tasks);
/* Sends later tasks to elect a recorder of their own. */
void fl_tasks_shut_door(struct fl_tasks *tasks);
void fl_tasks_close(struct fl_tasks *tasks);
#endif
