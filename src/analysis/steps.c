/* How much a leak keeps in each step: of the optimizer, or else of the job's own repeating scope.
 */
#include <math.h>
#include <string.h>

#include "analysis/memory.h"
#include "base/array.h"

enum {
    FEWEST_STEPS = 4
};

static bool counts_steps(const struct fl_shape *steps)
{
    return steps->count >= FEWEST_STEPS;
}

const struct fl_shape *fl_steps_of(const struct fl_usage *usage,
                                   const struct fl_process_usage *process)
{
    const struct fl_process_usage *stepper = counts_steps(&process->steps) ? process : NULL;
    for (size_t i = 0; i < usage->stepper_count && stepper != process; i++) {
        const struct fl_process_usage *other = usage->steppers[i];
        bool is_parent = other->process->pid == process->process->ppid;
        if (other->process->node == process->process->node && counts_steps(&other->steps) &&
            other->process->rank == process->process->rank &&
            other->steps.begin <= process->steps.begin && other->steps.end > process->steps.begin &&
            (!stepper || is_parent))
            stepper = other;
    }
    return stepper ? &stepper->steps : NULL;
}

/* Stormlog's events have no counter of steps, but may have this phase. */
static bool is_optimizer(const struct fl_total *total)
{
    return strcmp(total->scope.name, "optimizer") == 0 && total->count >= FEWEST_STEPS;
}

struct fl_time_range fl_training_time(const struct fl_memory_case *memory,
                                      const struct fl_process_usage *usage)
{
    const struct fl_shape *steps = fl_steps_of(&memory->usage, usage);
    if (steps)
        return (struct fl_time_range){ steps->points[0].time,
                                       steps->points[steps->count - 1].time };
    const struct fl_totals *totals = &memory->analysis->scopes.totals;
    for (size_t i = 0; usage->process->node->imported_from && i < totals->count; i++)
        if (totals->items[i]->rank == usage->process->rank && is_optimizer(totals->items[i]))
            return (struct fl_time_range){ totals->items[i]->first, totals->items[i]->last };
    return (struct fl_time_range){ FL_UNKNOWN, FL_UNKNOWN };
}

static int likeness_to_a_step(const struct fl_total *total, const struct fl_leak *leak)
{
    const char *name = total->scope.name;
    if (strcasestr(name, "step") || strcasestr(name, "iter") || strcasestr(name, "batch"))
        return 3;
    if (is_optimizer(total))
        return 2;
    return leak->scope && strcmp(leak->scope->name, name) == 0;
}

static const struct fl_total *repeating_scope(const struct fl_totals *totals,
                                              const struct fl_leak *leak)
{
    const struct fl_total *best = NULL;
    for (size_t i = 0; i < totals->count; i++) {
        const struct fl_total *total = totals->items[i];
        int64_t overlap =
            fl_min(total->last, leak->climb.to) - fl_max(total->first, leak->climb.from);
        if (total->rank != leak->usage->process->rank || total->count < FEWEST_STEPS ||
            total->scope.origin == FL_ORIGIN_CALL ||
            overlap <= (leak->climb.to - leak->climb.from) / 2)
            continue;
        int order = best ? likeness_to_a_step(total, leak) - likeness_to_a_step(best, leak) : 1;
        if (order > 0 || (order == 0 && total->total > best->total))
            best = total;
    }
    return best;
}

/* Totals are by rank, so they add up the passes of all its processes that use scopes. */
static size_t processes_with_scopes(const struct fl_facts *facts, int64_t rank, int64_t time)
{
    size_t count = 0;
    const struct fl_process_facts *previous = NULL;
    for (size_t i = 0; i < facts->run->track_count; i++) {
        const struct fl_track *track = facts->run->tracks[i];
        const struct fl_process_facts *process = fl_facts_process(facts, track);
        if (!process || process == previous || strcmp(track->kind, "thread") != 0 ||
            process->rank != rank || process->start > time || fl_or(process->end, INT64_MAX) < time)
            continue;
        previous = process;
        count++;
    }
    return count ? count : 1;
}

void fl_measure_step(const struct fl_memory_case *memory, struct fl_leak *leak)
{
    const struct fl_climb *climb = &leak->climb;
    const struct fl_shape *counter = fl_steps_of(&memory->usage, leak->usage);
    double steps = counter ? (double)fl_shape_rise(counter, climb->from, climb->to) : 0;
    const struct fl_total *total =
        steps >= 1 ? NULL : repeating_scope(&memory->analysis->scopes.totals, leak);
    if (total) {
        size_t sharers = processes_with_scopes(&memory->analysis->facts, total->rank,
                                               climb->from + (climb->to - climb->from) / 2);
        steps = (double)total->count / (double)sharers * (double)(climb->to - climb->from) /
                ((double)total->last - (double)total->first);
        leak->step = is_optimizer(total) ? NULL : total->scope.name;
    }
    leak->per_step = steps >= 1 ? llround((double)climb->gain / steps) : FL_UNKNOWN;
}
