/* The memory that a probe in the job shares with the recorder, and how it is handed over.
 * docs/probe.md explains it. The job can write anything here, so the recorder trusts nothing. */
#ifndef FL_RING_H
#define FL_RING_H
#include <stdatomic.h>
#include <stdint.h>
#include <time.h>

/* "ADDRESS:TOKEN:CLOCK:TICKS_PER_MS:SAMPLE_MS:STACKS:GUARDED": the recorder's abstract SEQPACKET
 * socket, a hex number that a handover must repeat, an fl_ring_clock, its rough rate, the
 * recorder's tick, an fl_stack_depth, and 1 if the recorder may trace only a process that allows
 * it. */
#define FL_PROBE_VARIABLE "FLOODLINE_PROBE"

enum {
    FL_RING_VERSION = 1,
    FL_CHUNK_RECORDS = 2048,
    FL_MAX_CHUNKS = 256,
    FL_MAX_DEPTH = 4096,
    FL_MAX_RANGES = 16384,
    FL_MAX_SCOPES = 65536, /* different ones in a process; ids start at 1 */
    FL_SCOPE_BYTES = 8 << 20,
    FL_MAX_NAME = 1024, /* bytes of a name, stage or file, with its NUL */
    FL_MAX_NOTE = 4096, /* bytes that follow one record */
    FL_MAX_TRACEBACK = 64 << 10,
    FL_IDENTITY_BYTES = 2048,
    FL_OVERFLOW_COUNTS = 32,
};

enum fl_stack_depth {
    FL_STACKS_OFF,
    FL_STACKS_PYTHON,
    FL_STACKS_NATIVE,
};

enum fl_ring_clock {
    FL_CLOCK_MONOTONIC,
    FL_CLOCK_COUNTER, /* the CPU's own, where it is invariant and the same on every core */
};

static inline uint64_t fl_ring_ticks(enum fl_ring_clock clock)
{
#ifdef __x86_64__
    if (__builtin_expect(clock == FL_CLOCK_COUNTER, 1))
        return __builtin_ia32_rdtsc();
#else
    (void)clock;
#endif
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* One connection carries one of these, with a memfd that is sealed against shrinking. A page goes
 * before its rings. A connection that carries nothing only wakes the recorder. */
struct fl_handover {
    uint32_t version;
    enum {
        FL_HANDOVER_PAGE,
        FL_HANDOVER_RING,
        FL_HANDOVER_EXCUSE,  /* no memfd could be shared; `image` is the errno */
        FL_HANDOVER_HEAP,    /* an fl_heap_page, after the page that `image` names */
        FL_HANDOVER_NO_HEAP, /* no memfd; `image` is a child's pid or 0, << 8 | an fl_heap_excuse */
        FL_HANDOVER_MEMORY,  /* in place of a memfd, the /proc/self/mem of a Python process */
        FL_HANDOVER_UNCAUGHT, /* no descriptor; it begins an fl_uncaught */
    } kind;
    uint64_t token;
    uint64_t image; /* random; new after each fork, exec or reconnection. A ring names its page's */
};

/* Why a program's heap is not sampled. */
enum fl_heap_excuse {
    FL_HEAP_POSSIBLE,
    FL_NO_HEAP_STATIC,
    FL_NO_HEAP_SETUID,
    FL_NO_HEAP_SANITIZER,
    FL_NO_HEAP_FOREIGN,
    FL_NO_HEAP_OWN_MALLOC,
    FL_NO_HEAP_UNREADABLE,
    FL_NO_HEAP_LIMIT,
    FL_HEAP_EXCUSES
};

/* The value of a process's `heap` attribute, or NULL. */
static inline const char *fl_heap_excuse_name(uint64_t excuse)
{
    static const char *const names[FL_HEAP_EXCUSES] = {
        NULL, "static", "setuid", "sanitizer", "foreign", "own_malloc", "unreadable", "limit",
    };
    return excuse < FL_HEAP_EXCUSES ? names[excuse] : NULL;
}

/* An exception that ends a process. Its traceback follows, as Python would print it. */
struct fl_uncaught {
    struct fl_handover handover;
    int64_t time;             /* on CLOCK_MONOTONIC */
    int32_t tid, pid, parent; /* in its own namespace */
    uint32_t scope;           /* the innermost that it ended, or 0 */
};

/* A scope that has begun. 0 for `scope` is an empty place, or one that is not to be shown. */
struct fl_open_scope {
    _Atomic uint64_t begin;
    _Atomic uint32_t scope;
    uint32_t hidden; /* the probe's own: the scope, while it is not shown */
};

enum fl_probe_trait {
    FL_TRAIT_PYTHON = 1 << 0,
    FL_TRAIT_TRACED = 1 << 1,
    FL_TRAIT_TORCH = 1 << 2,
};

/* One for each process. */
struct fl_probe_page {
    _Atomic uint32_t closed; /* by the recorder: nobody reads any more */
    _Atomic uint32_t traits;
    _Atomic uint64_t dropped; /* events, by any thread; a span is two */
    struct {
        _Atomic int64_t reset_at, enabled_at;
        _Atomic uint32_t disabled;
    } orders; /* by the recorder, as in fl_probe_orders */
    struct {
        _Alignas(64) _Atomic uint64_t events;
    } overflows[FL_OVERFLOW_COUNTS]; /* more of those, apart so that threads are not slowed */
    /* For a process that has gone before the recorder could look: lists of strings, each ended by
     * an empty one. `variables` has the "NAME=VALUE" that launchers name ranks with. */
    int32_t parent;
    char arguments[FL_IDENTITY_BYTES], variables[FL_IDENTITY_BYTES];

    _Atomic uint32_t scope_count; /* ids up to this one are defined, and never change */
    _Atomic uint32_t range_count; /* places from this one on have never been used */
    struct fl_page_scope {
        uint32_t text; /* offset in `texts` of name, stage and file, each with a NUL */
        uint32_t line;
        uint32_t origin; /* an fl_scope_origin */
    } scopes[FL_MAX_SCOPES + 1];
    struct fl_open_scope ranges[FL_MAX_RANGES]; /* open scopes that belong to no thread's stack */
    char texts[FL_SCOPE_BYTES];
};

static inline uint64_t fl_page_dropped(const struct fl_probe_page *page)
{
    uint64_t events = page->dropped;
    for (int i = 0; i < FL_OVERFLOW_COUNTS; i++)
        events += page->overflows[i].events;
    return events;
}

enum fl_record_kind {
    FL_RECORD_SPAN = 1,
    FL_RECORD_PADDING, /* the rest of the chunk is unused */
    FL_RECORD_THREAD,  /* thread `scope` (a tid) takes over the ring at `end`; its name follows */
    FL_RECORD_COUNTER, /* `scope` names it; `inner` is the bits of a double */
    FL_RECORD_MARK,    /* its text follows */

    /* These say more about the next span, and are published together with it. */
    FL_RECORD_STAGE_INNER, /* `inner` is the time in scopes that have a stage, if that differs */
    FL_RECORD_MEMORY,      /* `begin` is bytes retained and `end` the peak; either may be unknown */
    FL_RECORD_GPU_MEMORY,  /* likewise */
    FL_RECORD_ERROR,       /* its text follows */
    FL_RECORD_METADATA,    /* entries follow, as in fl_probe_details */

    FL_RECORD_REPORT, /* at `end`; `scope` is an fl_topic, and bytes follow */
};

/* What a report is about. Each has a header in this folder for its bytes. */
enum fl_topic {
    FL_TOPIC_ALLOCATOR = 1,
    FL_TOPIC_KERNELS,
    FL_TOPIC_RANK,
};

struct fl_rank_report {
    uint32_t rank, world_size;
};

/* Beside the fl_span_flags. */
enum {
    FL_RECORD_MEASURED = 1 << 7, /* `begin` is a duration; it and both `inner` are nanoseconds */
};

/* Where bytes follow a record, `depth` counts them, and they fill whole records of its chunk.
 * Text has no closing NUL. */
struct fl_record {
    uint64_t begin, end; /* ticks. A counter or mark has only `end` */
    uint64_t inner;      /* ticks spent in the scopes directly inside */
    uint32_t scope;
    uint16_t depth;
    uint8_t kind, flags;
};
_Static_assert(sizeof(struct fl_record) == 32, "the recorder and the probe may be built apart");

/* The recorder reads only `open`. The rest is the probe's own, kept here for one cache line. */
struct fl_stacked_scope {
    _Alignas(64) struct fl_open_scope open;
    _Atomic uint64_t token;
    struct fl_coverage {
        uint64_t all, staged; /* ticks spent in finished scopes, and in those that have a stage */
    } before;
    struct fl_resident {
        uint32_t anonymous : 31; /* pages */
        uint32_t is_old : 1;     /* the process may have grown since */
        uint32_t peak;           /* pages; 0 is unknown */
    } resident;
    struct fl_coverage own; /* its self times, if another thread has ended it */
};

/* One for each thread that writes, and passed on when it ends. Records are numbered for ever;
 * record n is in chunk `order[n / FL_CHUNK_RECORDS % chunk_count]`. The writer takes the lowest
 * chunk that holds nothing unread, so a ring that is drained in time touches little memory. */
struct fl_ring {
    uint32_t chunk_count;
    _Atomic uint8_t order[FL_MAX_CHUNKS];
    _Alignas(64) _Atomic uint64_t read;
    _Atomic uint32_t awake; /* set by whoever wakes the recorder, cleared by it before it sleeps */
    uint32_t read_tid;      /* the recorder's note, for its successor, of the thread at `read` */
    _Alignas(64) _Atomic uint64_t written;
    _Atomic uint32_t depth;
    /* A span is published before its place here is given up. */
    struct fl_stacked_scope below_stack; /* spares the probe a test for an empty one */
    struct fl_stacked_scope stack[FL_MAX_DEPTH];
    _Alignas(4096) struct fl_record chunks[][FL_CHUNK_RECORDS];
};
#endif
