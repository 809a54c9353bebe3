/* The scopes that processes were in at given times: Stormlog's phases. */
#ifndef FL_PHASE_AT_H
#define FL_PHASE_AT_H
#include "analysis/analysis.h"
#include "base/json.h"

/* A path is the names of nested scopes, outermost first, joined by " / ". */
struct fl_phase {
    const char *const *paths; /* of each thread's innermost span; sorted and distinct */
    size_t path_count;        /* 0 if it was in none, or its spans were thinned away */
    const char *path, *name;  /* of the one that was entered last, or NULL */
    bool unique;              /* only one span is in question */
    /* Of that one, if it is unique. */
    const char *source, *scope_id, *thread_name;
    int64_t thread_id, begin;
};

struct fl_phase_query {
    const struct fl_process_facts *process; /* NULL asks nothing */
    int64_t time;                           /* a span holds at both of its ends */
    /* What an imported event says of its own origin, which decides first; NULL and 0 if nothing. */
    const char *origin_scope_id;
    int64_t origin_thread_id;
    struct fl_phase phase; /* the answer, which lasts as long as the analysis */
};

/* Answers all in one scan. They may be in any order. 0 or -ENOMEM. */
int fl_phases_at(struct fl_analysis *analysis, struct fl_phase_query *queries, size_t count);
/* Makes `phase` stand for `other` too: it stays unique only if they are one span. 0 or -ENOMEM. */
int fl_phase_merge(struct fl_analysis *analysis, struct fl_phase *phase,
                   const struct fl_phase *other);

/* Stormlog's `phase_attribution`, with that key. */
void fl_phase_json(struct fl_json *json, const struct fl_phase *phase);
#endif
