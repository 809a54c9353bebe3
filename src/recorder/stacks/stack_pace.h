/* Decides which processes have their stacks sampled, and how often. */
#ifndef FL_STACK_PACE_H
#define FL_STACK_PACE_H
#include "recorder/member.h"

/* Whether its probe or its name says that it is Python. */
bool fl_seems_python(const struct fl_member *member);
/* Whether to search the process for an interpreter now. Each true answer puts off the next. */
bool fl_pace_seek_python(struct fl_member *member, int64_t now);

/* Of one process. Start with `{ 0 }`. */
struct fl_stack_pace {
    int64_t cost; /* of a look, lately */
    int64_t highest, faults;
    int64_t growing_until, copying_until;
};

/* What one look at each process costs. */
struct fl_stack_costs {
    int64_t all, hurried;
};

/* At each tick. Adds the process to *costs. `headroom` is the job's, in bytes. */
void fl_pace_update(struct fl_stack_pace *pace, const struct fl_member *member, int64_t now,
                    int64_t headroom, struct fl_stack_costs *costs);
void fl_pace_charge(struct fl_stack_pace *pace, int64_t cost);
/* The mean time between looks. `wanted` is the user's, or 0. */
int64_t fl_pace_interval(const struct fl_stack_pace *pace, const struct fl_member *member,
                         int64_t now, struct fl_stack_costs costs, int64_t wanted);
#endif
