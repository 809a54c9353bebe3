/* When what the writer has taken goes to the store, and in which parcels. */
#include "base/clock.h"
#include "recording/definitions.h"
#include "recording/following.h"
#include "recording/quota.h"
#include "recording/writer.h"
#include "recording/writer_state.h"

#define FOLD_INTERVAL (10 * FL_SECOND)
#define WAIT_PER_TOTAL (200 * FL_MICROSECOND)

enum {
    TAIL_BYTES = 1 << 20,
    TAIL_HEAD_BYTES = 512,
};

static void note_losses(struct fl_writer *writer)
{
    struct fl_catalog *catalog = &writer->batch.catalog;
    uint64_t lost = fl_store_lose(writer->store, 0);
    if (lost != catalog->lost) {
        catalog->lost = lost;
        catalog->lost_stamp = catalog->stamp;
    }
}

/* Totals wait in memory while the store has no room, and long enough to repay their drafting. */
static bool totals_due(const struct fl_writer *writer, enum fl_parcel_kind kind)
{
    int64_t count = (int64_t)writer->spans.tally.totals.count;
    bool ripe = writer->now - writer->totals_sent >= fl_min(count * WAIT_PER_TOTAL, FOLD_INTERVAL);
    return count && (kind == FL_PARCEL_LAST || (ripe && !fl_store_full_of_spans(writer->store)));
}

/* `work` is the drafts of a fold's GPU work, and NULL for a commit. */
static void draft_spans(struct fl_writer *writer, struct fl_parcel *parcel, bool with_totals,
                        const struct fl_buffer *work)
{
    struct fl_span_batch *spans = &writer->spans;
    size_t others = parcel->drafts.len - parcel->span_bytes;
    bool commit = parcel->kind == FL_PARCEL_COMMIT;
    parcel->events += 2 * fl_span_encoder_count(&spans->encoder);
    fl_span_encoder_draft(&spans->encoder, commit ? FL_BATCH_NEW : FL_BATCH_ALL, &parcel->drafts);
    if (with_totals) {
        writer->totals_sent = writer->now;
        parcel->events += fl_span_batch_draft_totals(spans, fl_quota_totals_size(writer->max_size),
                                                     &parcel->drafts);
    }
    if (work) {
        fl_buffer_append(&parcel->drafts, fl_buffer_text(work), work->len);
        parcel->drafts.failed |= work->failed;
    } else if (!writer->work.holding) {
        fl_work_encoder_draft(&writer->work.encoder, FL_BATCH_NEW, &parcel->drafts);
    }
    parcel->span_bytes = parcel->drafts.len > others ? parcel->drafts.capacity - others : 0;
}

/* An ordinary fold repeats the definitions of the one before, so that no single block is the only
 * place of any. The others hold all that are in use. */
struct fl_parcel fl_writer_draft_batch(struct fl_writer *writer, enum fl_parcel_kind kind)
{
    struct fl_batch *batch = &writer->batch;
    struct fl_parcel parcel = { kind, writer->batch_number, fl_batch_events(batch), { 0 }, 0 };
    note_losses(writer);
    bool with_totals = totals_due(writer, kind);
    struct fl_buffer work = { 0 };
    uint64_t released = fl_work_batch_fold(&writer->work, &parcel, writer->now,
                                           !fl_store_full_of_spans(writer->store), &work);
    released += with_totals ? fl_tally_events(&writer->spans.tally) : 0;
    if (released) {
        batch->catalog.released += released;
        batch->catalog.totalled_stamp = batch->catalog.stamp;
    }
    parcel.span_bytes = fl_definitions_draft(
        &batch->catalog, kind == FL_PARCEL_FOLD ? writer->previous_batch_stamp : 0, &parcel.drafts);
    if (kind == FL_PARCEL_OPENING)
        fl_batch_draft_carried(batch, &parcel.drafts);
    fl_batch_draft(batch, FL_BATCH_ALL, &parcel.drafts);
    fl_writer_draft_stacks(writer, &parcel,
                           kind == FL_PARCEL_OPENING ||
                               (kind == FL_PARCEL_LAST && fl_store_lacks_fold(writer->store)));
    draft_spans(writer, &parcel, with_totals, &work);
    fl_buffer_free(&work);
    if (kind == FL_PARCEL_LAST)
        fl_definitions_draft(&batch->catalog, writer->batch_stamp, &parcel.drafts);
    return parcel;
}

void fl_writer_fold(struct fl_writer *writer)
{
    struct fl_catalog *catalog = &writer->batch.catalog;
    bool opening = fl_store_wants_opening(writer->store) || fl_follower_wants_opening(writer);
    if (opening) {
        writer->opened_at = writer->now;
        writer->opened_after = writer->last_track;
    }
    fl_store_send(writer->store,
                  fl_writer_draft_batch(writer, opening ? FL_PARCEL_OPENING : FL_PARCEL_FOLD));
    fl_batch_clear(&writer->batch);
    fl_stack_batch_clear(&writer->stacks, catalog);
    fl_span_encoder_clear(&writer->spans.encoder);
    fl_catalog_forget_retired(catalog, writer->batch_stamp);
    writer->previous_batch_stamp = writer->batch_stamp;
    writer->batch_stamp = ++catalog->stamp;
    writer->batch_number++;
    writer->batch_started = writer->now;
    writer->new_tracks = writer->tail_bytes = 0;
}

/* A reader that cannot see our process knows that we live by the tail changing. */
static struct fl_parcel sign_of_life(const struct fl_writer *writer)
{
    struct fl_parcel parcel = { .kind = FL_PARCEL_COMMIT, .batch = writer->batch_number };
    fl_draft_end(&parcel.drafts, fl_draft_begin(&parcel.drafts), fl_block_of(FL_BLOCK_DEFINITIONS));
    return parcel;
}

void fl_writer_commit(struct fl_writer *writer, int64_t now)
{
    struct fl_catalog *catalog = &writer->batch.catalog;
    writer->now = fl_clamp_time(now);
    fl_stack_batch_tidy(&writer->stacks, writer->now);
    if (writer->now - writer->batch_started >= FOLD_INTERVAL ||
        fl_store_tail_failed(writer->store)) {
        fl_writer_fold(writer);
        return;
    }
    if (totals_due(writer, FL_PARCEL_FOLD))
        fl_writer_fold(writer);
    struct fl_parcel parcel = { .kind = FL_PARCEL_COMMIT, .batch = writer->batch_number };
    note_losses(writer);
    bool afresh = fl_store_lost_fold(writer->store);
    parcel.span_bytes = fl_definitions_draft(catalog, afresh ? 0 : catalog->stamp, &parcel.drafts);
    catalog->stamp++;
    fl_batch_draft(&writer->batch, FL_BATCH_NEW, &parcel.drafts);
    fl_writer_draft_stacks(writer, &parcel, afresh);
    draft_spans(writer, &parcel, false, NULL);
    if (!parcel.drafts.len && !parcel.drafts.failed)
        parcel = sign_of_life(writer);
    writer->tail_bytes += (int64_t)parcel.drafts.len;
    int64_t tail_limit = fl_max(TAIL_BYTES, (int64_t)writer->batch.tables * 4 * FL_KIB);
    if (writer->tail_bytes + TAIL_HEAD_BYTES >
        fl_min(tail_limit, fl_quota_share(writer->max_size))) {
        fl_buffer_free(&parcel.drafts);
        fl_writer_fold(writer);
        if (parcel.span_bytes) /* every commit may be this large, and the tail must still change */
            fl_store_send(writer->store, sign_of_life(writer));
        return;
    }
    fl_store_send(writer->store, parcel);
}
