/* Where processes touched new pages, going by their stack samples. It stands in for the heap when
 * that was not sampled, and for pages that no allocation explains. */
#ifndef FL_FAULTING_H
#define FL_FAULTING_H
#include "analysis/blame.h"
#include "analysis/facts.h"

struct fl_faulting {
    struct fl_place place; /* that was running in the samples with the most faults; or none */
    const struct fl_stack *stack;
    size_t samples; /* there */
    double share;   /* of the faults in samples of running threads */
    double bytes;   /* that all the faults amount to */
    double imports; /* the share of all faults that came while importing modules */
};

struct fl_period {
    int64_t from, to;
};

/* `periods` says for each process which of its samples count; all 0 is none. 0 or -ENOMEM. */
int fl_find_faulting(struct fl_faulting *found, const struct fl_facts *facts,
                     const struct fl_period *periods);
#endif
