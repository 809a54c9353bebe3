#include "recording/span_batch.h"

#include <stdlib.h>

#include "recording/totals_block.h"

void fl_span_batch_free(struct fl_span_batch *batch)
{
    fl_span_encoder_free(&batch->encoder);
    fl_tally_free(&batch->tally);
    free(batch->tally_ids);
}

static uint32_t tally_id(struct fl_span_batch *batch, uint32_t id)
{
    if (id >= batch->id_count && !FL_RESERVE(batch->tally_ids, batch->id_capacity, (size_t)id + 1))
        return FL_NO_ID;
    while (batch->id_count <= id)
        batch->tally_ids[batch->id_count++] = FL_NO_ID;
    if (batch->tally_ids[id] == FL_NO_ID) {
        struct fl_cursor stored = fl_dictionary_entry(&batch->encoder.scopes, id);
        struct fl_scope scope = fl_get_scope(&stored);
        batch->tally_ids[id] = fl_tally_scope(&batch->tally, &scope);
    }
    return batch->tally_ids[id];
}

size_t fl_span_batch_total(struct fl_span_batch *batch, int64_t rank, const struct fl_span *spans,
                           size_t count, struct fl_attrs attrs)
{
    for (size_t i = 0; i < count; i++) {
        struct fl_span spare;
        const struct fl_span *span = fl_span_encoder_check(&batch->encoder, &spans[i], &spare);
        struct fl_total *total = fl_tally_find(&batch->tally, tally_id(batch, span->scope), rank);
        if (!total)
            return i;
        /* It is counted even if memory runs out for its bucket or its texts. */
        if (fl_total_add(total, span) == 0 && attrs.count)
            fl_total_add_attrs(total, span, attrs);
    }
    return count;
}

uint64_t fl_span_batch_draft_totals(struct fl_span_batch *batch, int64_t budget,
                                    struct fl_buffer *drafts)
{
    uint64_t events = fl_tally_events(&batch->tally);
    fl_totals_draft(&batch->tally, budget, drafts);
    fl_tally_free(&batch->tally);
    batch->id_count = 0;
    return events;
}
