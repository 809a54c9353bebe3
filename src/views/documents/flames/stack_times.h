/* The time that stacks took in a range. Sums of an hour or so are kept once they have been read, so
 * that a wide range of a long run is read only at its edges. */
#ifndef FL_STACK_TIMES_H
#define FL_STACK_TIMES_H
#include "analysis/facts.h"

struct fl_stack_sum {
    const struct fl_stack *stack; /* may be NULL */
    int64_t wall, cpu;
};

struct fl_stack_times;

/* NULL when out of memory. */
struct fl_stack_times *fl_stack_times_begin(const struct fl_facts *facts);
/* Accepts NULL. */
void fl_stack_times_free(struct fl_stack_times *times);

/* Hands on sums, several for a stack. `tracks` is as in a visitor, and NULL for the whole job. 0 or
 * -ENOMEM. */
int fl_stack_times_read(struct fl_stack_times *times, struct fl_time_range range,
                        const bool *tracks,
                        void (*take)(void *context, const struct fl_stack_sum *sum), void *context);
#endif
