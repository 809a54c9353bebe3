/* Call stacks, and the two things that carry them: samples of threads, and the live heap. */
#ifndef FL_STACKS_H
#define FL_STACKS_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "recording/scope.h"

enum {
    FL_MAX_STACK_DEPTH = 256, /* of a deeper stack, the middle is left out */
    FL_MAX_INLINED = 32,
};

/* A program or shared library. Absent text is "" here and below, and an absent line 0. */
struct fl_module {
    const char *path;
    const char *build_id; /* in hex */
};

struct fl_location {
    const char *function, *file;
    uint32_t line;
};

struct fl_frame {
    const struct fl_module *module; /* NULL for Python */
    uint64_t offset; /* as the module's ELF file counts; inside the call, not after it */
    /* Innermost first: more than one where functions were inlined, none if it has no symbol. */
    const struct fl_location *locations;
    size_t location_count;
};

/* Room for what analysis/blame.h concludes of a stack, so that it does so once. It starts as 0. */
struct fl_stack_memo {
    const struct fl_frame *_Atomic frame;
    _Atomic uint32_t conclusion;
};

/* Equal stacks of a run are one object. NULL is a stack that is not known. A Python thread's has
 * its Python frames, and inside them any native frames that the innermost has called. */
struct fl_stack {
    const struct fl_stack *caller;
    const struct fl_frame *frame;
    size_t index;               /* its place among all the run's stacks */
    struct fl_stack_memo *memo; /* may be NULL */
};

enum fl_thread_state {
    FL_STATE_UNKNOWN,
    FL_STATE_RUNNING,
    FL_STATE_SLEEPING,   /* for a set time */
    FL_STATE_LOCKED,     /* on a lock, condition, semaphore or another thread */
    FL_STATE_LISTENING,  /* for a connection, a terminal, a signal or any of several descriptors */
    FL_STATE_EXCHANGING, /* reading or writing one pipe or socket */
    FL_STATE_REAPING,    /* for a child to end */
    FL_STATE_DISK,       /* in an uninterruptible wait */
    FL_STATE_STOPPED,
    FL_STATES
};

enum fl_sample_reason {
    FL_SAMPLE_PERIODIC,
    FL_SAMPLE_DUMP,    /* every thread's was taken at once, as when progress stalled */
    FL_SAMPLE_CRASH,   /* of a fatal signal or an uncaught exception; a "crash" mark says which */
    FL_SAMPLE_GPU_OOM, /* of an allocation that failed; there is a "gpu_oom" mark */
};

/* Where one thread of a process was. A thread that stays where it is may get few samples, each
 * with a large weight. */
struct fl_sample {
    int64_t time;
    int64_t tid;    /* the main thread's is the process's `pid` */
    int64_t weight; /* the nanoseconds up to `time` that it stands for; 0 unless periodic */
    int64_t faults; /* the thread's page faults in that time, as far as is known */
    enum fl_thread_state state;
    enum fl_sample_reason reason;
};

enum fl_heap_kind {
    FL_HEAP_MALLOC, /* and C++'s new */
    FL_HEAP_MMAP,   /* private and anonymous */
    FL_HEAP_PYTHON, /* small objects */
    FL_HEAP_SHARED, /* mappings of shared memory, which is not part of `anon` */
    /* Python's arenas, which hold the small objects. They belong to no line, and have no stack. */
    FL_HEAP_ARENA,
    FL_HEAP_DEVICE, /* a GPU's, on an `allocator` track. No heap page has this kind or any later */
    FL_HEAP_KINDS
};

/* What a site holds. These are estimates, except where all its blocks are large. */
struct fl_holding {
    int64_t bytes;     /* live and touched */
    int64_t untouched; /* live, but only reserved */
    int64_t blocks;
};

/* The allocations of one process that have the same stack, scope and kind. */
struct fl_site {
    const struct fl_track *track;
    const struct fl_stack *stack;
    const struct fl_scope *scope; /* the allocating thread's innermost, or NULL */
    enum fl_heap_kind kind;
    size_t index; /* its place among all the run's sites */
};

struct fl_site_change {
    const struct fl_site *site;
    struct fl_holding holding; /* until its next change; all 0 before its first */
};

/* The sites of one process that changed at one moment. A process that has ended keeps what it held
 * at its death; exec empties its sites; a fork starts with none. */
struct fl_heap_changes {
    const struct fl_track *track;
    int64_t time;
    const struct fl_site_change *items;
    size_t count;
};

static inline bool fl_is_on_device(const struct fl_heap_changes *changes)
{
    return changes->count && changes->items[0].site->kind == FL_HEAP_DEVICE;
}
#endif
