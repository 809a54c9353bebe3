#include "recording/thin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "recording/bucket.h"
#include "recording/decode.h"
#include "recording/definitions.h"
#include "recording/span_decoder.h"
#include "recording/summary.h"
#include "recording/thin_input.h"
#include "recording/totals_block.h"
#include "recording/work_decoder.h"

#define FINEST_RESOLUTION (INT64_C(1) << 30)
#define TOO_BIG (-E2BIG)

enum {
    MAX_RETIRED = 1024,
    FEW_RETIRED = 4,
    BYTES_PER_RETIRED = 512,
    FEW_BUCKETS = 16,
    FLUSH_CELLS = 32 << 10,
    FLUSH_NOTE_BYTES = 64 << 10,
    MAX_LINE = 200,
    MARK_OVERHEAD = 8,
};

struct thinner {
    struct fl_thinning *job;
    struct fl_batch batch;
    struct fl_loader loader;
    struct fl_decoder decoder;
    struct fl_sealer sealer;
    struct fl_buffer drafts;
    struct fl_span_decoder spans;
    struct fl_work_decoder work;
    struct fl_buffer condensed; /* totals and stacks: drafted once, for every attempt */
    struct fl_open_chapter chapter;
    int fd, result;
    size_t retired;         /* how many such tracks to keep */
    size_t tracks_at_prune; /* in the catalog after it was last capped */
    struct fl_block span;   /* the times of all the input */
    int64_t limit;          /* on this attempt's size */
    int64_t definitions_size;
    int64_t mark_bytes, mark_bytes_seen;
    struct {
        struct fl_entry *entry; /* NULL if there is none */
        int64_t time;
        bool unfinished;
        char text[MAX_LINE + 1];
    } line; /* the latest of the current bucket */
};

static void check(struct thinner *thinner, int result)
{
    if (!thinner->result)
        thinner->result = result;
}

static void write_sealed(struct thinner *thinner)
{
    int64_t size = thinner->job->size + (int64_t)thinner->sealer.bytes.len;
    if (size > thinner->limit)
        check(thinner, TOO_BIG);
    if (!thinner->result)
        thinner->result = fl_sealer_write(&thinner->sealer, thinner->fd, thinner->job->size);
    thinner->job->size = size;
    fl_buffer_clear(&thinner->sealer.bytes);
}

static void write_drafts(struct thinner *thinner)
{
    fl_seal_drafts(&thinner->sealer, &thinner->drafts);
    fl_buffer_clear(&thinner->drafts);
    write_sealed(thinner);
}

static void write_batch(struct thinner *thinner)
{
    fl_batch_draft(&thinner->batch, FL_BATCH_ALL, &thinner->drafts);
    fl_batch_clear(&thinner->batch);
    if (!thinner->drafts.failed)
        fl_chapter_grow(&thinner->chapter, &thinner->drafts);
    write_drafts(thinner);
    if (!thinner->result &&
        fl_chapter_close(&thinner->chapter, thinner->fd, thinner->job->size,
                         thinner->job->head.resolution, false, &thinner->sealer)) {
        write_sealed(thinner);
        thinner->chapter = fl_chapter_from(thinner->job->size);
    }
}

static void added(struct thinner *thinner, bool succeeded)
{
    check(thinner, succeeded ? 0 : -ENOMEM);
    if (thinner->batch.cells >= FLUSH_CELLS ||
        fl_batch_note_bytes(&thinner->batch) >= FLUSH_NOTE_BYTES)
        write_batch(thinner);
}

static void take_rows(void *context, struct fl_table *table, const struct fl_rows *rows)
{
    struct thinner *thinner = context;
    int64_t width = thinner->job->head.resolution;
    for (size_t i = 0; i < rows->count && !thinner->result; i++)
        added(thinner, fl_bucket_add(&thinner->batch, table, rows, i, width));
}

static int64_t mark_size(const struct fl_mark *mark)
{
    size_t size = MARK_OVERHEAD + strlen(mark->name);
    for (size_t i = 0; i < mark->attrs.count; i++) {
        const struct fl_attr *attr = &mark->attrs.items[i];
        size += MARK_OVERHEAD + strlen(attr->key) + (attr->text ? strlen(attr->text) : 0);
    }
    return (int64_t)size;
}

static void measure_mark(void *context, struct fl_entry *entry, const struct fl_mark *mark)
{
    (void)entry;
    ((struct thinner *)context)->mark_bytes += mark_size(mark);
}

/* When marks are too many, the oldest and the newest stay. */
static void take_mark(void *context, struct fl_entry *entry, const struct fl_mark *mark)
{
    struct thinner *thinner = context;
    int64_t share = thinner->job->budget / 8, before = thinner->mark_bytes_seen;
    thinner->mark_bytes_seen += mark_size(mark);
    if (thinner->mark_bytes <= 2 * share || thinner->mark_bytes_seen <= share ||
        before >= thinner->mark_bytes - share)
        added(thinner, fl_batch_mark(&thinner->batch, entry, mark->time, mark->name, mark->attrs));
}

static void flush_line(struct thinner *thinner)
{
    const char *text = thinner->line.text;
    if (thinner->line.entry)
        added(thinner, fl_batch_line(&thinner->batch, thinner->line.entry, thinner->line.time, text,
                                     strlen(text), thinner->line.unfinished));
    thinner->line.entry = NULL;
}

static void take_line(void *context, struct fl_entry *entry, const struct fl_line *line,
                      bool unfinished)
{
    struct thinner *thinner = context;
    if (thinner->line.time < fl_bucket_start(line->time, thinner->job->head.resolution))
        flush_line(thinner);
    thinner->line.entry = entry;
    thinner->line.time = line->time;
    thinner->line.unfinished = unfinished;
    size_t len = strnlen(line->text, MAX_LINE);
    memcpy(thinner->line.text, line->text, len);
    thinner->line.text[len] = '\0';
}

static void cap_retired(struct thinner *thinner)
{
    fl_catalog_cap_retired(&thinner->batch.catalog, thinner->retired);
    thinner->tracks_at_prune = thinner->batch.catalog.count;
}

static int read_definitions(void *context, const struct fl_input_block *input)
{
    struct thinner *thinner = context;
    const struct fl_found *found = &input->found;
    fl_block_cover(&thinner->span, found->block.first, found->block.last);
    if (found->block.kind != FL_BLOCK_DEFINITIONS)
        return 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(input->file, &thinner->loader, found, &payload);
    if (!result)
        result = fl_definitions_apply(&thinner->batch.catalog, payload);
    if (thinner->batch.catalog.count > thinner->tracks_at_prune + MAX_RETIRED / 2)
        cap_retired(thinner);
    return result;
}

static int read_data(void *context, const struct fl_input_block *input)
{
    struct thinner *thinner = context;
    const struct fl_found *found = &input->found;
    if (!fl_decoder_wants(&thinner->decoder, found->block.kind))
        return 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(input->file, &thinner->loader, found, &payload);
    if (!result)
        result = fl_decode(&thinner->decoder, found->block.kind, payload);
    return thinner->result ? thinner->result : result;
}

static void read_input(struct thinner *thinner, int (*read)(void *, const struct fl_input_block *))
{
    if (!thinner->result)
        check(thinner, fl_thin_read(thinner->job, &thinner->loader, read, thinner));
}

static void read_with(struct thinner *thinner, struct fl_decoder callbacks)
{
    thinner->decoder = callbacks;
    thinner->decoder.catalog = &thinner->batch.catalog;
    thinner->decoder.context = thinner;
    read_input(thinner, read_data);
    fl_decoder_free(&thinner->decoder);
}

static int add_up(void *context, const struct fl_input_block *input)
{
    struct thinner *thinner = context;
    const struct fl_found *found = &input->found;
    bool work = fl_work_decoder_wants(&thinner->work, found->block.kind);
    if (!work && !fl_span_decoder_wants(&thinner->spans, found->block.kind))
        return 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(input->file, &thinner->loader, found, &payload);
    if (!result)
        result = work ? fl_decode_work(&thinner->work, found->block.kind, payload)
                      : fl_decode_spans(&thinner->spans, found->block.kind, payload);
    if (result == -EBADMSG)
        thinner->batch.catalog.unreadable += found->block.events;
    return result;
}

static void draft_totals(struct thinner *thinner)
{
    struct fl_work_tally work = { 0 };
    thinner->work = (struct fl_work_decoder){ .tally = &work };
    struct fl_tally tally = { 0 };
    thinner->spans =
        (struct fl_span_decoder){ .catalog = &thinner->batch.catalog, .tally = &tally };
    read_input(thinner, add_up);
    fl_work_decoder_free(&thinner->work);
    fl_span_decoder_free(&thinner->spans);
    if (!thinner->result)
        fl_totals_draft(&tally, thinner->job->totals_budget, &thinner->condensed);
    fl_tally_free(&tally);
    fl_work_tally_draft(&work, thinner->job->work_budget, &thinner->condensed);
}

static void write_definitions(struct thinner *thinner)
{
    fl_definitions_draft(&thinner->batch.catalog, 0, &thinner->drafts);
    write_drafts(thinner);
}

static void write_archive(struct thinner *thinner)
{
    struct fl_catalog *catalog = &thinner->batch.catalog;
    fl_batch_clear(&thinner->batch);
    fl_catalog_rewind(catalog);
    thinner->job->size = thinner->mark_bytes = thinner->mark_bytes_seen = 0;
    thinner->sealer.sequence = 0;
    thinner->line.entry = NULL;
    thinner->result = ftruncate(thinner->fd, 0) ? -errno : 0;

    fl_seal_head(&thinner->sealer, &thinner->job->head);
    write_definitions(thinner);
    thinner->definitions_size = thinner->job->size;
    fl_seal_drafts(&thinner->sealer, &thinner->condensed);
    write_sealed(thinner);
    thinner->chapter = fl_chapter_from(thinner->job->size);
    read_with(thinner, (struct fl_decoder){ .mark = measure_mark });
    read_with(thinner,
              (struct fl_decoder){ .rows = take_rows, .mark = take_mark, .line = take_line });
    flush_line(thinner);
    for (size_t i = 0; i < catalog->count; i++)
        for (struct fl_table *table = catalog->entries[i]->tables; table; table = table->next)
            added(thinner, fl_bucket_flush(&thinner->batch, table));
    write_batch(thinner);
    write_definitions(thinner);
    fl_seal_end(&thinner->sealer, (struct fl_end){ .continues = true, .lost = catalog->lost });
    write_sealed(thinner);
}

static int64_t duration_of(const struct thinner *thinner)
{
    return fl_or(thinner->span.last, 0) - fl_or(thinner->span.first, 0);
}

/* Gives up some detail for the next attempt: retired tracks when they crowd out the rest,
 * otherwise resolution. Live tracks stay even if they alone exceed the budget. */
static void coarsen(struct thinner *thinner)
{
    struct fl_thinning *job = thinner->job;
    int64_t span = duration_of(thinner);
    int64_t buckets = job->head.resolution < FL_MAX_TIME ? span / job->head.resolution : 0;
    bool crowded = thinner->definitions_size > job->budget / 5 || buckets < FEW_BUCKETS;
    thinner->retired = fl_catalog_cap_retired(&thinner->batch.catalog, thinner->retired);
    if ((crowded && thinner->retired > FEW_RETIRED) || (!buckets && thinner->retired)) {
        thinner->retired /= 2;
        cap_retired(thinner);
    } else if (buckets) {
        job->head.resolution *= 2;
    } else {
        thinner->limit = INT64_MAX;
    }
}

static int fill_archive(struct fl_thinning *job, int fd)
{
    struct thinner thinner = {
        .job = job,
        .fd = fd,
        .retired = (size_t)fl_min(MAX_RETIRED, job->budget / BYTES_PER_RETIRED),
        .span = fl_block_of(FL_BLOCK_ROWS),
        .limit = job->budget,
    };
    thinner.sealer.codec = &thinner.loader.codec;
    job->head.resolution = fl_max(job->head.resolution, FINEST_RESOLUTION);
    read_input(&thinner, read_definitions);
    draft_totals(&thinner);
    cap_retired(&thinner);
    if (!thinner.result)
        thinner.result = fl_thin_read_stacks(job, &thinner.loader, &thinner.batch.catalog,
                                             duration_of(&thinner), &thinner.condensed);
    if (!thinner.result)
        write_archive(&thinner);
    while (thinner.result == TOO_BIG) {
        coarsen(&thinner);
        write_archive(&thinner);
    }
    fl_batch_free(&thinner.batch);
    fl_loader_free(&thinner.loader);
    fl_buffer_free(&thinner.sealer.bytes);
    fl_buffer_free(&thinner.drafts);
    fl_buffer_free(&thinner.condensed);
    return thinner.result;
}

int fl_thin(struct fl_thinning *thinning)
{
    const struct fl_head *head = &thinning->head;
    int folder = thinning->folder;
    struct fl_file_name draft = fl_file_name(head->stream, FL_FILE_UNFINISHED_ARCHIVE, head->index);
    struct fl_file_name final = fl_file_name(head->stream, FL_FILE_ARCHIVE, head->index);
    int fd = openat(folder, draft.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int result = fill_archive(thinning, fd);
    if (!result && (fsync(fd) || renameat(folder, draft.text, folder, final.text)))
        result = -errno;
    fl_close(&fd);
    if (result) {
        unlinkat(folder, draft.text, 0);
        return result;
    }
    for (uint32_t index = thinning->archived; index <= head->index; index++)
        unlinkat(folder, fl_thin_input_name(thinning, index).text, 0);
    return 0;
}
