#include "recording/writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/definitions.h"
#include "recording/following.h"
#include "recording/open_spans.h"
#include "recording/quota.h"
#include "recording/writer_state.h"

#define FOLD_INTERVAL (10 * FL_SECOND)
#define WAIT_PER_TOTAL (200 * FL_MICROSECOND)

enum {
    BATCH_CELLS = 64 << 10, /* ten seconds of eight ranks with their GPUs */
    CELLS_PER_TABLE = 640,  /* about 32 rows, below which a group's fixed costs dominate */
    BATCH_NOTE_BYTES = 128 << 10,
    BATCH_TRACKS = 512,
    BATCH_SPAN_BYTES = 4 << 20,
    BATCH_WORK_BYTES = 4 << 20,
    OPEN_SPAN_BYTES = 1 << 20,
    BYTES_PER_TRACK = 128,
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
static struct fl_parcel draft_batch(struct fl_writer *writer, enum fl_parcel_kind kind)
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
    fl_store_send(writer->store, draft_batch(writer, opening ? FL_PARCEL_OPENING : FL_PARCEL_FOLD));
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

/* Follows each addition to the batch. */
static void added(struct fl_writer *writer, bool succeeded)
{
    const struct fl_batch *batch = &writer->batch;
    if (!succeeded)
        fl_writer_lost(writer, 1);
    int64_t cells = fl_max(BATCH_CELLS, (int64_t)batch->tables * CELLS_PER_TABLE);
    if ((int64_t)batch->cells >= fl_writer_scaled(writer, fl_min(cells, FL_MAX_CELLS / 2)) ||
        (int64_t)fl_batch_note_bytes(batch) >= fl_writer_scaled(writer, BATCH_NOTE_BYTES) ||
        writer->new_tracks * BYTES_PER_TRACK >=
            fl_writer_scaled(writer, (int64_t)BATCH_TRACKS * BYTES_PER_TRACK))
        fl_writer_fold(writer);
}

/* Returns a writer that lacks only its store. */
static struct fl_writer *create(int64_t max_size)
{
    struct fl_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->max_size = writer->work.max_size = max_size;
    writer->work.encoder.texts = &writer->spans.encoder.scopes;
    writer->batch_number = 1;
    writer->earliest = INT64_MIN;
    if (fl_writer_scope(writer, &fl_other_scopes) != FL_NO_ID)
        return writer;
    fl_span_batch_free(&writer->spans);
    free(writer);
    return NULL;
}

static struct fl_writer *start(struct fl_writer *writer, struct fl_store *store)
{
    if (!store) {
        fl_span_batch_free(&writer->spans);
        free(writer);
        return NULL;
    }
    writer->store = store;
    fl_stack_batch_init(&writer->stacks);
    fl_writer_commit(writer, 0); /* tells readers who is recording */
    return writer;
}

struct fl_writer *fl_writer_open(const struct fl_writer_options *options)
{
    struct fl_writer_options checked = *options;
    checked.max_size = fl_max(options->max_size, FL_MIN_MAX_SIZE);
    struct fl_writer *writer = create(checked.max_size);
    return writer ? start(writer, fl_store_open(&checked)) : NULL;
}

struct fl_writer *fl_writer_open_file(const struct fl_file_options *options)
{
    struct fl_writer *writer = create(INT64_MAX / 2);
    if (!writer)
        return NULL;
    writer->batch.hasty = options->hasty;
    writer->copying = options->copying;
    writer = start(writer, fl_store_open_file(options));
    if (writer && options->copying)
        writer->stacks.parts.limit = SIZE_MAX / 2;
    return writer;
}

uint32_t fl_writer_track(struct fl_writer *writer, const char *kind, uint32_t parent,
                         struct fl_attrs attrs)
{
    struct fl_catalog *catalog = &writer->batch.catalog;
    uint32_t id = writer->last_track + 1;
    struct fl_entry *entry =
        id ? fl_catalog_add(catalog, id, parent < id ? parent : 0, kind) : NULL;
    if (entry) {
        writer->last_track = id;
        writer->new_tracks++;
    }
    added(writer, entry && fl_catalog_annotate(catalog, entry, attrs) == 0);
    return entry ? id : 0;
}

void fl_writer_annotate(struct fl_writer *writer, uint32_t track, struct fl_attrs attrs)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    added(writer, entry && fl_catalog_annotate(&writer->batch.catalog, entry, attrs) == 0);
}

void fl_writer_retire(struct fl_writer *writer, uint32_t track, int64_t importance)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    if (entry)
        fl_catalog_retire(&writer->batch.catalog, entry, importance);
}

static bool find_layout(struct fl_writer *writer, const struct fl_layout *layout, uint32_t *id)
{
    for (*id = 0; *id < writer->layout_count; ++*id)
        if (writer->layouts[*id] == layout)
            return true;
    if (*id == FL_MAX_LAYOUTS || layout->column_count > FL_MAX_COLUMNS ||
        !FL_RESERVE(writer->layouts, writer->layout_capacity, writer->layout_count + 1) ||
        fl_catalog_add_layout(&writer->batch.catalog, *id, layout))
        return false;
    writer->layouts[writer->layout_count++] = layout;
    return true;
}

static struct fl_table *find_table(struct fl_writer *writer, struct fl_entry *entry,
                                   const struct fl_layout *layout)
{
    for (struct fl_table *table = entry->tables; table; table = table->next)
        if (writer->layouts[table->layout_id] == layout)
            return table;
    uint32_t id;
    if (!find_layout(writer, layout, &id))
        return NULL;
    return fl_catalog_table(&writer->batch.catalog, entry, id);
}

void fl_writer_row(struct fl_writer *writer, uint32_t track, const struct fl_layout *layout,
                   int64_t time, const int64_t *values)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    struct fl_table *table = entry ? find_table(writer, entry, layout) : NULL;
    time = fl_max(time, writer->earliest);
    added(writer, table && fl_batch_row(&writer->batch, table, time, values));
}

void fl_writer_mark(struct fl_writer *writer, uint32_t track, int64_t time, const char *name,
                    struct fl_attrs attrs)
{
    const struct fl_entry *entry = fl_writer_live_track(writer, track);
    time = fl_max(time, writer->earliest);
    added(writer, entry && fl_batch_mark(&writer->batch, entry, time, name, attrs));
}

void fl_writer_line(struct fl_writer *writer, uint32_t track, int64_t time, const char *text,
                    size_t len, bool unfinished)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    len = (size_t)fl_writer_scaled(writer, (int64_t)len);
    time = fl_max(time, writer->earliest);
    added(writer, entry && fl_batch_line(&writer->batch, entry, time, text, len, unfinished));
}

uint32_t fl_writer_scope(struct fl_writer *writer, const struct fl_scope *scope)
{
    return fl_span_encoder_scope(&writer->spans.encoder, scope);
}

static void add_spans(struct fl_writer *writer, uint32_t track, const struct fl_span *spans,
                      size_t count, struct fl_attrs attrs)
{
    struct fl_span_encoder *encoder = &writer->spans.encoder;
    struct fl_catalog *catalog = &writer->batch.catalog;
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    int64_t rank = entry ? fl_catalog_rank(catalog, entry) : FL_UNKNOWN;
    size_t limit = (size_t)fl_writer_scaled(writer, BATCH_SPAN_BYTES);
    for (size_t taken = 1; entry && count && taken; spans += taken, count -= taken) {
        if (fl_span_batch_totalling(&writer->spans) ||
            (!fl_span_encoder_count(encoder) && fl_store_full_of_spans(writer->store))) {
            taken = fl_span_batch_total(&writer->spans, rank, spans, count, attrs);
            catalog->totalled += 2 * taken;
            catalog->totalled_stamp = catalog->stamp;
        } else {
            taken = fl_span_encoder_add(encoder, track, rank, spans, count, attrs, limit);
        }
        if (fl_span_encoder_full(encoder, limit))
            fl_writer_fold(writer);
    }
    if (count)
        fl_writer_lost(writer, 2 * count);
}

void fl_writer_spans(struct fl_writer *writer, uint32_t track, const struct fl_span *spans,
                     size_t count)
{
    add_spans(writer, track, spans, count, (struct fl_attrs){ 0 });
}

void fl_writer_span_with(struct fl_writer *writer, uint32_t track, const struct fl_span *span,
                         struct fl_attrs attrs)
{
    add_spans(writer, track, span, 1, attrs);
}

void fl_writer_open_spans(struct fl_writer *writer, uint32_t track, const struct fl_span *spans,
                          size_t count)
{
    struct fl_entry *entry = fl_writer_live_track(writer, track);
    if (!entry ||
        fl_open_spans_set(&writer->batch.catalog, entry, &writer->spans.encoder.scopes, spans,
                          count, (size_t)fl_writer_scaled(writer, OPEN_SPAN_BYTES)))
        fl_writer_lost(writer, count);
}

void fl_writer_work(struct fl_writer *writer, uint32_t track, const struct fl_work *work)
{
    struct fl_work_batch *batch = &writer->work;
    struct fl_catalog *catalog = &writer->batch.catalog;
    if (!fl_writer_live_track(writer, track) ||
        !fl_work_encoder_add(&batch->encoder, track, work)) {
        fl_writer_lost(writer, 1);
        return;
    }
    if (batch->holding) {
        catalog->totalled++;
        catalog->totalled_stamp = catalog->stamp;
    }
    if (!fl_work_encoder_full(&batch->encoder, (size_t)fl_writer_scaled(writer, BATCH_WORK_BYTES)))
        return;
    if (batch->holding)
        fl_writer_lost(writer, fl_work_batch_set_aside(batch));
    else
        fl_writer_fold(writer);
}

void fl_writer_clock(struct fl_writer *writer, int64_t time, int64_t offset, int64_t uncertainty,
                     enum fl_clock_source source)
{
    struct fl_clock_log *log = fl_catalog_clock(&writer->batch.catalog, source);
    if (log)
        fl_clock_log_add(log, (struct fl_clock_reading){ time, offset, uncertainty });
}

void fl_writer_lost(struct fl_writer *writer, uint64_t events)
{
    fl_store_lose(writer->store, events);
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

bool fl_writer_backlogged(struct fl_writer *writer)
{
    return fl_store_backlogged(writer->store);
}

int fl_writer_close(struct fl_writer *writer, int64_t now, int64_t patience)
{
    (void)now; /* the data itself says when the stream ended */
    int result = fl_store_close(writer->store, draft_batch(writer, FL_PARCEL_LAST), patience);
    fl_batch_free(&writer->batch);
    fl_stack_batch_free(&writer->stacks);
    fl_span_batch_free(&writer->spans);
    fl_work_batch_free(&writer->work);
    free((void *)writer->layouts);
    free(writer);
    return result;
}
