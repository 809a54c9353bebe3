#include "analysis/faulting.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/usage.h"

struct tally {
    const struct fl_stack *stack;
    struct fl_place place;
    double faults, running_faults; /* in bytes */
    size_t running_samples;
};

struct search {
    const struct fl_facts *facts;
    const struct fl_period *periods;
    struct tally *tallies; /* by stack index */
};

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    const struct search *search = context;
    const struct fl_process_facts *process = fl_facts_process(search->facts, track);
    if (!process || !stack || sample->faults <= 0)
        return;
    const struct fl_period *period = &search->periods[process - search->facts->processes];
    if (sample->time <= period->from || sample->time > period->to)
        return;
    struct tally *tally = &search->tallies[stack->index];
    tally->stack = stack;
    double bytes = (double)sample->faults * (double)fl_page_size_of(process->node);
    tally->faults += bytes;
    /* A thread that is asleep took its faults somewhere else. */
    if (sample->state == FL_STATE_RUNNING) {
        tally->running_faults += bytes;
        tally->running_samples++;
    }
}

static int by_place(const void *a, const void *b)
{
    const struct tally *first = a, *second = b;
    int order = fl_place_compare(&first->place, &second->place);
    return order ? order
                 : (first->running_faults < second->running_faults) -
                       (first->running_faults > second->running_faults);
}

static void choose(struct fl_faulting *found, struct tally *tallies, size_t stacks)
{
    size_t count = 0;
    double all = 0, imports = 0, running = 0, most = 0;
    for (size_t i = 0; i < stacks; i++) {
        struct tally tally = tallies[i];
        if (!tally.stack)
            continue;
        tally.place = fl_blame(tally.stack);
        all += tally.faults;
        if (fl_is_importing(tally.stack, &tally.place))
            imports += tally.faults;
        else
            tallies[count++] = tally;
    }
    qsort(tallies, count, sizeof *tallies, by_place);
    for (size_t i = 0; i < count;) {
        const struct tally *first = &tallies[i];
        double faults = 0;
        size_t samples = 0;
        for (; i < count && fl_place_compare(&tallies[i].place, &first->place) == 0; i++) {
            faults += tallies[i].running_faults;
            samples += tallies[i].running_samples;
        }
        running += faults;
        if (faults > most) {
            most = faults;
            *found = (struct fl_faulting){ first->place, first->stack, samples, 0, 0, 0 };
        }
    }
    found->share = running > 0 ? most / running : 0;
    found->bytes = all;
    found->imports = all > 0 ? imports / all : 0;
}

int fl_find_faulting(struct fl_faulting *found, const struct fl_facts *facts,
                     const struct fl_period *periods)
{
    *found = (struct fl_faulting){ 0 };
    if (!facts->run->stack_count)
        return 0;
    struct search search = { facts, periods,
                             calloc(facts->run->stack_count, sizeof(struct tally)) };
    if (!search.tallies)
        return -ENOMEM;
    int result = fl_reader_scan(facts->reader,
                                &(struct fl_visitor){ .sample = take_sample, .context = &search });
    choose(found, search.tallies, facts->run->stack_count);
    free(search.tallies);
    return result;
}
