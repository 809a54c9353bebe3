/* The spans that a writer holds: packed, or added up while the disk has no room for them. */
#ifndef FL_SPAN_BATCH_H
#define FL_SPAN_BATCH_H
#include "recording/span_encoder.h"
#include "recording/tally.h"

/* Start with `{ 0 }`. */
struct fl_span_batch {
    struct fl_span_encoder encoder;
    struct fl_tally tally;
    uint32_t *tally_ids; /* by the encoder's; FL_NO_ID if the tally has not met the scope */
    size_t id_count, id_capacity;
};
void fl_span_batch_free(struct fl_span_batch *batch);

static inline bool fl_span_batch_totalling(const struct fl_span_batch *batch)
{
    return batch->tally.totals.count > 0;
}

/* Adds some of the spans to the totals; says how many, or 0 when out of memory. `attrs` are the
 * first one's. */
size_t fl_span_batch_total(struct fl_span_batch *batch, int64_t rank, const struct fl_span *spans,
                           size_t count, struct fl_attrs attrs);
/* Drafts the totals and forgets them. Returns their events. */
uint64_t fl_span_batch_draft_totals(struct fl_span_batch *batch, int64_t budget,
                                    struct fl_buffer *drafts);
#endif
