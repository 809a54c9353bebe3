/* What the sampler keeps to itself, and the lock on it. */
#ifndef FL_HEAP_STATE_H
#define FL_HEAP_STATE_H
#include "heap/capture.h"
#include "heap/sampler.h"

#define FL_EXPORTED __attribute__((visibility("default")))
#define FL_HIDDEN __attribute__((visibility("hidden")))

enum {
    FL_MAX_BLOCKS = 16384,
    FL_BUCKETS = 4096,
    FL_BUCKET_PLACES = 16,
    FL_FILTER_PLACES = 1 << 18,
    FL_ROUTES = 2048,
    FL_CAPTURES = 64,
};

/* A live allocation that was sampled, or a reservation, which has no site. */
struct fl_block {
    _Atomic uint64_t address; /* 0 for a free place */
    _Atomic uint64_t freed;   /* its address, if a thread that freed it could not have the lock */
    uint64_t size, weight;
    uint32_t born, route;
    uint16_t site, large; /* `large` is its place in the page, plus 1 */
    uint8_t kind;         /* its site's */
    bool mapped;          /* it is found by its range, not by its address */
    bool moving;          /* realloc is at work on it */
};

/* Hands out the numbers from 1 to FL_MAX_BLOCKS - 1, recently used ones first. */
struct fl_numbers {
    uint32_t highest, spare_count;
    uint16_t spare[FL_MAX_BLOCKS];
};

/* All zero in the child of a fork. */
struct fl_heap {
    _Atomic int lock;
    _Atomic bool stalled; /* somebody gave up waiting for the lock */
    _Atomic bool has_freed;
    int pid;
    struct fl_heap_page *_Atomic page;
    _Atomic bool capturing[FL_CAPTURES];
    struct fl_capture captures[FL_CAPTURES];

    /* All that refers to the page. */
    struct fl_ledger {
        int64_t total;
        _Atomic int64_t object_bytes;
        int64_t tried_total, tried_at; /* the last time that it might have been a peak */
        uint32_t quota;                /* samples that stand for a site; 0 until blocks run out */
        uint32_t site_count, reservation_count;
        _Atomic uint32_t mapping_count;
        struct fl_numbers block_numbers, large_numbers;
        struct fl_block blocks[FL_MAX_BLOCKS];
        uint16_t mappings[FL_MAX_BLOCKS]; /* blocks, by address */
        /* A hash's upper half and a block. Entries never move, so looking needs no lock. */
        _Alignas(64) _Atomic uint32_t buckets[FL_BUCKETS][FL_BUCKET_PLACES];
        uint8_t filter_counts[FL_FILTER_PLACES];
        uint16_t site_index[2 * FL_PAGE_SITES];
        uint16_t owed[FL_PAGE_SITES]; /* for thinning */
        struct fl_route {
            uint64_t key;
            uint32_t site, live, most_live, since_empty, uses;
            int32_t agreements;
        } routes[FL_ROUTES];
    } ledger;
};
extern FL_HIDDEN struct fl_heap *_Atomic fl_heap; /* NULL until the first sample */

struct fl_heap_thread {
    uint64_t countdown;                  /* a request of this size or more takes the slow path */
    uint64_t beyond;                     /* what the gap has left after that */
    uint64_t object_size, object_weight; /* of the one that is expected */
    bool drawn;
    bool expects_arena;
    bool has_seized;
    volatile bool resolving;
    volatile bool busy; /* in the sampler */
};
extern FL_HIDDEN
    __attribute__((tls_model("initial-exec"))) _Thread_local struct fl_heap_thread fl_heap_thread;

/* The state, tied to the page that the recorder has now; or NULL. The thread is busy. */
struct fl_heap *fl_open_heap(void);
/* False if its holder has not let go for half a second. The thread is busy. */
bool fl_lock_heap(struct fl_heap *heap);
void fl_unlock_heap(struct fl_heap *heap);
/* Makes the thread busy and takes the lock, or does neither. */
bool fl_enter_heap(struct fl_heap *heap);
void fl_leave_heap(struct fl_heap *heap);
/* Whether a sample of this weight is wanted. A process's first few are not. */
bool fl_wants_sample(uint64_t weight);
uint32_t fl_innermost_scope(void);
bool fl_is_sanitised(void);
/* NULL unless a recorder listens. */
const struct fl_probe *fl_listening_probe(void);

/* Counts the request against the thread's gap. 0 unless it is a sample. */
uint64_t fl_weigh_request(size_t size);
uint64_t fl_random_bits(void);
/* In the child of a fork, which would draw what its parent draws. */
void fl_reseed_gaps(void);

static inline uint64_t fl_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}
#endif
