/* Adds spans and totals up by scope and rank. */
#ifndef FL_TALLY_H
#define FL_TALLY_H
#include "recording/dictionary.h"
#include "recording/totals.h"

/* Start with `{ 0 }`. Beyond FL_MAX_TOTALS, new pairs of scope and rank share one total. */
struct fl_tally {
    struct fl_totals totals;
    struct fl_dictionary scopes;
    struct fl_dictionary pairs; /* of a scope's id and a rank; numbered as the totals are */
    struct fl_total **recent;   /* by scope: the total that was last asked for, or NULL */
    size_t recent_capacity;
};
void fl_tally_free(struct fl_tally *tally);

/* The tally's id for a scope; FL_NO_ID when out of memory. */
uint32_t fl_tally_scope(struct fl_tally *tally, const struct fl_scope *scope);
/* The id of the scope of the total at `index`. */
uint32_t fl_tally_scope_at(const struct fl_tally *tally, size_t index);

/* These return 0 or -ENOMEM. `ids` has the tally's id for each fl_span.scope. */
int fl_tally_spans(struct fl_tally *tally, const struct fl_spans *spans, const uint32_t *ids,
                   int64_t rank);
int fl_tally_merge(struct fl_tally *tally, const struct fl_total *from);

/* Two for each span. */
uint64_t fl_tally_events(const struct fl_tally *tally);
#endif
