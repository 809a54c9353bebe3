/* Scans a run's streams, one after another or side by side. */
#include "recording/reader_state.h"
#include "recording/work_totals.h"

struct scan {
    struct fl_reader *reader;
    const struct fl_visitor *visitor;
    struct fl_tally *tally;
    struct fl_work_tally *work;
};

bool fl_scan_includes(const struct fl_reader *reader, const struct fl_visitor *visitor,
                      size_t stream)
{
    return (!visitor->stream || visitor->stream == &reader->stream_infos[stream]) &&
           fl_visitor_takes_stream(visitor, &reader->streams[stream]);
}

static int scan_stream(void *context, size_t stream)
{
    const struct scan *scan = context;
    struct fl_reader *reader = scan->reader;
    if (!fl_scan_includes(reader, scan->visitor, stream))
        return 0;
    return fl_stream_scan(&reader->streams[stream], fl_reader_loader(reader), scan->visitor,
                          (struct fl_block_test){ 0 }, scan->tally, scan->work);
}

static int scan(struct fl_reader *reader, const struct fl_visitor *visitor, struct fl_tally *tally,
                struct fl_work_tally *work)
{
    size_t lanes = visitor->side_by_side && !visitor->progress ? FL_MAX_LANES : 1;
    int result = reader->selector ? fl_selector_scan(reader->selector, visitor, tally, work)
                                  : fl_in_lanes(lanes, reader->stream_count, scan_stream,
                                                &(struct scan){ reader, visitor, tally, work });
    fl_reader_count_losses(reader);
    return result;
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
    return scan(reader, visitor, NULL, NULL);
}

int fl_reader_totals(struct fl_reader *reader, struct fl_totals *totals)
{
    struct fl_tally tally = { 0 };
    int result = scan(reader, &(struct fl_visitor){ 0 }, &tally, NULL);
    *totals = tally.totals;
    tally.totals = (struct fl_totals){ 0 };
    fl_tally_free(&tally);
    return result;
}

int fl_reader_work_totals(struct fl_reader *reader, struct fl_work_tally *tally)
{
    *tally = (struct fl_work_tally){ 0 };
    return scan(reader, &(struct fl_visitor){ 0 }, NULL, tally);
}
