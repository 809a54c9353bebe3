/* What the files of the writer share. */
#ifndef FL_WRITER_STATE_H
#define FL_WRITER_STATE_H
#include "base/array.h"
#include "recording/batch.h"
#include "recording/span_batch.h"
#include "recording/stack_batch.h"
#include "recording/store.h"
#include "recording/work_batch.h"

struct fl_writer {
    struct fl_store *store;
    struct fl_batch batch;
    struct fl_span_batch spans;
    struct fl_stack_batch stacks;
    struct fl_work_batch work;
    int64_t max_size;
    bool copying;
    const struct fl_layout **layouts; /* by id */
    size_t layout_count, layout_capacity;
    uint32_t last_track;
    uint32_t batch_number;
    int64_t now, batch_started, totals_sent;
    int64_t earliest;               /* that rows, marks, lines and samples may be dated */
    int64_t opened_at;              /* the newest segment */
    uint32_t opened_after;          /* the last track that was made before it */
    int64_t new_tracks, tail_bytes; /* in this batch */
    /* The catalog's stamps at the start of this batch and of the one before. */
    uint64_t batch_stamp, previous_batch_stamp;
};

/* A limit on a batch, lowered so that several batches fit in a segment. */
static inline int64_t fl_writer_scaled(const struct fl_writer *writer, int64_t limit)
{
    return fl_min(limit, writer->max_size / 32);
}

static inline struct fl_entry *fl_writer_live_track(const struct fl_writer *writer, uint32_t id)
{
    struct fl_entry *entry = fl_catalog_find(&writer->batch.catalog, id);
    return entry && !entry->retired ? entry : NULL;
}

struct fl_parcel fl_writer_draft_batch(struct fl_writer *writer, enum fl_parcel_kind kind);
/* Sends the batch to the segment, and starts the next. */
void fl_writer_fold(struct fl_writer *writer);
/* Adds the stacks, samples and heap that a parcel of its kind holds. */
void fl_writer_draft_stacks(struct fl_writer *writer, struct fl_parcel *parcel, bool afresh);
#endif
