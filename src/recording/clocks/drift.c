#include "recording/clocks/drift.h"

#include <stdlib.h>

#include "base/array.h"
#include "recording/work.h"

int64_t fl_drift_at(const struct fl_clock_log *drift, int64_t time)
{
    if (!drift || !drift->count)
        return 0;
    const struct fl_clock_reading *before = drift->readings, *after = before + drift->count - 1;
    if (time <= before->time || time >= after->time)
        return time <= before->time ? before->offset : after->offset;
    while (after - before > 1) {
        const struct fl_clock_reading *middle = before + (after - before) / 2;
        *(middle->time <= time ? &before : &after) = middle;
    }
    return fl_clock_between(before, after, time);
}

static int64_t corrected(const struct fl_drift_filter *filter, int64_t time)
{
    return time == FL_UNKNOWN ? time : time - fl_drift_at(filter->drift, time);
}

static void move_rows(struct fl_drift_filter *filter, const struct fl_rows *rows,
                      void (*visit)(void *context, const struct fl_rows *rows))
{
    if (!FL_RESERVE(filter->times, filter->time_capacity, rows->count)) {
        filter->failed = true;
        return;
    }
    for (size_t i = 0; i < rows->count; i++)
        filter->times[i] = corrected(filter, rows->times[i]);
    struct fl_rows moved = *rows;
    moved.times = filter->times;
    visit(filter->target->context, &moved);
}

static void pass_rows(void *context, const struct fl_rows *rows)
{
    struct fl_drift_filter *filter = context;
    move_rows(filter, rows, filter->target->rows);
}

static void pass_overview(void *context, const struct fl_rows *rows)
{
    struct fl_drift_filter *filter = context;
    move_rows(filter, rows, filter->target->overview);
}

static void pass_mark(void *context, const struct fl_mark *mark)
{
    const struct fl_drift_filter *filter = context;
    struct fl_attr items[FL_MAX_ATTRS];
    for (size_t i = 0; i < mark->attrs.count; i++) {
        items[i] = mark->attrs.items[i];
        if (items[i].type == FL_ATTR_TIME)
            items[i].number = corrected(filter, items[i].number);
    }
    struct fl_mark moved = *mark;
    moved.time = corrected(filter, mark->time);
    moved.attrs.items = items;
    filter->target->mark(filter->target->context, &moved);
}

static void pass_line(void *context, const struct fl_line *line)
{
    const struct fl_drift_filter *filter = context;
    struct fl_line moved = *line;
    moved.time = corrected(filter, line->time);
    filter->target->line(filter->target->context, &moved);
}

/* Both ends move, so that spans still nest. */
static void pass_spans(void *context, const struct fl_spans *spans)
{
    struct fl_drift_filter *filter = context;
    if (!FL_RESERVE(filter->spans, filter->span_capacity, spans->count)) {
        filter->failed = true;
        return;
    }
    for (size_t i = 0; i < spans->count; i++) {
        struct fl_span span = spans->items[i];
        int64_t end = corrected(filter, span.begin + span.duration);
        span.begin = corrected(filter, span.begin);
        span.duration = end - span.begin;
        span.self = fl_min(span.self, span.duration);
        span.stage_self = fl_min(span.stage_self, span.duration);
        filter->spans[i] = span;
    }
    struct fl_spans moved = *spans;
    moved.items = filter->spans;
    filter->target->spans(filter->target->context, &moved);
}

static bool pass_totals(void *context, const struct fl_totals *totals)
{
    const struct fl_drift_filter *filter = context;
    for (size_t i = 0; i < totals->count; i++) {
        totals->items[i]->first = corrected(filter, totals->items[i]->first);
        totals->items[i]->last = corrected(filter, totals->items[i]->last);
    }
    return filter->target->instead_of_spans(filter->target->context, totals);
}

static bool pass_chapter(void *context, size_t stream, size_t chapter)
{
    const struct fl_visitor *target = ((struct fl_drift_filter *)context)->target;
    return target->reads_chapter(target->context, stream, chapter);
}

static void pass_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    const struct fl_drift_filter *filter = context;
    struct fl_sample moved = *sample;
    moved.time = corrected(filter, sample->time);
    filter->target->sample(filter->target->context, process, &moved, stack);
}

static void pass_heap(void *context, const struct fl_heap_changes *changes)
{
    const struct fl_drift_filter *filter = context;
    struct fl_heap_changes moved = *changes;
    moved.time = corrected(filter, changes->time);
    filter->target->heap(filter->target->context, &moved);
}

static void pass_work(void *context, const struct fl_track *stream, const struct fl_work *work,
                      const char *name, const struct fl_scope *scope)
{
    const struct fl_drift_filter *filter = context;
    struct fl_work moved = *work;
    moved.begin = corrected(filter, work->begin);
    moved.duration = corrected(filter, work->begin + work->duration) - moved.begin;
    moved.launched = corrected(filter, work->launched);
    filter->target->work(filter->target->context, stream, &moved, name, scope);
}

struct fl_visitor fl_drift_visitor(struct fl_drift_filter *filter)
{
    struct fl_visitor visitor = *filter->target;
    visitor.rows = visitor.rows ? pass_rows : NULL;
    visitor.overview = visitor.overview ? pass_overview : NULL;
    visitor.mark = visitor.mark ? pass_mark : NULL;
    visitor.line = visitor.line ? pass_line : NULL;
    visitor.spans = visitor.spans ? pass_spans : NULL;
    visitor.instead_of_spans = visitor.instead_of_spans ? pass_totals : NULL;
    visitor.reads_chapter = visitor.reads_chapter ? pass_chapter : NULL;
    visitor.sample = visitor.sample ? pass_sample : NULL;
    visitor.heap = visitor.heap ? pass_heap : NULL;
    visitor.work = visitor.work ? pass_work : NULL;
    visitor.context = filter;
    return visitor;
}

void fl_drift_filter_free(struct fl_drift_filter *filter)
{
    free(filter->times);
    free(filter->spans);
}
