/* One look at the threads of a process: their states, and the stacks of those that have run. It is
 * taken on a background thread, which owns all of this meanwhile. */
#ifndef FL_LOOK_H
#define FL_LOOK_H
#include "base/buffer.h"
#include "sources/native_stacks.h"
#include "sources/python_stacks.h"
#include "sources/remote_space.h"
#include "sources/waits.h"

enum {
    FL_MAX_LOOKED_THREADS = 4096
};

/* A Python call has no module, and its texts are offsets in the look's. */
struct fl_seen_call {
    const struct fl_module *module;
    uint64_t offset;
    uint32_t function, file, line;
};

struct fl_seen_thread {
    pid_t tid;
    pid_t inner_tid; /* in its own pid namespace; 0 until it is needed */
    int64_t cpu, turns, faults;
    int64_t ran_at;
    enum fl_thread_state state;
    struct fl_python_thread python; /* its `state` is 0 if it has none */
    bool gone;                      /* the next look forgets it */
    bool is_ours;                   /* it only reads the GPU allocator, and is left out */
    bool faulting;                  /* it took a page fault just as its stack was read */
    bool moved;                     /* it may have, since its stack was read */
    enum {
        FL_STACK_SAME,   /* as at the last look */
        FL_STACK_READ,   /* it may be empty */
        FL_STACK_MISSED, /* it changed too fast, or the process is dying */
    } stack;
    size_t first_call, call_count; /* innermost first */
    uint64_t mpi_digest;           /* see fl_native_stacks_mpi_digest */
    enum fl_thread_role {          /* by its latest stack, for joins.c */
        FL_ROLE_NONE,              /* it runs no Python, or only idles for a library */
        FL_ROLE_PLAIN,
        FL_ROLE_POOLED, /* it does a task of a pool of threads */
        FL_ROLE_JOINS,
        FL_ROLE_AWAITS_TASK,
    } role;

    /* For stack_log.c */
    struct fl_logged_thread {
        uint32_t stack;
        enum fl_thread_state state;
        int64_t written_until, seen_until;
        int64_t written_faults, seen_faults;
        int hope; /* of catching it faulting again, in samples */
    } logged;
};

struct fl_look_request {
    bool python, native, may_pause;
    bool every_stack; /* even of threads that have not run */
    bool seek_python; /* if no interpreter has been found so far */
    bool new_program;
    int lent; /* as for fl_remote_space_open; it is taken over */
};

struct fl_look {
    pid_t pid;
    struct fl_look_request request;

    /* What was seen. The errors are 0 or -errno, and are kept from look to look. */
    int64_t time;  /* on CLOCK_MONOTONIC */
    int64_t clock; /* the process's CPU time just before, or -1 */
    int64_t cost;  /* our own, without what is spent only once */
    int memory_error, python_error, native_error;
    bool is_private;                /* it is another user's, or has asked not to be inspected */
    struct fl_seen_thread *threads; /* by tid */
    size_t thread_count, thread_capacity;
    struct fl_seen_call *calls;
    size_t call_count, call_capacity;
    struct fl_buffer texts;

    struct fl_waits waits;
    struct fl_remote_space memory;
    struct fl_python_stacks *python;
    struct fl_native_stacks *native;
    int64_t unexplained; /* CPU time that no thread of ours accounted for */
};

/* Takes over `folder`, the process's in /proc. The look must not move afterwards. */
void fl_look_open(struct fl_look *look, pid_t pid, int folder);
void fl_look_close(struct fl_look *look);
void fl_look_take(struct fl_look *look);

/* Its first half, in look_threads.c: brings the list of threads and their states up to date. */
void fl_look_at_threads(struct fl_look *look);
/* Likewise. Whether it has faulted since its state was read. */
bool fl_look_has_faulted(const struct fl_look *look, const struct fl_seen_thread *thread);
/* In joins.c, while the look's calls last. Whether Python's main thread waits for the end of
 * threads that all sleep. */
bool fl_look_joins_sleepers(struct fl_look *look);
/* The thread that the process itself knows by this id, or NULL. */
struct fl_seen_thread *fl_look_find_thread(struct fl_look *look, int64_t inner_tid);
#endif
