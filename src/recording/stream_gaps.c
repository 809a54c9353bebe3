/* Counts what is missing from a stream, and puts it into words. */
#include <errno.h>
#include <inttypes.h>

#include "base/array.h"
#include "recording/clocks/drift.h"
#include "recording/stream.h"

int fl_stream_add_gap(struct fl_stream *stream, struct fl_gap gap)
{
    stream->unreadable += gap.lost.events ? gap.lost.events : 1;
    if (stream->gap_count < FL_GAPS_KEPT) {
        if (!FL_RESERVE(stream->gaps, stream->gap_capacity, stream->gap_count + 1))
            return -ENOMEM;
        stream->gaps[stream->gap_count] = gap;
    }
    stream->gap_count++;
    return 0;
}

/* The times of the nearest batch that has any, going from block `at` by `step`. Its blocks cover
 * the same stretch, and some of them may be in the gap. */
static struct fl_block neighbour(const struct fl_stream *stream, size_t at, size_t step)
{
    struct fl_block range = fl_block_of(FL_BLOCK_ROWS);
    for (; at < stream->block_count; at += step) {
        const struct fl_block *block = &stream->blocks[at].found.block;
        if (range.first != FL_UNKNOWN && (block->batch != range.batch || !block->batch))
            break;
        range.batch = block->batch;
        if (block->events)
            fl_block_cover(&range, block->first, block->last);
    }
    return range;
}

static void describe_times(const struct fl_stream *stream, const struct fl_gap *gap,
                           struct fl_buffer *out)
{
    int64_t first = gap->lost.first, last = gap->lost.last;
    if (first == FL_UNKNOWN) {
        first = neighbour(stream, gap->position - 1, SIZE_MAX).first;
        last = neighbour(stream, gap->position, 1).last;
    }
    struct fl_label from = { "the start" }, to = { "the end" };
    if (first != FL_UNKNOWN)
        from = fl_duration(fl_stream_run_time(stream, first));
    if (last != FL_UNKNOWN)
        to = fl_duration(fl_stream_run_time(stream, last));
    fl_buffer_printf(out, "; data is missing between %s and %s", from.text, to.text);
}

void fl_stream_describe_gap(const struct fl_stream *stream, const struct fl_gap *gap,
                            struct fl_buffer *out)
{
    fl_buffer_puts(out, gap->file.text);
    if (gap->kind == FL_GAP_DAMAGED)
        fl_buffer_printf(out, " has %s of damage", fl_size(gap->amount).text);
    else if (gap->kind == FL_GAP_REMOVED)
        fl_buffer_printf(out, " lacks %" PRId64 " of its blocks", gap->amount);
    else if (gap->kind == FL_GAP_CUT && gap->amount)
        fl_buffer_printf(out, " is cut short after %s", fl_size(gap->amount).text);
    else if (gap->kind == FL_GAP_CUT)
        fl_buffer_puts(out, " holds nothing readable");
    else if (gap->amount > 1)
        fl_buffer_printf(out, " and the %" PRId64 " after it are gone", gap->amount - 1);
    else
        fl_buffer_puts(out, " is gone");
    describe_times(stream, gap, out);
}
