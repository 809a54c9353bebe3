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
    bool sustained; /* it is the slow growth that the caller gave */
    bool victim_steady;
    int64_t victim_bytes; /* at its death, as well as is known */
};

/* `limiter` is the cgroup whose limit was met, or NULL. `victim` may be NULL too. `slow` is a leak
 * or the like that went on until the kill, if it has a process; it is weighed against the final
 * rise. */
struct fl_growth fl_find_growth(const struct fl_facts *facts, const struct fl_history *history,
                                const struct fl_cgroup_facts *limiter,
                                const struct fl_process_facts *victim, struct fl_growth slow);
#endif
