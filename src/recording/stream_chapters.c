/* Ties summaries to the blocks that they stand for, and chooses those that a visitor can bear. */
#include <errno.h>

#include "base/array.h"
#include "recording/clocks/drift.h"
#include "recording/span_decoder.h"
#include "recording/stream.h"

int fl_stream_add_summary(struct fl_stream *stream, const struct fl_stream_file *file,
                          const struct fl_found *found)
{
    if (!FL_RESERVE(stream->summaries, stream->summary_capacity, stream->summary_count + 1))
        return -ENOMEM;
    stream->summaries[stream->summary_count++] =
        (struct fl_stream_block){ *found, fl_found_end(found), file, 0, false };
    return 0;
}

/* Returns how many blocks the summaries have. Those of unknown kinds are left out. */
static size_t read_listing(struct fl_cursor *in, struct fl_chapter *chapter)
{
    size_t blocks = 0;
    while (in->left) {
        uint64_t kind = fl_get_unsigned(in);
        struct fl_summary summary = { (enum fl_summary_kind)kind, blocks, 0, 0 };
        blocks += summary.count = fl_get_at_most(in, UINT16_MAX);
        summary.resolution = fl_get_signed(in);
        if (kind >= FL_SUMMARY_EXTREMES && kind <= FL_SUMMARY_HEAP && summary.resolution >= 0 &&
            chapter->summary_count < FL_COUNT(chapter->summaries))
            chapter->summaries[chapter->summary_count++] = summary;
    }
    return blocks;
}

/* Whether the summaries' blocks are the last that were found, and lead up to `end` without a gap.
 * Moves *end back to where they begin. */
static bool find_summaries(const struct fl_stream *stream, const struct fl_stream_file *file,
                           size_t blocks, int64_t *end)
{
    for (size_t i = stream->summary_count; blocks; blocks--) {
        if (!i-- || stream->summaries[i].file != file || stream->summaries[i].end != *end)
            return false;
        *end = stream->summaries[i].found.offset;
    }
    return true;
}

int fl_stream_add_chapter(struct fl_stream *stream, const struct fl_stream_file *file,
                          const struct fl_found *found, struct fl_cursor in, int64_t intact_from)
{
    struct fl_chapter chapter = { .first = stream->block_count,
                                  .end = stream->block_count,
                                  .span = fl_block_of(FL_BLOCK_CHAPTER) };
    int64_t size = fl_get_at_most(&in, UINT32_MAX), end = found->offset;
    size_t blocks = read_listing(&in, &chapter);
    if (in.failed || !find_summaries(stream, file, blocks, &end) || end - size < intact_from)
        return 0;
    for (size_t i = 0; i < chapter.summary_count; i++)
        chapter.summaries[i].first += stream->summary_count - blocks;
    size_t taken = stream->chapter_count ? stream->chapters[stream->chapter_count - 1].end : 0;
    for (; chapter.first; chapter.first--) {
        const struct fl_stream_block *block = &stream->blocks[chapter.first - 1];
        if (block->file != file || block->end <= end - size)
            break;
        /* A run of spans may reach in from before. */
        if (chapter.first <= taken || block->found.offset < end - size || block->end > end)
            return 0;
        uint8_t kind = block->found.block.kind;
        chapter.kinds |= fl_kind_bit(kind);
        chapter.timeless |= block->found.block.first == FL_UNKNOWN ? fl_kind_bit(kind) : 0;
        fl_block_cover(&chapter.span, block->found.block.first, block->found.block.last);
    }
    if (chapter.span.first == FL_UNKNOWN)
        return 0;
    if (!FL_RESERVE(stream->chapters, stream->chapter_capacity, stream->chapter_count + 1))
        return -ENOMEM;
    stream->chapters[stream->chapter_count++] = chapter;
    return 0;
}

struct fl_time_range fl_chapter_times(const struct fl_stream *stream,
                                      const struct fl_chapter *chapter)
{
    return (struct fl_time_range){ fl_stream_run_time(stream, chapter->span.first),
                                   fl_stream_run_time(stream, chapter->span.last) };
}

int64_t fl_chapter_resolution(const struct fl_stream *stream, const struct fl_chapter *chapter,
                              const struct fl_visitor *visitor)
{
    if (!visitor->fineness.resolution || !stream->catalog.count)
        return visitor->resolution;
    return visitor->fineness.resolution(visitor->fineness.context,
                                        stream->catalog.entries[0]->track.stream,
                                        fl_chapter_times(stream, chapter));
}

const struct fl_summary *fl_chapter_summary(const struct fl_chapter *chapter,
                                            enum fl_summary_kind kind, int64_t resolution)
{
    const struct fl_summary *best = NULL;
    for (const struct fl_summary *each = chapter->summaries;
         resolution > 0 && each < chapter->summaries + chapter->summary_count; each++)
        if (each->kind == kind && each->resolution <= resolution &&
            (!best || each->resolution > best->resolution))
            best = each;
    return best;
}

int fl_offer_summed_spans(struct fl_stream *stream, struct fl_loader *loader,
                          const struct fl_summary *totals, const struct fl_visitor *visitor)
{
    struct fl_tally tally = { 0 };
    struct fl_span_decoder decoder = { &stream->catalog, stream->shift, .tally = &tally };
    int result = 0;
    for (size_t i = 0; i < totals->count && !result; i++) {
        const struct fl_stream_block *block = &stream->summaries[totals->first + i];
        struct fl_cursor payload;
        result = fl_block_file_load(&block->file->blocks, loader, &block->found, &payload);
        result = result ? result : fl_decode_summed_tracks(&decoder, payload);
    }
    bool taken = !result && visitor->instead_of_spans(visitor->context, &tally.totals);
    fl_tally_free(&tally);
    return result == -ENOMEM ? result : taken;
}
