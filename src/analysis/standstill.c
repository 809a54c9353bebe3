#include "analysis/standstill.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* A dump gives up on a process after 2 s. */
#define DUMP_TIME (3 * FL_SECOND)
enum {
    MAX_THREADS = 65536,
    MAX_PROCESSES = 2048,
    /* Added to a weight. */
    ODD = 10,
    HAS_LINE = 100,
};

struct reading {
    struct fl_standstill *standstill;
    const struct fl_facts *facts;
    const struct fl_silence_facts *silence;
    const struct fl_rank_facts *only;
    bool failed;
};

/* A fork does not wait at the line that started it. */
static struct fl_place place_of(const struct fl_stack *stack)
{
    struct fl_stack own[FL_MAX_STACK_DEPTH];
    const struct fl_stack *end = fl_inherited_part(stack);
    size_t count = 0;
    for (; stack != end && count < FL_COUNT(own); stack = stack->caller, count++) {
        own[count] = (struct fl_stack){ .frame = stack->frame };
        if (count)
            own[count - 1].caller = &own[count];
    }
    return fl_blame(count ? own : NULL);
}

bool fl_leads_rank(const struct fl_facts *facts, const struct fl_process_facts *process)
{
    const struct fl_rank_facts *rank = fl_rank_of(facts, process);
    return rank && rank->main == process;
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct reading *reading = context;
    struct fl_standstill *standstill = reading->standstill;
    const struct fl_silence_facts *silence = reading->silence;
    const struct fl_process_facts *process = fl_facts_process(reading->facts, track);
    if (sample->reason != FL_SAMPLE_DUMP || !process || track->stream != silence->job->stream ||
        (reading->only && fl_rank_of(reading->facts, process) != reading->only) ||
        sample->time < silence->dump || sample->time - DUMP_TIME > silence->dump ||
        sample->time > fl_or(silence->until, INT64_MAX) || standstill->count == MAX_THREADS)
        return;
    if (!FL_RESERVE(standstill->threads, standstill->capacity, standstill->count + 1)) {
        reading->failed = true;
        return;
    }
    struct fl_place place = place_of(stack);
    standstill->threads[standstill->count++] = (struct fl_still_thread){
        process, sample->tid, sample->state, fl_wait_of(stack, sample->state, &place),
        stack,   place,       false,         fl_leads_rank(reading->facts, process),
    };
}

static int by_process(const void *left, const void *right)
{
    const struct fl_still_thread *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static bool has_line(const struct fl_still_thread *thread)
{
    return thread->place.is_users && thread->place.location.line;
}

/* How near it is to the cause: to wait for another's end is furthest, and not to wait is nearest.
 */
static int nearness(enum fl_wait wait)
{
    static const int weights[FL_WAITS] = {
        [FL_WAIT_JOIN] = 1,    [FL_WAIT_EVENTS] = 2, [FL_WAIT_QUEUE] = 4,   [FL_WAIT_CONDITION] = 4,
        [FL_WAIT_BARRIER] = 4, [FL_WAIT_PIPE] = 6,   [FL_WAIT_LOCK] = 7,    [FL_WAIT_SLEEP] = 8,
        [FL_WAIT_DISK] = 9,    [FL_WAIT_NONE] = 9,   [FL_WAIT_STOPPED] = 9,
    };
    return weights[wait];
}

/* Whether `a` has passed the lock that `b` waits for, and so may be what holds it. */
static bool is_past(const struct fl_still_thread *a, const struct fl_still_thread *b)
{
    const struct fl_location *gate = &b->place.location;
    if (a->wait != FL_WAIT_LOCK || b->wait != FL_WAIT_LOCK || !has_line(b))
        return false;
    for (const struct fl_stack *at = a->stack; at; at = at->caller) {
        for (size_t i = 0; i < at->frame->location_count; i++) {
            const struct fl_location *location = &at->frame->locations[i];
            if (location->line > gate->line && strcmp(location->function, gate->function) == 0 &&
                strcmp(location->file, gate->file) == 0)
                return true;
        }
    }
    return false;
}

bool fl_is_in_plain_barrier(const struct fl_still_thread *thread)
{
    for (const struct fl_stack *at = thread->stack; at; at = at->caller)
        if (at->frame->location_count && strcasestr(at->frame->locations->function, "barrier"))
            return true;
    return false;
}

/* Among equals: a child, unless it is an idle worker; one that holds the other's lock; and one that
 * has gone on to another collective, without the barrier that the other is in. */
static bool wins_tie(const struct fl_still_thread *thread, const struct fl_still_thread *other)
{
    if (thread->process->ppid == other->process->pid)
        return thread->wait != FL_WAIT_QUEUE && !is_past(other, thread);
    return is_past(thread, other) ||
           (fl_is_in_plain_barrier(other) && !fl_is_in_plain_barrier(thread));
}

/* A side thread that sleeps is a heartbeat, and one with none of the user's code is a library's. */
static int weight_in_process(const struct fl_still_thread *thread)
{
    if (thread->tid == thread->process->pid)
        return 2 * nearness(thread->wait) + 1;
    if (!thread->place.is_users || thread->wait == FL_WAIT_SLEEP || thread->wait == FL_WAIT_EVENTS)
        return 0;
    return 2 * nearness(thread->wait);
}

static size_t find_telling(struct fl_standstill *standstill, const struct fl_still_thread **telling)
{
    size_t count = 0;
    struct fl_still_thread *at = standstill->threads, *end = at + standstill->count;
    while (at < end && count < MAX_PROCESSES) {
        struct fl_still_thread *best = at;
        for (; at < end && at->process == best->process; at++)
            if (weight_in_process(at) > weight_in_process(best) || is_past(at, best))
                best = at;
        best->telling = true;
        telling[count++] = best;
    }
    return count;
}

static bool are_alike(const struct fl_still_thread *a, const struct fl_still_thread *b)
{
    if (has_line(a) && has_line(b))
        return fl_place_compare(&a->place, &b->place) == 0;
    return a->wait == b->wait;
}

/* Ranks have no common parent where each has a wrapper. */
static bool are_siblings(const struct fl_still_thread *a, const struct fl_still_thread *b)
{
    return a->process->ppid == b->process->ppid || (a->leads_rank && b->leads_rank);
}

struct family {
    size_t alike, siblings; /* the first with itself */
    bool has_children, launches;
};

static struct family family_of(const struct fl_still_thread *thread,
                               const struct fl_still_thread *const *all, size_t count)
{
    struct family family = { 0 };
    for (size_t i = 0; i < count; i++) {
        const struct fl_process_facts *other = all[i]->process;
        bool sibling = are_siblings(thread, all[i]);
        bool child = other->ppid == thread->process->pid;
        family.alike += sibling && are_alike(thread, all[i]);
        family.siblings += sibling && all[i] != thread;
        family.has_children |= child && has_line(all[i]);
        family.launches |= child && other->rank != thread->process->rank;
    }
    return family;
}

/* The largest group of its siblings that wait alike and unlike it. Of two, either is a group. */
static const struct fl_still_thread *find_majority(const struct fl_still_thread *const *all,
                                                   const struct family *families, size_t count,
                                                   size_t index, size_t *size)
{
    const struct fl_still_thread *thread = all[index], *majority = NULL;
    *size = families[index].alike - (thread->wait != FL_WAIT_BARRIER);
    for (size_t i = 0; i < count; i++) {
        bool waits =
            all[i]->wait == FL_WAIT_BARRIER || (families[i].alike > families[index].alike &&
                                                all[i]->place.is_users >= thread->place.is_users);
        if (waits && are_siblings(thread, all[i]) && !are_alike(thread, all[i]) &&
            families[i].alike > *size) {
            majority = all[i];
            *size = families[i].alike;
        }
    }
    return majority;
}

static int weigh(const struct fl_still_thread *thread, const struct family *family, bool odd)
{
    bool polls = thread->wait == FL_WAIT_SLEEP && family->has_children && !family->siblings;
    if (family->launches)
        return -1;
    /* Where the odd one spins, or waits in a library, it may have no line. */
    bool placed = has_line(thread) || (odd && thread->process->rank != FL_UNKNOWN);
    return (polls ? 0 : nearness(thread->wait)) + (odd ? ODD : 0) + (placed ? HAS_LINE : 0);
}

static void find_culprit(struct fl_standstill *standstill, const struct fl_still_thread *const *all,
                         struct family *families, size_t count)
{
    int heaviest = 0;
    for (size_t i = 0; i < count; i++)
        families[i] = family_of(all[i], all, count);
    for (size_t i = 0; i < count; i++) {
        size_t size;
        const struct fl_still_thread *majority = find_majority(all, families, count, i, &size);
        int weight = weigh(all[i], &families[i], majority);
        const struct fl_still_thread *culprit = standstill->culprit;
        if (culprit && weight + wins_tie(all[i], culprit) <= heaviest)
            continue;
        heaviest = weight;
        standstill->culprit = all[i];
        standstill->majority = majority;
        standstill->majority_count = majority ? size : 0;
    }
}

int fl_standstill_read(struct fl_standstill *standstill, const struct fl_facts *facts,
                       const struct fl_silence_facts *silence, const struct fl_rank_facts *only)
{
    *standstill = (struct fl_standstill){ 0 };
    struct reading reading = { standstill, facts, silence, only, false };
    int result = fl_reader_scan(
        facts->reader, &(struct fl_visitor){ .sample = take_sample,
                                             .context = &reading,
                                             .stream = facts->nodes[silence->job->stream].stream });
    if (result || reading.failed || !standstill->count)
        return reading.failed ? -ENOMEM : result;
    qsort(standstill->threads, standstill->count, sizeof *standstill->threads, by_process);
    const struct fl_still_thread **telling =
        calloc(MAX_PROCESSES, sizeof(struct fl_still_thread *));
    struct family *families = calloc(MAX_PROCESSES, sizeof *families);
    if (telling && families)
        find_culprit(standstill, telling, families, find_telling(standstill, telling));
    else
        result = -ENOMEM;
    free((void *)telling);
    free(families);
    return result;
}
