/* Scans a run's streams, one after another or side by side. */
#include <errno.h>
#include <stdlib.h>

#include "recording/reader_state.h"
#include "recording/work_totals.h"

/* Below this, threads cost more than they save. */
#define WORTH_THREADS (256 * FL_KIB)

struct scan {
    struct fl_reader *reader;
    const struct fl_visitor *visitor;
    struct fl_tally *tally;
    struct fl_work_tally *work;
};

static int scan_stream(void *context, size_t stream)
{
    const struct scan *scan = context;
    struct fl_reader *reader = scan->reader;
    if (!fl_visitor_takes_stream(scan->visitor, &reader->streams[stream]))
        return 0;
    if (reader->selector)
        return fl_selector_scan(reader->selector, stream, scan->visitor, scan->tally, scan->work);
    return fl_stream_scan(&reader->streams[stream], fl_reader_loader(reader), scan->visitor,
                          (struct fl_block_test){ 0 }, scan->tally, scan->work);
}

/* A selection keeps state for all streams together. */
static size_t lanes_for(const struct fl_reader *reader)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < reader->stream_count && bytes < WORTH_THREADS; i++)
        for (size_t at = 0; at < reader->streams[i].file_count; at++)
            bytes += reader->streams[i].files[at].blocks.size;
    return reader->selector || bytes < WORTH_THREADS ? 1 : FL_MAX_LANES;
}

static int in_turn(struct scan *scan)
{
    int result = 0;
    for (size_t i = 0; i < scan->reader->stream_count && !result; i++)
        result = scan_stream(scan, i);
    fl_reader_count_losses(scan->reader);
    return result;
}

struct task {
    const struct fl_run_info *run;
    int (*work)(void *context, size_t stream);
    void *context;
};

static int work_on_host(void *context, size_t host)
{
    const struct task *task = context;
    int result = 0;
    for (const struct fl_stream_info *each = task->run->hosts[host]; each && !result;
         each = each->next_on_host)
        result = task->work(task->context, (size_t)(each - task->run->streams));
    return result;
}

int fl_reader_each_stream(struct fl_reader *reader, int (*work)(void *context, size_t stream),
                          void *context)
{
    int result = fl_in_lanes(lanes_for(reader), reader->info.host_count, work_on_host,
                             &(struct task){ &reader->info, work, context });
    fl_reader_count_losses(reader);
    return result;
}

int fl_reader_scan_stream(struct fl_reader *reader, size_t stream, const struct fl_visitor *visitor)
{
    return scan_stream(&(struct scan){ .reader = reader, .visitor = visitor }, stream);
}

static bool is_taken(uint8_t kind, const struct fl_visitor *visitor)
{
    switch (kind) {
    case FL_BLOCK_ROWS:
        return !visitor || visitor->rows;
    case FL_BLOCK_MARKS:
        return !visitor || visitor->mark;
    case FL_BLOCK_LINES:
        return !visitor || visitor->line;
    case FL_BLOCK_SPANS:
        return !visitor || visitor->spans;
    case FL_BLOCK_SAMPLES:
        return !visitor || visitor->sample;
    case FL_BLOCK_HEAP:
        return !visitor || visitor->heap;
    case FL_BLOCK_WORK:
        return !visitor || visitor->work;
    default:
        return false;
    }
}

int64_t fl_stream_block_extent(const struct fl_stream_block *block,
                               const struct fl_visitor *visitor)
{
    return is_taken(block->found.block.kind, visitor) ? fl_stream_block_size(block) : 0;
}

int64_t fl_reader_extent(const struct fl_reader *reader, const struct fl_visitor *visitor)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < reader->stream_count; i++)
        for (size_t at = 0; at < reader->streams[i].block_count; at++)
            bytes += fl_stream_block_extent(&reader->streams[i].blocks[at], visitor);
    return bytes;
}

int fl_reader_scan(struct fl_reader *reader, const struct fl_visitor *visitor)
{
    struct scan scan = { .reader = reader, .visitor = visitor };
    if (!visitor->stream)
        return visitor->side_by_side && !visitor->progress
                   ? fl_reader_each_stream(reader, scan_stream, &scan)
                   : in_turn(&scan);
    int result = scan_stream(&scan, (size_t)(visitor->stream - reader->stream_infos));
    fl_reader_count_losses(reader);
    return result;
}

struct adding {
    struct fl_reader *reader;
    struct fl_totals *by_stream;
};

static int add_up_stream(void *context, size_t stream)
{
    const struct adding *adding = context;
    struct fl_tally tally = { 0 };
    int result = scan_stream(
        &(struct scan){ adding->reader, &(struct fl_visitor){ 0 }, &tally, NULL }, stream);
    adding->by_stream[stream] = tally.totals;
    tally.totals = (struct fl_totals){ 0 };
    fl_tally_free(&tally);
    return result;
}

static int add_up_side_by_side(struct fl_reader *reader, struct fl_tally *tally)
{
    struct adding adding = { reader, calloc(reader->stream_count, sizeof *adding.by_stream) };
    if (!adding.by_stream)
        return -ENOMEM;
    int result = fl_reader_each_stream(reader, add_up_stream, &adding);
    for (size_t i = 0; i < reader->stream_count; i++) {
        for (size_t at = 0; at < adding.by_stream[i].count && !result; at++)
            result = fl_tally_merge(tally, adding.by_stream[i].items[at]);
        fl_totals_free(&adding.by_stream[i]);
    }
    free(adding.by_stream);
    return result;
}

int fl_reader_totals(struct fl_reader *reader, struct fl_totals *totals)
{
    struct fl_tally tally = { 0 };
    struct scan scan = { reader, &(struct fl_visitor){ 0 }, &tally, NULL };
    int result = reader->info.host_count > 1 && lanes_for(reader) > 1
                     ? add_up_side_by_side(reader, &tally)
                     : in_turn(&scan);
    *totals = tally.totals;
    tally.totals = (struct fl_totals){ 0 };
    fl_tally_free(&tally);
    return result;
}

int fl_reader_work_totals(struct fl_reader *reader, struct fl_work_tally *tally)
{
    *tally = (struct fl_work_tally){ 0 };
    return in_turn(&(struct scan){ reader, &(struct fl_visitor){ 0 }, NULL, tally });
}
