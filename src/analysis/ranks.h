/* The ranks of a run, and the processes of each. A rank that was restarted is a new one. */
#ifndef FL_RANKS_H
#define FL_RANKS_H
#include <stddef.h>
#include <stdint.h>

struct fl_facts;
struct fl_process_facts;

struct fl_rank_facts {
    int64_t rank, restart;                         /* the first attempt is restart 0 */
    const struct fl_process_facts *const *members; /* with its workers, oldest first */
    size_t member_count;
    const struct fl_process_facts *main; /* its program: no worker, and no shell around it */
};

/* Ranks that were started together. */
struct fl_attempt {
    int64_t restart;
    int64_t world_size;                /* as most of them declare, and above every rank */
    const struct fl_rank_facts *ranks; /* in order; those that were not recorded are absent */
    size_t count;
};

struct fl_ranks {
    struct fl_rank_facts *items; /* by restart, then by rank */
    size_t count;
    struct fl_attempt *attempts; /* oldest first */
    size_t attempt_count;
    const struct fl_process_facts **members;
    const struct fl_rank_facts **by_process;
};

/* For facts whose rows have been read. Free the ranks even after a failure. 0 or -ENOMEM. */
int fl_ranks_gather(struct fl_ranks *ranks, const struct fl_facts *facts);
void fl_ranks_free(struct fl_ranks *ranks);

/* NULL for a process without a rank. Accepts NULL. */
const struct fl_rank_facts *fl_rank_of(const struct fl_facts *facts,
                                       const struct fl_process_facts *process);
/* NULL if it was not recorded. */
const struct fl_rank_facts *fl_rank_numbered(const struct fl_attempt *attempt, int64_t rank);
#endif
