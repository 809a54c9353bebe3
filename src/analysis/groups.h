/* Totals of scopes, added up by one of their properties. */
#ifndef FL_GROUPS_H
#define FL_GROUPS_H
#include <string.h>

#include "recording/totals.h"

enum fl_grouping {
    FL_BY_NAME = 1 << 0,
    FL_BY_SITE = 1 << 1,  /* name, stage, origin, file and line */
    FL_BY_STAGE = 1 << 2, /* those without one are left out */
    FL_BY_RANK = 1 << 3,
    FL_AS_STAGE = 1 << 4, /* `total` and `self` are reckoned between stages, not between scopes */
};

static inline bool fl_is_phase(const struct fl_scope *scope)
{
    return scope->origin == FL_ORIGIN_PHASE || scope->origin == FL_ORIGIN_INFERRED_PHASE;
}

/* The loop does not wait for what DataLoader workers do, except as its own `data` phase. */
static inline bool fl_is_background(const struct fl_scope *scope)
{
    return fl_is_phase(scope) && strcmp(scope->stage, "data workers") == 0;
}

struct fl_members {
    const struct fl_total **items;
    size_t count;
};

struct fl_group {
    struct fl_total total; /* its scope and rank are those of the member that took longest */
    struct fl_members members;
    /* A job that names its own phases would have each twice. So by name, only the job's count. */
    struct fl_members counted;
    bool one_site;
};

/* By rank, they are in its order; otherwise the longest comes first. */
struct fl_groups {
    struct fl_group *items;
    size_t count;
    struct fl_members members;
};

/* Free the groups even after a failure. They borrow the totals. 0 or -ENOMEM. */
int fl_group_totals(struct fl_groups *groups, struct fl_members totals, enum fl_grouping by);
void fl_groups_free(struct fl_groups *groups);

/* The self time of all that are not in the background. */
int64_t fl_foreground_time(const struct fl_groups *groups);
#endif
