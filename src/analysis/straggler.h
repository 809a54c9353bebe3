/* The finding "straggler": a rank that the others keep waiting for. docs/ranks.md has the rules. */
#ifndef FL_STRAGGLER_H
#define FL_STRAGGLER_H
#include "analysis/analysis.h"
#include "analysis/rank_ranges.h"

/* Times are nanoseconds for each pass of the scope, or FL_UNKNOWN. */
struct fl_straggler {
    const struct fl_rank_facts *rank;    /* the slowest; NULL if there is none */
    const struct fl_rank_facts *typical; /* one that waits for it */
    struct fl_rank_ranges slow;          /* with those that are nearly as slow */
    const struct fl_node *host;          /* if they are several, and all of its ranks; or NULL */
    const struct fl_scope *scope;        /* in which it is slower; NULL if in none */
    const struct fl_scope *wait;         /* in which the others wait for it; or NULL */
    int64_t own, usual, excess, passes, slow_passes;
    int64_t cost, period; /* the time that it lost the job, of how much */
    enum fl_confidence confidence;
};

/* Each leaves `rank` NULL if it finds none. 0 or -ENOMEM. The first, in straggler_scopes.c, sets
 * *able if the ranks have scopes to compare. The second is in straggler_stacks.c. */
int fl_straggler_by_scopes(const struct fl_analysis *analysis, const struct fl_attempt *attempt,
                           struct fl_straggler *found, bool *able);
int fl_straggler_by_stacks(const struct fl_analysis *analysis, const struct fl_attempt *attempt,
                           struct fl_straggler *found);

/* How many ranks share each core of this one's host, rounded up. */
int64_t fl_crowding(const struct fl_attempt *attempt, const struct fl_rank_facts *rank);
/* In straggler_chores.c. Whether a scope's or function's name speaks of logging, checkpoints and
 * the like; and whether it is rank 0, and such work may be what delays it outside its scopes. */
bool fl_is_chore(const char *name);
bool fl_is_late_from_chores(const struct fl_analysis *analysis, const struct fl_straggler *found);
/* Sets `slow` and `host` from a flag for each of the attempt's ranks. */
void fl_note_slow_ranks(struct fl_straggler *found, const struct fl_attempt *attempt,
                        const bool *slow);
#endif
