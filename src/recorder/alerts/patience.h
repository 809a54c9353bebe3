/* How long a job may be silent before we look, warn and act. Start with `{ 0 }` or a timeout. */
#ifndef FL_PATIENCE_H
#define FL_PATIENCE_H
#include <stdint.h>

#include "recording/stall.h"

struct fl_patience {
    int64_t timeout; /* the user's; or 0 */
    /* For each grade, the longest that the job has looked so and then gone on. */
    struct fl_pause {
        int64_t length, time;
    } longest[FL_STALL_GRADES];
};

/* Times in one grade; INT64_MAX is never. */
struct fl_deadlines {
    int64_t dump, warn, act;
    int64_t pause; /* ranks that run, for their stacks */
};

void fl_patience_learn(struct fl_patience *patience, enum fl_stall_grade grade, int64_t length,
                       int64_t now);
/* `gap` is the usual time between the job's steps, or 0 if it has no rhythm. */
struct fl_deadlines fl_patience_deadlines(const struct fl_patience *patience,
                                          enum fl_stall_grade grade, int64_t gap, int64_t now);
#endif
