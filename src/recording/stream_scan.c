/* Delivers a stream's data to a visitor. */
#include <errno.h>

#include "recording/clocks/drift.h"
#include "recording/decode.h"
#include "recording/span_decoder.h"
#include "recording/stack_decoder.h"
#include "recording/stream.h"
#include "recording/work_decoder.h"

struct scan {
    struct fl_stream *stream;
    struct fl_loader *loader;
    const struct fl_visitor *visitor;
    struct fl_block_test skips;
    struct fl_decoder decoder;
    struct fl_span_decoder spans;
    struct fl_stack_decoder stacks;
    struct fl_work_decoder work;
    uint64_t line; /* the place of the latest: its block's number, then its own within that */
    size_t finished_lines, first_lines; /* the second is the first block whose lines are wanted */
    uint64_t wanted_kinds;
    uint64_t wanted_tracks, seen_tracks; /* as in fl_stream_block */
};

static bool is_listed(const char *list, const char *name)
{
    for (const char *at = list; *at; at += *at == ' ') {
        size_t same = 0;
        while (name[same] && at[same] == name[same])
            same++;
        if (!name[same] && (!at[same] || at[same] == ' '))
            return true;
        while (*at && *at != ' ')
            at++;
    }
    return false;
}

bool fl_visitor_takes(const struct fl_visitor *visitor, const struct fl_track *track,
                      const struct fl_layout *layout)
{
    /* A track that a selection hides has no index. */
    if (visitor->tracks &&
        (((const struct fl_entry *)track)->hidden || !visitor->tracks[track->index]))
        return false;
    return !layout || !visitor->layouts || is_listed(visitor->layouts, layout->name);
}

static bool has_layouts(const struct fl_visitor *visitor, const struct fl_catalog *catalog)
{
    for (size_t i = 0; visitor->layouts && i < catalog->layout_count; i++)
        if (catalog->layouts[i].layout &&
            is_listed(visitor->layouts, catalog->layouts[i].layout->name))
            return true;
    return !visitor->layouts;
}

bool fl_visitor_takes_stream(const struct fl_visitor *visitor, const struct fl_stream *stream)
{
    for (size_t i = 0; visitor->tracks && i < stream->catalog.count; i++)
        if (fl_visitor_takes(visitor, &stream->catalog.entries[i]->track, NULL))
            return true;
    return !visitor->tracks;
}

static bool is_out_of_range(const struct scan *scan, const struct fl_block *block)
{
    const struct fl_time_range *range = scan->visitor->range;
    if (!range || block->first == FL_UNKNOWN)
        return false;
    /* What a heap holds is known only from all its changes. */
    bool lasts = block->kind == FL_BLOCK_HEAP || block->kind == FL_BLOCK_LIVE;
    return fl_stream_run_time(scan->stream, block->first) > range->to ||
           (!lasts && fl_stream_run_time(scan->stream, block->last) < range->from);
}

static bool is_skipped(const struct scan *scan, size_t at, const struct fl_block *block)
{
    return is_out_of_range(scan, block) ||
           (scan->skips.holds && scan->skips.holds(scan->skips.context, at, block));
}

static int decode_spans(struct scan *scan, size_t at)
{
    struct fl_stream_block *block = &scan->stream->blocks[at];
    if (is_skipped(scan, at, &block->found.block))
        return 0;
    const struct fl_block_file *file = &block->file->blocks;
    bool counted = block->malformed;
    int result = 0;
    for (int64_t offset = block->found.offset; offset < block->end && !result;) {
        struct fl_found found;
        struct fl_cursor payload;
        result = fl_block_file_skim(file, scan->loader, &offset, &found);
        if (result) /* the file was cut after it was opened */
            found.block.events = 0;
        else if (is_skipped(scan, at, &found.block))
            continue;
        if (!result)
            result = fl_block_file_load(file, scan->loader, &found, &payload);
        if (!result)
            result = fl_decode_spans(&scan->spans, block->found.block.kind, payload);
        if (result == -EBADMSG || result == -ENODATA) {
            scan->stream->unreadable += counted ? 0 : found.block.events + !found.block.events;
            block->malformed = true;
            offset = result == -ENODATA ? block->end : offset;
            result = 0;
        }
    }
    return result;
}

/* `kind` is the one whose payload it has, or SPANS for a summary's totals. */
static int decode_as(struct scan *scan, struct fl_stream_block *block, uint8_t kind)
{
    const struct fl_found *found = &block->found;
    if (block->tracks && !(block->tracks & scan->wanted_tracks))
        return 0;
    scan->seen_tracks = 0;
    struct fl_cursor payload;
    int result = fl_block_file_load(&block->file->blocks, scan->loader, found, &payload);
    if (!result && fl_stack_decoder_wants(&scan->stacks, kind))
        result =
            fl_decode_stacks(&scan->stacks, kind, payload, block->file->kind == FL_FILE_ARCHIVE);
    else if (!result && fl_work_decoder_wants(&scan->work, kind))
        result = fl_decode_work(&scan->work, kind, payload);
    else if (!result && kind == FL_BLOCK_SPANS)
        result = fl_decode_summed_spans(&scan->spans, payload);
    else if (!result)
        result = fl_decode(&scan->decoder, kind, payload);
    block->tracks = result ? 0 : scan->seen_tracks;
    if (result != -EBADMSG)
        return result;
    if (!block->malformed)
        scan->stream->unreadable += found->block.events ? found->block.events : 1;
    block->malformed = true;
    return 0;
}

static bool wants(const struct scan *scan, uint8_t kind)
{
    return fl_stack_decoder_wants(&scan->stacks, kind) ||
           fl_work_decoder_wants(&scan->work, kind) || fl_decoder_wants(&scan->decoder, kind);
}

static int decode_block(struct scan *scan, size_t at)
{
    struct fl_stream_block *block = &scan->stream->blocks[at];
    if (!wants(scan, block->found.block.kind) || is_skipped(scan, at, &block->found.block))
        return 0;
    scan->line = (uint64_t)at << 32;
    return decode_as(scan, block, block->found.block.kind);
}

/* Takes the kinds that the summary stands for off *left. It may be NULL. */
static int decode_summary(struct scan *scan, const struct fl_summary *summary, uint64_t *left)
{
    uint64_t kinds = summary ? fl_summarised_kinds(summary->kind) : 0;
    int result = 0;
    for (size_t i = 0; *left & kinds && i < summary->count && !result; i++)
        result = decode_as(scan, &scan->stream->summaries[summary->first + i],
                           (uint8_t)__builtin_ctzll(kinds));
    *left &= ~kinds;
    return result;
}

static bool misses_overlap(const struct scan *scan, const struct fl_chapter *chapter,
                           const struct fl_summary *totals)
{
    const struct fl_time_range *overlap = scan->visitor->overlap;
    const struct fl_stream *stream = scan->stream;
    if (!overlap || scan->spans.tally)
        return false;
    return fl_chapter_times(stream, chapter).to < overlap->from ||
           (totals && totals->count &&
            fl_stream_run_time(stream, stream->summaries[totals->first].found.block.first) >
                overlap->to);
}

/* Visits the summaries that will do. *left gets the kinds of block that are still to be read. */
static int enter_chapter(struct scan *scan, const struct fl_chapter *chapter, uint64_t *left)
{
    const struct fl_visitor *visitor = scan->visitor;
    struct fl_time_range when = fl_chapter_times(scan->stream, chapter);
    const struct fl_summary *totals = fl_chapter_summary(chapter, FL_SUMMARY_TOTALS, INT64_MAX);
    bool before = visitor->range && when.to < visitor->range->from;
    *left = chapter->kinds & scan->wanted_kinds;
    if (before || (visitor->range && when.from > visitor->range->to))
        *left &= chapter->timeless | (before ? FL_HEAP_BLOCKS : 0);
    if (misses_overlap(scan, chapter, totals))
        *left &= ~fl_kind_bit(FL_BLOCK_SPANS);
    /* A test of blocks belongs to a selection, which must see all that it lets through. */
    if (!*left || scan->skips.holds)
        return 0;
    int64_t resolution = before ? INT64_MAX : fl_chapter_resolution(scan->stream, chapter, visitor);
    const struct fl_summary *rows = fl_chapter_summary(chapter, FL_SUMMARY_EXTREMES, resolution);
    const struct fl_summary *overview = fl_chapter_summary(chapter, FL_SUMMARY_OVERVIEW, INT64_MAX);
    int result = 0;
    if (totals && visitor->instead_of_spans && *left & fl_kind_bit(FL_BLOCK_SPANS)) {
        int taken = fl_offer_summed_spans(scan->stream, scan->loader, totals, visitor);
        if (taken < 0)
            return taken;
        *left &= taken ? ~fl_kind_bit(FL_BLOCK_SPANS) : UINT64_MAX;
    }
    if (rows && visitor->overview) {
        scan->decoder.aside = true;
        result = decode_summary(scan, overview, &(uint64_t){ *left });
        scan->decoder.aside = false;
        rows = overview ? rows : NULL;
    }
    const struct fl_summary *chosen[] = {
        rows,
        visitor->spans ? NULL : totals,
        fl_chapter_summary(chapter, FL_SUMMARY_HEAP, resolution),
        fl_chapter_summary(chapter, FL_SUMMARY_SAMPLES, resolution),
    };
    for (size_t i = 0; i < FL_COUNT(chosen) && !result; i++)
        result = decode_summary(scan, chosen[i], left);
    return result;
}

static void survey_line(void *context, struct fl_entry *entry, const struct fl_line *line,
                        bool unfinished)
{
    (void)line;
    struct scan *scan = context;
    if (++scan->line > entry->last_line)
        entry->last_line = scan->line;
    scan->finished_lines += !unfinished;
}

/* Goes backwards to find each track's last line, the only unfinished one that nothing replaced,
 * and the first block whose lines are wanted. */
static int survey_lines(struct scan *scan, size_t *first)
{
    size_t enough = scan->visitor->last_lines ? scan->visitor->last_lines : SIZE_MAX;
    scan->decoder.line = survey_line;
    int result = 0;
    for (*first = scan->stream->block_count; *first && !result && scan->finished_lines < enough;)
        result = decode_block(scan, --*first);
    return result;
}

static bool takes_rows(void *context, const struct fl_track *track, const struct fl_layout *layout)
{
    struct scan *scan = context;
    scan->seen_tracks |= UINT64_C(1) << track->id % 64;
    return fl_visitor_takes(scan->visitor, track, layout);
}

static void visit_rows(void *context, struct fl_table *table, const struct fl_rows *rows)
{
    (void)table;
    const struct scan *scan = context;
    const struct fl_visitor *visitor = scan->visitor;
    (scan->decoder.aside ? visitor->overview : visitor->rows)(visitor->context, rows);
}

static void visit_mark(void *context, struct fl_entry *entry, const struct fl_mark *mark)
{
    (void)entry;
    const struct fl_visitor *visitor = ((struct scan *)context)->visitor;
    visitor->mark(visitor->context, mark);
}

static void visit_line(void *context, struct fl_entry *entry, const struct fl_line *line,
                       bool unfinished)
{
    struct scan *scan = context;
    bool will_recur = scan->stream->followed && scan->stream->state == FL_STREAM_GROWING;
    if ((++scan->line == entry->last_line && !will_recur) || !unfinished)
        scan->visitor->line(scan->visitor->context, line);
}

/* Those from `at` to before `end`, but for some kinds. */
static int decode_blocks(struct scan *scan, size_t at, size_t end, uint64_t kinds)
{
    const struct fl_visitor *visitor = scan->visitor;
    int result = 0;
    for (; at < end && (kinds || visitor->progress) && !result; at++) {
        const struct fl_stream_block *block = &scan->stream->blocks[at];
        uint8_t kind = block->found.block.kind;
        scan->decoder.line = at >= scan->first_lines ? visit_line : NULL;
        if (kinds & fl_kind_bit(kind))
            result = fl_span_decoder_wants(&scan->spans, kind) ? decode_spans(scan, at)
                                                               : decode_block(scan, at);
        if (visitor->progress)
            fl_progress_advance(visitor->progress, fl_stream_block_extent(block, visitor));
    }
    return result;
}

static bool reads_chapter(const struct scan *scan, size_t chapter)
{
    const struct fl_visitor *visitor = scan->visitor;
    const struct fl_catalog *catalog = &scan->stream->catalog;
    return !visitor->reads_chapter || !catalog->count ||
           visitor->reads_chapter(visitor->context, catalog->entries[0]->track.stream, chapter);
}

static int decode_all(struct scan *scan)
{
    const struct fl_stream *stream = scan->stream;
    scan->decoder.line = scan->visitor->line ? visit_line : NULL;
    for (uint8_t kind = 0; kind < (uint8_t)FL_BLOCK_SUMMARY; kind++)
        if (wants(scan, kind) || fl_span_decoder_wants(&scan->spans, kind))
            scan->wanted_kinds |= fl_kind_bit(kind);
    size_t at = 0;
    int result = 0;
    for (size_t i = 0; i < stream->chapter_count && !result; i++) {
        const struct fl_chapter *chapter = &stream->chapters[i];
        uint64_t left;
        if (reads_chapter(scan, i)) {
            result = decode_blocks(scan, at, chapter->first, scan->wanted_kinds);
            result = result ? result : enter_chapter(scan, chapter, &left);
            result = result ? result : decode_blocks(scan, chapter->first, chapter->end, left);
        } else {
            scan->stacks.has_skipped = true;
        }
        at = chapter->end;
    }
    return result ? result : decode_blocks(scan, at, stream->block_count, scan->wanted_kinds);
}

static int scan_shifted(struct fl_stream *stream, struct fl_loader *loader,
                        const struct fl_visitor *visitor, struct fl_block_test skips,
                        struct fl_tally *tally, struct fl_work_tally *work)
{
    struct scan scan = { .stream = stream, .loader = loader, .visitor = visitor, .skips = skips };
    scan.decoder = (struct fl_decoder){ .catalog = &stream->catalog,
                                        .shift = stream->shift,
                                        .context = &scan };
    scan.spans = (struct fl_span_decoder){ &stream->catalog, stream->shift, tally, visitor->spans,
                                           visitor->context, NULL,          false };
    for (size_t i = 0; i < stream->catalog.count && ~scan.wanted_tracks; i++) {
        const struct fl_track *track = &stream->catalog.entries[i]->track;
        scan.wanted_tracks |= (uint64_t)fl_visitor_takes(visitor, track, NULL) << track->id % 64;
    }
    scan.stacks.visitor = &(struct fl_visitor){ 0 };
    scan.first_lines = stream->block_count;
    int result = visitor->line ? survey_lines(&scan, &scan.first_lines) : 0;
    scan.stacks = (struct fl_stack_decoder){ .catalog = &stream->catalog,
                                             .table = &stream->stacks,
                                             .shift = stream->shift,
                                             .visitor = visitor };
    scan.work = (struct fl_work_decoder){ .tally = work,
                                          .catalog = &stream->catalog,
                                          .shift = stream->shift,
                                          .visit = visitor->work,
                                          .context = visitor->context };
    scan.decoder.rows = visitor->rows && has_layouts(visitor, &stream->catalog) ? visit_rows : NULL;
    scan.decoder.takes_rows = takes_rows;
    scan.decoder.mark = visitor->mark ? visit_mark : NULL;
    result = result ? result : decode_all(&scan);
    fl_decoder_free(&scan.decoder);
    fl_span_decoder_free(&scan.spans);
    fl_stack_decoder_free(&scan.stacks);
    fl_work_decoder_free(&scan.work);
    fl_catalog_rewind(&stream->catalog);
    return result;
}

int fl_stream_scan(struct fl_stream *stream, struct fl_loader *loader,
                   const struct fl_visitor *visitor, struct fl_block_test skips,
                   struct fl_tally *tally, struct fl_work_tally *work)
{
    if (!stream->drift)
        return scan_shifted(stream, loader, visitor, skips, tally, work);
    struct fl_drift_filter filter = { .drift = stream->drift, .target = visitor };
    struct fl_visitor correcting = fl_drift_visitor(&filter);
    int result = scan_shifted(stream, loader, &correcting, skips, tally, work);
    fl_drift_filter_free(&filter);
    return filter.failed ? -ENOMEM : result;
}
