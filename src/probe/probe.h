/* How the Python extension and the NVTX library reach the one probe of their process, which may
 * be of another release than they are. The table only ever grows at its end.
 *
 * Any thread may call anything, at any time. Nothing here blocks, prints, fails or changes errno:
 * what can't be recorded is counted as dropped. Text is copied, and cut to ring.h's limits. */
#ifndef FL_PROBE_H
#define FL_PROBE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "recording/scope.h"

enum fl_listener {
    FL_LISTENER_RECORDER = 1 << 0,
    FL_LISTENER_NVTX = 1 << 1, /* a tool such as Nsight */
};

/* Stands for a scope that has begun. 0 stands for none, and ending it does nothing. */
typedef uint64_t fl_token;

/* What is known of one span beyond its times. Numbers may be FL_UNKNOWN and pointers NULL. */
struct fl_probe_details {
    int64_t retained, peak, gpu_retained, gpu_peak; /* bytes */
    const char *error;
    /* Entries of a type letter, a key, a NUL, a value as text and a NUL. The types are 's' text,
     * 'i' integer, 'f' float and 'b' boolean (0 or 1). */
    const char *metadata;
    size_t metadata_size;
    /* The caller's own measurement in nanoseconds, in place of the probe's. */
    int64_t duration;
};

/* A scope that is on no thread's stack. The caller keeps it, and may end it on any thread. */
struct fl_range {
    uint64_t opaque[6];
};

/* What the recorder has been told to do with scopes. It does that itself; this is for those who
 * keep figures of their own. Times are on CLOCK_MONOTONIC, and 0 for never. */
struct fl_probe_orders {
    int64_t reset_at, enabled_at;
    bool disabled;
};

struct fl_heap_page;

struct fl_probe {
    size_t size;          /* of this table */
    const int *listeners; /* fl_listener bits; while 0, callers may skip everything */

    /* The id of a scope, the same for the life of the process and in its forks. Slow. Text may be
     * NULL. Beyond FL_MAX_SCOPES, new scopes share one id, named "(other scopes)". */
    uint32_t (*define)(const struct fl_scope *scope);

    /* Nested scopes. They may end out of order, or on another thread, at some cost. */
    fl_token (*begin)(uint32_t scope);
    void (*end)(fl_token token);
    void (*end_with)(fl_token token, const struct fl_probe_details *details);
    /* Ends it, but leaves no span if it took less than so many nanoseconds: its time then stays
     * its parent's own. INT64_MAX cancels it. */
    void (*end_unless_shorter)(fl_token token, int64_t least);

    /* Free scopes. `inner` and `stage_inner` are the nanoseconds that the caller knows it to have
     * spent in other scopes, and in those with a stage; `flags` are fl_span_flags. `details` may
     * be NULL. Finishing a zeroed or finished range does nothing. */
    void (*start)(struct fl_range *range, uint32_t scope);
    void (*finish)(struct fl_range *range, int64_t inner, int64_t stage_inner, unsigned flags,
                   const struct fl_probe_details *details);
    /* Takes nanoseconds from the self time of this thread's innermost nested scope, for free
     * scopes that ran inside it; `staged` takes them from its stage's too. A negative time
     * gives back what was taken. */
    void (*charge)(int64_t time, bool staged);
    /* Nanoseconds that this thread has spent so far in finished nested scopes at its present depth,
     * and in the outermost with a stage among or within those. Only differences mean anything. */
    void (*inner_so_far)(int64_t *inner, int64_t *stage_inner);

    void (*counter)(uint32_t name, double value); /* `name` is a scope's id */
    void (*mark)(const char *text);

    /* Tells the recorder now that this process is probed, adding fl_probe_trait bits. */
    void (*announce)(unsigned traits);
    /* Starts recording to the recorder of this FL_PROBE_VARIABLE value, or stops if it is NULL.
     * Scopes that are open at that moment are never recorded. */
    void (*connect)(const char *setting);
    /* Counts events that the caller could not pass on; a span is two. */
    void (*drop)(uint64_t events);

    /* The process's heap page, handed over at the first call. NULL if no recorder has it, for now
     * or for good. It is another after a fork or a connection; an old one stays mapped. */
    struct fl_heap_page *(*heap_page)(void);
    /* The id of the calling thread's innermost open scope, or 0. */
    uint32_t (*innermost)(void);
    /* Tells the recorder of an fl_heap_excuse: a child's, or with a pid of 0 this process's. It may
     * be called in the child of a vfork. */
    void (*excuse_heap)(int pid, unsigned excuse);

    /* Gives the recorder a way to read this process's stacks. To announce Python does so too. */
    void (*lend_memory)(void);
    /* Tells the recorder of an exception, as in fl_uncaught. It takes no memory. */
    void (*uncaught)(const char *traceback, size_t len, uint32_t scope);

    /* Sends at most FL_MAX_NOTE bytes on an fl_topic. A thread's reports arrive in order. If there
     * is no room, it returns false and counts `events` as dropped. */
    bool (*report)(unsigned topic, const void *bytes, size_t size, unsigned events);

    /* Has each thread call this with its `innermost` whenever that may have changed, and the caller
     * at once. It makes all scopes slower, until it is given NULL. */
    void (*watch)(void (*watcher)(uint32_t innermost));
    const char *(*name_of)(uint32_t scope); /* of an id that the probe gave */
    /* Has the recorder take this thread's events now, not at its next tick. */
    void (*wake)(void);
    struct fl_probe_orders (*orders)(void);
};

/* The NVTX domain that scopes are emitted in, and that is never turned back into scopes. */
#define FL_NVTX_DOMAIN "floodline"

__attribute__((visibility("default"))) const struct fl_probe *floodline_probe(void);
#endif
