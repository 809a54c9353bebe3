/* Scans a stream for what is selected. */
#include <stdlib.h>

#include "base/clock.h"
#include "recording/clocks/drift.h"
#include "recording/selection/selector.h"

struct fl_pass fl_pass_over(struct fl_selector *selector, size_t stream,
                            const struct fl_visitor *visitor)
{
    return (struct fl_pass){ .selector = selector,
                             .stream = &selector->reader->streams[stream],
                             .choice = &selector->streams[stream],
                             .visitor = visitor };
}

void fl_pass_scan(const struct fl_pass *pass, const struct fl_visitor *visitor,
                  struct fl_block_test skips)
{
    struct fl_selector *selector = pass->selector;
    selector->failed |=
        fl_stream_scan(pass->stream, &selector->reader->loader, visitor, skips, NULL, NULL) != 0;
}

static bool is_outside(const void *context, size_t at, const struct fl_block *block)
{
    const struct fl_pass *pass = context;
    if (block->first == FL_UNKNOWN)
        return false;
    int64_t first = fl_stream_run_time(pass->stream, block->first);
    int64_t last = fl_stream_run_time(pass->stream, block->last);
    int64_t from = pass->selector->from, to = pass->selector->to;
    switch (block->kind) {
    case FL_BLOCK_HEAP:
    case FL_BLOCK_LIVE:
        return first > to;
    case FL_BLOCK_SPANS: /* its times are those of ends */
        return last < from || (first > to && !pass->surveying);
    case FL_BLOCK_SAMPLES:
        return last < fl_min(fl_or(pass->choice->dump, from), from) ||
               (first - FL_LONGEST_WEIGHT > to &&
                pass->stream->blocks[at].file->kind != FL_FILE_ARCHIVE);
    default:
        return last < from || first > to;
    }
}

static void take_line(void *context, const struct fl_line *line)
{
    const struct fl_pass *pass = context;
    if (line->time >= pass->selector->from && line->time <= pass->selector->to &&
        !fl_choice_of(line->track)->left_out)
        pass->visitor->line(pass->visitor->context, line);
}

static void take_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    const struct fl_pass *pass = context;
    struct fl_selector *selector = pass->selector;
    struct fl_sample part = *sample;
    if (sample->reason == FL_SAMPLE_DUMP && sample->time >= fl_or(pass->choice->dump, INT64_MAX))
        part.time = fl_max(part.time, selector->from);
    int64_t begin = fl_max(part.time - part.weight, selector->from);
    part.time = fl_min(part.time, selector->to);
    if (fl_choice_of(process)->left_out || part.time < begin ||
        (part.weight && part.time == begin) || !fl_thread_passes(selector, process, sample->tid))
        return;
    part.weight = part.time - begin;
    if (part.weight < sample->weight)
        part.faults = (int64_t)((double)part.faults * (double)part.weight / (double)sample->weight);
    pass->visitor->sample(pass->visitor->context, process, &part, stack);
}

static void take_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    const struct fl_pass *pass = context;
    struct fl_selector *selector = pass->selector;
    const struct fl_choice *choice = fl_choice_of(stream);
    if (choice->left_out || !fl_ends_within(selector, work->begin, work->begin + work->duration))
        return;
    bool by_name = fl_sieve_passes(selector->kernel, name);
    if (fl_scope_passes(selector, scope) && by_name &&
        fl_thread_passes(selector, choice->parent, work->tid))
        pass->visitor->work(pass->visitor->context, stream, work, name, scope);
}

void fl_pass_run(struct fl_pass pass)
{
    const struct fl_visitor *wanted = pass.visitor;
    struct fl_visitor visitor = {
        .rows = wanted->rows ? fl_series_take : NULL,
        .mark = wanted->mark ? fl_marks_take : NULL,
        .line = wanted->line ? take_line : NULL,
        .spans = wanted->spans ? fl_spans_take : NULL,
        .sample = wanted->sample ? take_sample : NULL,
        .heap = wanted->heap ? fl_heap_take : NULL,
        .work = wanted->work ? take_work : NULL,
        .context = &pass,
        .progress = wanted->progress,
        .layouts = wanted->layouts,
        .tracks = wanted->tracks,
    };
    /* The last lines of a block may all be left out. */
    if (pass.selector->to == INT64_MAX && !pass.choice->some_tracks)
        visitor.last_lines = wanted->last_lines;
    for (size_t i = 0; i < pass.stream->catalog.count; i++)
        pass.stream->catalog.entries[i]->choice->progress = (struct fl_track_progress){ 0 };
    if (wanted->rows)
        fl_series_begin(&pass);
    if (wanted->mark)
        fl_marks_begin(&pass);
    fl_pass_scan(&pass, &visitor, (struct fl_block_test){ is_outside, &pass });
    fl_heap_end(&pass);
    free(pass.cells);
    free(pass.spans);
    free(pass.noted);
    free(pass.attrs);
    free(pass.sites);
    free(pass.changes);
}
