/* What one sample of a thread adds to a profile. */
#ifndef FL_SAMPLE_TIME_H
#define FL_SAMPLE_TIME_H
#include "analysis/profile.h"
#include "base/clock.h"

/* For `length` nanoseconds of its weight; more than 0. */
static inline struct fl_time_spent fl_sample_time(const struct fl_process_facts *process,
                                                  const struct fl_sample *sample,
                                                  const struct fl_stack *stack, int64_t length)
{
    double share = (double)length / (double)sample->weight;
    struct fl_time_spent spent = { .faults = (int64_t)((double)sample->faults * share) };
    if (sample->state == FL_STATE_RUNNING)
        spent.running = length;
    else if (sample->state == FL_STATE_UNKNOWN && process->node->imported_from)
        spent.unknown = length;
    else if (sample->tid == process->pid || fl_blame(stack).is_users)
        spent.waiting = length;
    else
        spent.idle = length;
    return spent;
}

/* Sums will do for what lies wholly within, or after. A sample stands for the time before it. */
static inline int64_t fl_resolution_for_sums(struct fl_time_range wanted, struct fl_time_range when)
{
    int64_t begin = when.from - FL_LONGEST_WEIGHT;
    return begin > wanted.to || (begin >= wanted.from && when.to <= wanted.to) ? INT64_MAX : 0;
}
#endif
