/* What the job said of itself through the probe: scopes, counters and marks. */
#ifndef FL_SCOPES_H
#define FL_SCOPES_H
#include "analysis/facts.h"
#include "analysis/groups.h"

enum {
    FL_KEPT_MARKS = 100
};

/* Values are as from fl_real_to_number. */
struct fl_counter_facts {
    const char *name;
    const struct fl_process_facts *process;
    int64_t last, min, max;
};

struct fl_mark_facts {
    const struct fl_process_facts *process;
    int64_t time;
    struct fl_buffer text;
};

/* A track that has open scopes. */
struct fl_open_facts {
    const struct fl_track *track;
    const struct fl_process_facts *process;
    int64_t tid;   /* FL_UNKNOWN for scopes that belong to no thread */
    int64_t until; /* when they were last known to be open */
};

struct fl_scope_facts {
    struct fl_totals totals;
    struct fl_groups names, sites, stages;
    int64_t stage_time; /* of all stages, each without those inside it */
    int64_t steps;      /* or FL_UNKNOWN */
    struct fl_open_facts *open;
    size_t open_count;
    struct fl_counter_facts *counters; /* one for each name and process */
    size_t counter_count;
    struct fl_mark_facts marks[FL_KEPT_MARKS]; /* the latest, oldest first */
    size_t mark_count;
};

/* Free them even after a failure. 0 or -ENOMEM. */
int fl_scopes_gather(struct fl_scope_facts *scopes, const struct fl_facts *facts);
void fl_scopes_free(struct fl_scope_facts *scopes);

/* The scope that a process entered last and never left, or NULL. Accepts NULL. */
const struct fl_open_span *fl_scopes_innermost(const struct fl_scope_facts *scopes,
                                               const struct fl_process_facts *process);
#endif
