#include "recording/span_batch.h"

#include <stdlib.h>

#include "recording/totals_block.h"

enum {
    SLICE = 128
};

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
    struct fl_span checked[SLICE];
    count = count < SLICE ? count : SLICE;
    for (size_t i = 0; i < count; i++) {
        checked[i] = *fl_span_encoder_check(&batch->encoder, &spans[i], &checked[i]);
        if (tally_id(batch, checked[i].scope) == FL_NO_ID)
            return 0;
    }
    struct fl_span_attrs first = { 0, attrs };
    struct fl_spans slice = {
        .items = checked, .count = count, .attrs = &first, .attrs_count = attrs.count > 0
    };
    return fl_tally_spans(&batch->tally, &slice, batch->tally_ids, rank) ? 0 : count;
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
