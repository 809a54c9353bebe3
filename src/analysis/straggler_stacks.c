/* Without scopes, the straggler is the rank whose samples are seldom in a collective, while the
 * others' often are. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/straggler.h"
#include "base/clock.h"

#define LEAST_COST FL_SECOND
enum {
    LEAST_SHARE_PARTS = 5,
    WAIT_PARTS = 3,   /* it waits less than one part in so many of what the others do */
    FEWEST_WAITS = 8, /* so that one long wait is none */
};

enum membership {
    UNJUDGED,
    INSIDE,
    OUTSIDE
};

struct search {
    const struct fl_analysis *analysis;
    uint8_t *stacks; /* an enum membership by stack index */
    const struct fl_process_facts *waiter;
    bool waiting;
    int64_t waits;
};

struct waiter {
    int64_t waited, sampled;
    size_t index;
};

static bool is_collective(const struct fl_frame *frame)
{
    for (size_t i = 0; i < frame->location_count; i++) {
        const char *function = frame->locations[i].function, *file = frame->locations[i].file;
        if (strcasestr(function, "init") || strstr(function, "Finalize"))
            continue;
        if (fl_starts_with(function, "MPI_") || fl_starts_with(function, "PMPI_") ||
            (strstr(file, "/distributed_c10d.py") && !strstr(function, "process_group")) ||
            (strcmp(function, "backward") == 0 && strstr(file, "/torch/")))
            return true;
    }
    return false;
}

static bool waits(const struct search *search, const struct fl_stack *stack)
{
    const struct fl_stack *at = stack;
    while (at && search->stacks[at->index] == UNJUDGED && !is_collective(at->frame))
        at = at->caller;
    uint8_t verdict = !at || search->stacks[at->index] == OUTSIDE ? OUTSIDE : INSIDE;
    for (; stack != at; stack = stack->caller)
        search->stacks[stack->index] = verdict;
    return verdict == INSIDE;
}

static struct waiter measure(const struct search *search, const struct fl_attempt *attempt,
                             size_t index)
{
    struct fl_profile own = fl_profile_of(&search->analysis->profile, attempt->ranks[index].main);
    struct waiter waiter = { .index = index };
    for (size_t i = 0; i < own.stack_count; i++) {
        int64_t time = own.stacks[i].stack ? fl_measured(&own.stacks[i].spent, FL_BY_TIME) : 0;
        waiter.sampled = fl_saturated_sum(waiter.sampled, time);
        if (time && waits(search, own.stacks[i].stack))
            waiter.waited = fl_saturated_sum(waiter.waited, time);
    }
    return waiter;
}

static int by_wait(const void *left, const void *right)
{
    const struct waiter *a = left, *b = right;
    return a->waited != b->waited ? (a->waited > b->waited) - (a->waited < b->waited)
                                  : (a->index > b->index) - (a->index < b->index);
}

static void count_waits(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct search *search = context;
    if (track != search->waiter->track || sample->tid != search->waiter->pid || !stack)
        return;
    bool waiting = waits(search, stack);
    search->waits += waiting && !search->waiting;
    search->waiting = waiting;
}

/* One that works in many steps is seen now at one place and now at another, as are those that wait
 * for it. */
static int count_episodes(struct search *search, const struct fl_process_facts *waiter)
{
    search->waiter = waiter;
    struct fl_visitor visitor = { .sample = count_waits,
                                  .context = search,
                                  .stream = waiter->node->stream };
    return fl_reader_scan(search->analysis->facts.reader, &visitor);
}

static int judge(struct search *search, const struct fl_attempt *attempt,
                 const struct waiter *waiters, size_t count, struct fl_straggler *found)
{
    const struct waiter *slow = &waiters[0], *typical = &waiters[count / 2];
    const struct fl_rank_facts *rank = &attempt->ranks[slow->index];
    const struct fl_process_facts *waiter = attempt->ranks[typical->index].main;
    int64_t cost = typical->waited - slow->waited;
    int64_t period = fl_clamp_time(fl_or(waiter->end, waiter->node->stream->last_time)) -
                     fl_clamp_time(fl_or(waiter->start, 0));
    if (cost < LEAST_COST || cost < period / LEAST_SHARE_PARTS || period <= 0 ||
        slow->waited > typical->waited / WAIT_PARTS / fl_crowding(attempt, rank) ||
        slow->sampled < typical->sampled / 2)
        return 0;
    int result = count_episodes(search, waiter);
    if (result || search->waits < FEWEST_WAITS)
        return result;
    bool *flags = calloc(attempt->count, sizeof *flags);
    if (!flags)
        return -ENOMEM;
    *found = (struct fl_straggler){
        .rank = rank,
        .typical = &attempt->ranks[typical->index],
        .own = FL_UNKNOWN,
        .usual = FL_UNKNOWN,
        .excess = FL_UNKNOWN,
        .passes = FL_UNKNOWN,
        .slow_passes = FL_UNKNOWN,
        .cost = fl_min(cost, period),
        .period = period,
        .confidence = FL_LOW,
    };
    for (size_t i = 0; i < count; i++)
        flags[waiters[i].index] = waiters[i].waited - slow->waited < cost / 2;
    fl_note_slow_ranks(found, attempt, flags);
    free(flags);
    return 0;
}

int fl_straggler_by_stacks(const struct fl_analysis *analysis, const struct fl_attempt *attempt,
                           struct fl_straggler *found)
{
    if (!analysis->profile.stack_count)
        return 0;
    struct search search = { .analysis = analysis,
                             .stacks = calloc(analysis->facts.run->stack_count + 1, 1) };
    struct waiter *waiters = calloc(attempt->count, sizeof *waiters);
    int result = search.stacks && waiters ? 0 : -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < attempt->count && !result; i++) {
        waiters[count] = measure(&search, attempt, i);
        count += waiters[count].sampled > 0;
    }
    if (count >= 2) {
        qsort(waiters, count, sizeof *waiters, by_wait);
        result = judge(&search, attempt, waiters, count, found);
    }
    free(search.stacks);
    free(waiters);
    return result;
}
