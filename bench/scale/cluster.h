/* A made-up training job on many hosts. Its rates, and the number and depth of its stacks, are
 * those that the recorder writes for PyTorch under torchrun. */
#ifndef CLUSTER_H
#define CLUSTER_H
#include "base/clock.h"
#include "recording/schema.h"
#include "recording/writer.h"

#define TICK (100 * FL_MILLISECOND)
#define SPARSE_TICK (40 * TICK)

enum {
    MOST_RANKS = 64, /* in a stream */
    PHASES = 4,
    BUSY_STACKS = 48,
    BUSY_SITES = 24,
};

struct plan {
    int streams, ranks, streams_per_host;                       /* `ranks` in each stream */
    int leaker, grower, gpu_leaker, spiker, straggler, staller; /* a rank, or -1 */
    int64_t step, sparse_until;
    bool gpus, probed, imports;
    int64_t duration, max_size;
};

struct process {
    int rank; /* -1 for the launcher */
    int64_t pid, end, leaked;
    uint32_t track, thread, counter, device, use, allocator;
    int64_t row[FL_PROCESS_COLUMNS], gpu[FL_DEVICE_COLUMNS], torch[FL_ALLOCATOR_COLUMNS];
    int64_t steps, step_begin;
};

struct recorder {
    const struct plan *plan;
    struct fl_writer *writer;
    int number;
    uint64_t random;
    uint32_t host, job, cgroup, console;
    uint32_t phases[PHASES], busy_stacks[BUSY_STACKS], leak_stack;
    int64_t peak, limit;
    struct process processes[MOST_RANKS + 1];
};

static inline bool is_sparse(const struct plan *plan, int64_t time)
{
    return time > 60 * FL_SECOND && time < plan->sparse_until;
}

static inline int64_t draw(uint64_t *state, int64_t below)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (int64_t)(((*state >> 32) * (uint64_t)below) >> 32);
}

/* stacks.c */
void write_imports(struct recorder *recorder, const struct process *process, int64_t time);
void name_busy_stacks(struct recorder *recorder);
void write_heap_and_samples(struct recorder *recorder, const struct process *process, int64_t time);
#endif
