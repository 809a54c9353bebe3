/* Who took the memory that ran out. It is often not the process that was killed. */
#ifndef FL_GROWTH_H
#define FL_GROWTH_H
#include "analysis/history.h"

struct fl_growth {
    enum {
        FL_GROWTH_UNKNOWN,
        FL_GROWTH_PROCESS,
        FL_GROWTH_TMPFS,      /* files in memory that no process of the job maps */
        FL_GROWTH_NEIGHBOURS, /* other processes under the same limit */
    } source;
    const struct fl_process_facts *process; /* the one that grew most */
    size_t peers;                           /* others that, alone or as a pool, grew half as much */
    int64_t bytes, peers_bytes, duration;
    bool sustained; /* kept up through the last half of the run, not in one burst */
    bool copied;    /* a fork wrote to pages that it had shared, so its RSS stood still */
    bool victim_steady;
    int64_t victim_bytes; /* at its death, as well as is known */
};

/* `limiter` is the cgroup whose limit was met, or NULL. `victim` may be NULL too. */
struct fl_growth fl_find_growth(const struct fl_facts *facts, const struct fl_history *history,
                                const struct fl_cgroup_facts *limiter,
                                const struct fl_process_facts *victim);
#endif
