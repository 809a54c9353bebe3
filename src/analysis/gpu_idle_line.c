/* The line that keeps a GPU waiting: stack samples, of the time inside one scope. */
#include <stdlib.h>
#include <string.h>

#include "analysis/gpu_idle.h"
#include "base/array.h"

enum {
    KEPT_PASSES = 4096,
    LINE_PARTS = 3, /* a line stands out with one part in so many */
};

struct search {
    const struct fl_facts *facts;
    const struct fl_process_facts *process;
    const struct fl_scope *scope;
    const struct fl_track *thread;
    int64_t tid;
    struct pass {
        int64_t begin, end;
    } passes[KEPT_PASSES]; /* a ring, in the order in which they ended */
    size_t pass_count;
    struct fl_whereabouts *where;
    struct fl_stack_time *stacks; /* by their index */
};

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct search *search = context;
    if (search->thread ? spans->track != search->thread
                       : fl_facts_process(search->facts, spans->track) != search->process)
        return;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++) {
        const struct fl_scope *scope = &spans->scopes[span->scope];
        if (span->flags & FL_SPAN_REPEATED || scope->line != search->scope->line ||
            scope->origin != search->scope->origin || strcmp(scope->name, search->scope->name) != 0)
            continue;
        search->thread = spans->track;
        search->tid = fl_or(fl_attrs_number(spans->track->attrs, "tid"), search->tid);
        search->passes[search->pass_count++ % KEPT_PASSES] =
            (struct pass){ span->begin, span->begin + span->duration };
    }
}

static int64_t time_in_passes(const struct search *search, int64_t from, int64_t to)
{
    size_t low = search->pass_count > KEPT_PASSES ? search->pass_count - KEPT_PASSES : 0;
    for (size_t high = search->pass_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (search->passes[middle % KEPT_PASSES].end <= from)
            low = middle + 1;
        else
            high = middle;
    }
    int64_t time = 0;
    for (; low < search->pass_count && search->passes[low % KEPT_PASSES].begin < to; low++) {
        struct pass pass = search->passes[low % KEPT_PASSES];
        time += fl_max(fl_min(pass.end, to) - fl_max(pass.begin, from), 0);
    }
    return time;
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct search *search = context;
    if (track != search->process->track || sample->tid != search->tid)
        return;
    int64_t time = time_in_passes(search, sample->time - sample->weight, sample->time);
    struct fl_whereabouts *where = search->where;
    where->in_state[sample->state] = fl_saturated_sum(where->in_state[sample->state], time);
    where->total = fl_saturated_sum(where->total, time);
    if (!stack)
        return;
    struct fl_stack_time *entry = &search->stacks[stack->index];
    entry->stack = stack;
    entry->process = search->process;
    fl_add_time(&entry->spent, &(struct fl_time_spent){ .waiting = time });
}

/* Leaves *line alone unless one of the user's has a good part of `total`. */
static int take_top_line(struct fl_hot_spot *line, const struct fl_profile *profile, int64_t total)
{
    struct fl_hot_spots lines;
    int result = fl_hot_lines(&lines, profile, FL_BY_TIME);
    if (lines.count && lines.items->place.is_users &&
        fl_measured(&lines.items->spent, FL_BY_TIME) >= total / LINE_PARTS)
        *line = lines.items[0];
    free(lines.items);
    return result;
}

static bool runs_worker_loop(const struct fl_stack *stack)
{
    for (; stack; stack = stack->caller)
        if (stack->frame->location_count &&
            strcmp(stack->frame->locations->function, "fetch") == 0 &&
            strstr(stack->frame->locations->file, "/data/_utils/"))
            return true;
    return false;
}

/* The loop only waits for a DataLoader's workers: what is slow is what they run. */
static int look_in_workers(struct fl_whereabouts *where, const struct fl_analysis *analysis,
                           const struct fl_process_facts *process)
{
    const struct fl_profile *all = &analysis->profile;
    struct fl_profile loading = { .stacks = calloc(all->stack_count + 1, sizeof *all->stacks) };
    if (!loading.stacks)
        return -ENOMEM;
    for (size_t i = 0; i < all->stack_count; i++) {
        const struct fl_stack_time *entry = &all->stacks[i];
        if (entry->process != process && entry->process->node == process->node &&
            entry->process->rank == process->rank && runs_worker_loop(entry->stack))
            loading.stacks[loading.stack_count++] = *entry;
    }
    struct fl_time_spent spent = fl_profile_total(&loading);
    struct fl_hot_spot line = { 0 };
    int result = take_top_line(&line, &loading, fl_measured(&spent, FL_BY_TIME));
    where->in_worker =
        line.stack && runs_worker_loop(line.stack) && !runs_worker_loop(where->line.stack);
    where->line = where->in_worker ? line : where->line;
    free(loading.stacks);
    return result;
}

int fl_find_whereabouts(struct fl_whereabouts *where, const struct fl_analysis *analysis,
                        const struct fl_process_facts *process, const struct fl_scope *scope,
                        int64_t from, int64_t to)
{
    const struct fl_facts *facts = &analysis->facts;
    struct search *search = calloc(1, sizeof *search);
    struct fl_profile profile = { .stacks =
                                      calloc(facts->run->stack_count + 1, sizeof *profile.stacks) };
    *where = (struct fl_whereabouts){ 0 };
    int result = search && profile.stacks ? 0 : -ENOMEM;
    if (!result) {
        search->facts = facts;
        search->process = process;
        search->scope = scope;
        search->tid = process->pid;
        search->where = where;
        search->stacks = profile.stacks;
        if (scope)
            result = fl_reader_scan(facts->reader,
                                    &(struct fl_visitor){ .spans = take_spans,
                                                          .context = search,
                                                          .stream = process->node->stream });
        else
            search->passes[search->pass_count++] = (struct pass){ from, to };
    }
    if (!result)
        result =
            fl_reader_scan(facts->reader, &(struct fl_visitor){ .sample = take_sample,
                                                                .context = search,
                                                                .stream = process->node->stream });
    for (size_t i = 0; !result && i < facts->run->stack_count; i++)
        if (profile.stacks[i].stack)
            profile.stacks[profile.stack_count++] = profile.stacks[i];
    if (!result)
        result = take_top_line(&where->line, &profile, where->total);
    if (!result && scope && fl_is_phase(scope) && strcmp(scope->name, "data") == 0)
        result = look_in_workers(where, analysis, process);
    free(profile.stacks);
    free(search);
    return result;
}
