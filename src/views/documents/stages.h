/* What the stage profiler's documents share. */
#ifndef FL_STAGE_DOCUMENTS_H
#define FL_STAGE_DOCUMENTS_H
#include "views/documents/documents.h"

/* One stage, named by the query's text. It is not listed, and -ENOENT means that there is none. */
extern const struct fl_document fl_stage_document;

/* Of the spans that ended in a range, and after their recorder's last reset. */
struct fl_stage_figures {
    struct fl_time_range range;
    struct fl_totals totals;
    struct fl_groups stages, functions; /* in the order in which they first began */
    int64_t thinned_until;              /* spans before this are missing; or FL_UNKNOWN */
};

/* Kept in the view until another range is asked for. NULL when out of memory. */
const struct fl_stage_figures *fl_stage_figures(struct fl_view *view, const struct fl_query *query);
void fl_stage_figures_forget(void *figures);

/* When the statistics of a node were last reset, or FL_UNKNOWN. */
static inline int64_t fl_reset_time(const struct fl_node *node)
{
    return node->job ? fl_attrs_number(node->job->attrs, "scopes_reset") : FL_UNKNOWN;
}

/* Writes the array `system_metrics`. 0 or -ENOMEM. */
int fl_write_system_samples(struct fl_json *json, struct fl_view *view,
                            const struct fl_query *query);
#endif
