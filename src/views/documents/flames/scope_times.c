/* Time by nested scope. A span is stored when it ends, after those inside it, and knows only its
 * depth; so nesting needs them all at hand. Where they are too many, their totals stand in. */
#include <stdlib.h>

#include "views/documents/flames/flames.h"

enum {
    MOST_SPANS = 250000,
    DEEPEST = 256,
};

struct pass {
    struct fl_time_range period;
    uint32_t track, frame;
    uint16_t depth;
    bool free;
};

struct nesting {
    struct fl_flames *flames;
    struct pass *passes;
    size_t count, capacity;
    int64_t seen; /* finished spans */
};

static void add_pass(struct nesting *nesting, const struct fl_track *track,
                     const struct fl_scope *scope, struct fl_span span)
{
    struct fl_flames *flames = nesting->flames;
    const struct fl_process_facts *process = fl_facts_process(flames->facts, track);
    struct fl_time_range period = { span.begin, span.begin + span.duration };
    if (!process || !fl_flames_process(flames, process)->wanted || period.to <= flames->from ||
        period.from >= flames->to || span.duration <= 0)
        return;
    flames->calls.failed |= !FL_RESERVE(nesting->passes, nesting->capacity, nesting->count + 1);
    if (!flames->calls.failed)
        nesting->passes[nesting->count++] =
            (struct pass){ period, (uint32_t)track->index, fl_frame_of_scope(&flames->calls, scope),
                           span.depth, span.flags & FL_SPAN_FREE };
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct nesting *nesting = context;
    nesting->seen += (int64_t)spans->count;
    for (size_t i = 0; i < spans->count; i++)
        add_pass(nesting, spans->track, &spans->scopes[spans->items[i].scope], spans->items[i]);
}

static void take_open(struct nesting *nesting, const struct fl_open_facts *open)
{
    for (size_t i = 0; i < open->track->open_count; i++) {
        const struct fl_open_span *span = &open->track->open[i];
        add_pass(nesting, open->track, &span->scope,
                 (struct fl_span){ .begin = span->begin,
                                   .duration = fl_max(open->until, span->begin) - span->begin,
                                   .depth = span->depth,
                                   .flags = span->flags });
    }
}

static int callers_first(const void *left, const void *right)
{
    const struct pass *a = left, *b = right;
    if (a->track != b->track)
        return a->track < b->track ? -1 : 1;
    if (a->period.from != b->period.from)
        return a->period.from < b->period.from ? -1 : 1;
    return a->depth - b->depth;
}

static bool encloses(const struct pass *outer, const struct pass *inner)
{
    return outer->track == inner->track && outer->depth < inner->depth &&
           outer->period.to >= inner->period.to;
}

static void book_passes(struct nesting *nesting)
{
    static const int gain[FL_MAX_MEASURES] = { [FL_SCOPE_TIME] = 1 },
                     loss[FL_MAX_MEASURES] = { [FL_SCOPE_TIME] = -1 };
    struct fl_flames *flames = nesting->flames;
    struct {
        const struct pass *pass;
        uint32_t call;
    } open[DEEPEST];
    size_t depth = 0;
    if (nesting->count)
        qsort(nesting->passes, nesting->count, sizeof *nesting->passes, callers_first);
    for (size_t i = 0; i < nesting->count; i++) {
        const struct pass *pass = &nesting->passes[i];
        const struct fl_process_facts *process =
            fl_facts_process(flames->facts, flames->facts->run->tracks[pass->track]);
        while (!pass->free && depth && !encloses(open[depth - 1].pass, pass))
            depth--;
        if (depth == DEEPEST)
            continue;
        uint32_t caller = depth && !pass->free ? open[depth - 1].call : FL_ROOT_CALL;
        uint32_t call = fl_call_beneath(&flames->calls, caller, pass->frame);
        fl_flames_spread(flames, process, call, pass->period, gain, true);
        if (caller != FL_ROOT_CALL)
            fl_flames_spread(flames, process, caller, pass->period, loss, true);
        if (pass->free)
            continue;
        open[depth].pass = pass;
        open[depth++].call = call;
    }
}

/* Totals know their rank, but not their process. */
static const struct fl_process_facts *process_of_rank(const struct fl_facts *facts, int64_t rank)
{
    for (size_t i = 0; i < facts->process_count; i++)
        if (facts->processes[i].rank == rank)
            return &facts->processes[i];
    return facts->process_count ? facts->processes : NULL;
}

/* Self times, beneath their stages. */
static void book_totals(struct fl_flames *flames)
{
    const struct fl_totals *totals = &flames->view->analysis.scopes.totals;
    const struct fl_process_facts *process = NULL;
    struct fl_calls *calls = &flames->calls;
    flames->scopes_are_totals = true;
    for (size_t i = 0; i < totals->count; i++) {
        const struct fl_total *total = totals->items[i];
        struct fl_scope stage = { total->scope.stage, "", "", 0, FL_ORIGIN_API };
        uint32_t call = FL_ROOT_CALL;
        if (*stage.name && strcmp(stage.name, total->scope.name) != 0)
            call = fl_call_beneath(calls, call, fl_frame_of_scope(calls, &stage));
        call = fl_call_beneath(calls, call, fl_frame_of_scope(calls, &total->scope));
        if (!process || process->rank != total->rank)
            process = process_of_rank(flames->facts, total->rank);
        if (process)
            fl_flames_book(flames, process, 0, call,
                           (int64_t[FL_MAX_MEASURES]){ [FL_SCOPE_TIME] = total->self });
    }
}

int fl_book_scopes(struct fl_flames *flames)
{
    const struct fl_scope_facts *scopes = &flames->view->analysis.scopes;
    struct nesting nesting = { .flames = flames };
    int64_t spans = 0;
    for (size_t i = 0; i < scopes->totals.count; i++)
        spans = fl_saturated_sum(spans, scopes->totals.items[i]->count);
    struct fl_visitor visitor = { .spans = take_spans, .context = &nesting };
    int result = spans <= MOST_SPANS ? fl_reader_scan(flames->facts->reader, &visitor) : 0;
    for (size_t i = 0; i < scopes->open_count; i++)
        take_open(&nesting, &scopes->open[i]);
    if (nesting.seen < spans)
        book_totals(flames);
    else
        book_passes(&nesting);
    free(nesting.passes);
    return result;
}
