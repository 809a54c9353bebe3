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
    int64_t first_count; /* when it was first 1 or more; a time, or FL_UNKNOWN */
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
    /* For each span, the process's anonymous memory in its first sample; and in the last of all. */
    int64_t *memory_at_begin, last_memory;
    struct fl_open_facts *next; /* of the same process */
};

struct fl_scope_facts {
    struct fl_totals totals;
    struct fl_groups names, sites, stages;
    int64_t stage_time; /* of all stages but the background, each without those inside it */
    size_t rank_count;  /* that have spans */
    int64_t steps;      /* or FL_UNKNOWN */
    struct fl_open_facts *open;
    size_t open_count;
    struct fl_counter_facts *counters; /* one for each name and process */
    size_t counter_count;
    struct fl_mark_facts marks[FL_KEPT_MARKS]; /* the latest, oldest first */
    size_t mark_count;

    const struct fl_facts *facts;
    struct fl_counter_facts **counter_by_track;
    struct fl_open_facts **open_by_track; /* of a process */
    bool probed;
};

/* Around fl_facts_read, with the second as a rider. Free them even after a failure. 0 or -ENOMEM.
 */
int fl_scopes_begin(struct fl_scope_facts *scopes, const struct fl_facts *facts);
void fl_scopes_take_rows(void *context, const struct fl_rows *rows);
int fl_scopes_finish(struct fl_scope_facts *scopes);
void fl_scopes_free(struct fl_scope_facts *scopes);

/* Bytes that the process gained while one of the spans was open, or FL_UNKNOWN. */
int64_t fl_open_growth(const struct fl_open_facts *open, size_t span);
/* The innermost open scope of a process's main thread, or else of its only thread or task that has
 * one; or NULL. Accepts NULL. */
const struct fl_open_span *fl_scopes_innermost(const struct fl_scope_facts *scopes,
                                               const struct fl_process_facts *process);
#endif
