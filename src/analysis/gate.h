/* Holds a run to a budget, or to an earlier run. */
#ifndef FL_GATE_H
#define FL_GATE_H
#include "analysis/analysis.h"

/* With none of the first three, a run must have no finding. */
struct fl_gate {
    int64_t max_peak; /* or 0 */
    bool no_leaks;
    const struct fl_analysis *baseline; /* or NULL; its peak is known */
    double tolerance;                   /* as a part of the baseline's peak */
};

/* Appends a line for each check of a run, whose peak must be known if it is checked. How many
 * failed, or -ENOMEM. */
int fl_gate_check(const struct fl_gate *gate, const struct fl_analysis *run, struct fl_buffer *out);
#endif
