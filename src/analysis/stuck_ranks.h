/* The ranks of a job that stands still, on all its hosts, grouped by where they are. */
#ifndef FL_STUCK_RANKS_H
#define FL_STUCK_RANKS_H
#include "analysis/endings.h"
#include "analysis/standstill.h"

enum {
    FL_MOST_STUCK_GROUPS = 16
};

struct fl_stuck_rank {
    const struct fl_ending *ending;
    struct fl_still_thread thread; /* its program's main one */
    int64_t settled, seen;         /* its first and last sample there; FL_UNKNOWN without any */
    uint64_t likeness;
    const struct fl_stuck_rank *leader; /* the lowest rank that is where it is */
    size_t alike;                       /* with itself */
};

struct fl_stuck_ranks {
    struct fl_stuck_rank *items; /* in order; those that had gone by then are absent */
    size_t count;
    /* The leaders of the largest groups, the largest first. The odd one's is among them. */
    const struct fl_stuck_rank *groups[FL_MOST_STUCK_GROUPS];
    size_t group_count;
    const struct fl_stuck_rank *waiting; /* of the group that waits for the odd one */
    const struct fl_stuck_rank *odd;     /* NULL if all are alike */
    bool serving;                        /* what they wait for is a client */
};

/* Reads where the ranks last were between two times. They last as long as the analysis. 0 or
 * -ENOMEM. */
int fl_read_stuck_ranks(struct fl_analysis *analysis, const struct fl_outcome *outcome,
                        struct fl_time_range when, struct fl_stuck_ranks **stuck);
void fl_ranks_stuck_with(struct fl_rank_ranges *ranges, const struct fl_stuck_ranks *stuck,
                         const struct fl_stuck_rank *leader);
#endif
