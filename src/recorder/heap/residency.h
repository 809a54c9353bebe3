/* Decides how much of each large block is touched. Readings of the pages come late, or never, so
 * the process's growth since the last look is given to the blocks likeliest to have taken it.
 * docs/probe.md has the rules. */
#ifndef FL_RESIDENCY_H
#define FL_RESIDENCY_H
#include "recorder/heap/block_readings.h"

/* One side of a process's memory, private or shared, at one look. */
struct fl_balance {
    int64_t held;      /* by the kernel's count */
    int64_t inherited; /* of that, from the parent of a fork */
    int64_t small;     /* in blocks that are not listed, which count as touched */
};

struct fl_look {
    struct fl_balance sides[2]; /* the second is the shared */
    bool has_forked;
    bool last;      /* the process has ended */
    bool ran_out;   /* of memory, it seems */
    bool guessed;   /* so `held` is only the most that it can have been */
    int64_t unseen; /* what it may have touched without leaving a trace */
};

/* Start with `{ 0 }`. */
struct fl_residency {
    struct fl_known_blocks blocks;
    struct fl_ledger {
        int64_t unexplained; /* held, less all that the blocks account for */
        int64_t at_sweep;    /* that, when old blocks were last read again */
        int64_t held;
    } ledgers[2];
    /* Sampling's own noise looks like drift, so sweeps that find nothing grow rarer. */
    uint64_t looks, next_sweep, sweep_rest;
    int64_t withheld; /* bytes that were guessed, and wait for a reading */
    bool begun, blind;
    bool unsettled; /* the next look has work to do, even if nothing changes */
};

/* Takes in a `reading`, which may be NULL, and gives out the growth that it does not explain. */
void fl_residency_update(struct fl_residency *residency, const struct fl_look *look,
                         const struct fl_block_reading *reading);
/* Marks the blocks that are worth a reading. With `spare_time`, old ones too if the kernel's count
 * has drifted from ours; with `all`, every one. */
void fl_residency_choose(struct fl_residency *residency, bool spare_time, bool all);
#endif
