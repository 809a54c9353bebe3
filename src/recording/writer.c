#include "recording/writer.h"

#include <stdlib.h>

#include "base/array.h"
#include "recording/open_spans.h"
#include "recording/quota.h"
#include "recording/writer_state.h"

enum {
    BATCH_CELLS = 64 << 10, /* ten seconds of eight ranks with their GPUs */
    CELLS_PER_TABLE = 640,  /* about 32 rows, below which a group's fixed costs dominate */
    BATCH_NOTE_BYTES = 128 << 10,
    BATCH_TRACKS = 512,
    BATCH_SPAN_BYTES = 4 << 20,
    BATCH_WORK_BYTES = 4 << 20,
    OPEN_SPAN_BYTES = 1 << 20,
    BYTES_PER_TRACK = 128,
};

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

bool fl_writer_backlogged(struct fl_writer *writer)
{
    return fl_store_backlogged(writer->store);
}

int fl_writer_close(struct fl_writer *writer, int64_t now, int64_t patience)
{
    (void)now; /* the data itself says when the stream ended */
    int result =
        fl_store_close(writer->store, fl_writer_draft_batch(writer, FL_PARCEL_LAST), patience);
    fl_batch_free(&writer->batch);
    fl_stack_batch_free(&writer->stacks);
    fl_span_batch_free(&writer->spans);
    fl_work_batch_free(&writer->work);
    free((void *)writer->layouts);
    free(writer);
    return result;
}
