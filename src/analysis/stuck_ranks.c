#include "analysis/stuck_ranks.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "recording/dictionary.h"

/* How long an exception may take to unwind, through finalizers and handlers that wait too. */
#define UNWINDING (30 * FL_SECOND)

/* Of a rank that gave up waiting. */
struct stays {
    const char *call; /* that the user's line makes in its latest sample */
    int64_t since, longest_length, longest_end;
    struct fl_stuck_rank longest;
};

struct reading {
    const struct fl_facts *facts;
    struct fl_time_range when;
    struct fl_stuck_rank **by_process;
    uint64_t *paths; /* by stack index; 0 until it is needed */
    const struct fl_stuck_rank *first;
    struct stays *stays; /* by rank, from that one */
};

/* The user's line and the calls that led to it. What lies inside it changes as a library spins. */
static uint64_t path_of(const struct fl_stack *stack)
{
    struct fl_place place = fl_blame(stack);
    uint64_t hash = 1;
    while (stack && stack->frame != place.frame)
        stack = stack->caller;
    for (; stack && place.is_users; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        /* Hosts may keep one program in different folders, and their C libraries may differ. */
        if (frame->module != place.frame->module)
            continue;
        if (!frame->location_count || !frame->locations->line)
            hash = fl_hash_step(hash, frame->offset);
        for (size_t i = 0; i < frame->location_count; i++)
            hash = fl_hash_text(fl_hash_step(hash, frame->locations[i].line),
                                frame->locations[i].function);
    }
    return hash | 1;
}

static const char *call_of(const struct fl_stack *stack)
{
    const struct fl_frame *line = fl_blame(stack).frame, *call = NULL;
    for (; stack && stack->frame != line; stack = stack->caller)
        call = stack->frame;
    return call && call->location_count ? call->locations->function : "";
}

static void end_stay(struct stays *stays, const struct fl_stuck_rank *rank, int64_t time)
{
    if (rank->seen != FL_UNKNOWN &&
        (!stays->longest.ending || time - stays->since >= stays->longest_length ||
         time - stays->longest_end > UNWINDING)) {
        stays->longest = *rank;
        stays->longest_length = time - stays->since;
        stays->longest_end = time;
    }
    stays->since = time;
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct reading *reading = context;
    const struct fl_process_facts *process = fl_facts_process(reading->facts, track);
    struct fl_stuck_rank *rank =
        process ? reading->by_process[process - reading->facts->processes] : NULL;
    if (!rank || sample->tid != process->pid || sample->reason > FL_SAMPLE_DUMP ||
        sample->time < reading->when.from || sample->time > reading->when.to ||
        (!stack && rank->thread.stack))
        return;
    if (stack && !reading->paths[stack->index])
        reading->paths[stack->index] = path_of(stack);
    uint64_t path = stack ? reading->paths[stack->index] : 0;
    if (fl_is_complaint(rank->ending)) {
        struct stays *stays = &reading->stays[rank - reading->first];
        const char *call = call_of(stack);
        if (rank->seen == FL_UNKNOWN || path != rank->likeness || strcmp(call, stays->call) != 0)
            end_stay(stays, rank, sample->time - fl_clamp_time(sample->weight));
        stays->call = call;
    }
    if (path != rank->likeness || rank->seen == FL_UNKNOWN)
        rank->settled = sample->time - fl_clamp_time(sample->weight);
    rank->seen = sample->time;
    rank->likeness = path;
    rank->thread.stack = stack;
    rank->thread.state = sample->state;
}

static int read_samples(const struct fl_facts *facts, struct fl_stuck_ranks *stuck,
                        struct fl_time_range when)
{
    struct reading reading = { facts,
                               when,
                               calloc(facts->process_count, sizeof(struct fl_stuck_rank *)),
                               calloc(facts->run->stack_count + 1, sizeof *reading.paths),
                               stuck->items,
                               calloc(stuck->count + 1, sizeof *reading.stays) };
    int result = reading.by_process && reading.paths && reading.stays ? 0 : -ENOMEM;
    for (size_t i = 0; i < stuck->count && !result; i++)
        reading.by_process[stuck->items[i].thread.process - facts->processes] = &stuck->items[i];
    struct fl_visitor visitor = { .sample = take_sample, .context = &reading, .range = &when };
    result = result ? result : fl_reader_scan(facts->reader, &visitor);
    /* Its last samples are of the clean-up. What timed out is where it stayed the longest. */
    for (size_t i = 0; i < stuck->count && !result; i++) {
        if (!reading.stays[i].call)
            continue;
        end_stay(&reading.stays[i], &stuck->items[i], when.to);
        stuck->items[i] = reading.stays[i].longest;
    }
    free(reading.stays);
    free((void *)reading.by_process);
    free(reading.paths);
    return result;
}

/* DistributedDataParallel reduces inside `backward`, and NCCL's kernels hold up whoever next waits
 * for the GPU. */
static bool may_be_in_collective(const struct fl_still_thread *thread)
{
    for (const struct fl_stack *at = thread->stack; at && at->frame != thread->place.frame;
         at = at->caller)
        for (size_t i = 0; i < at->frame->location_count; i++)
            if (strstr(at->frame->locations[i].function, "backward") ||
                strcasestr(at->frame->locations[i].function, "synchronize"))
                return true;
    return false;
}

static int group(struct fl_stuck_ranks *stuck)
{
    struct fl_stuck_rank **leaders = calloc(stuck->count + 1, sizeof(struct fl_stuck_rank *));
    struct fl_dictionary ids = { 0 };
    size_t done = 0, groups = 0;
    for (; leaders && done < stuck->count; done++) {
        struct fl_stuck_rank *rank = &stuck->items[done];
        struct fl_still_thread *thread = &rank->thread;
        thread->place = fl_blame(thread->stack);
        thread->wait = fl_wait_of(thread->stack, thread->state, &thread->place);
        /* One line may both spin and sleep, but a rank that is stopped or in the kernel is apart.
         */
        bool apart = !thread->place.is_users || thread->wait == FL_WAIT_STOPPED ||
                     thread->wait == FL_WAIT_DISK;
        uint64_t key[] = { rank->likeness, apart ? thread->wait : FL_WAITS };
        uint32_t id = fl_dictionary_id(&ids, key, sizeof key, true);
        if (id > groups)
            break;
        if (id == groups)
            leaders[groups++] = rank;
        leaders[id]->alike++;
        rank->leader = leaders[id];
    }
    fl_dictionary_free(&ids);
    free((void *)leaders);
    return done == stuck->count ? 0 : -ENOMEM;
}

/* How surely it only waits for other ranks. One that runs unseen may be spinning in MPI. */
static int innocence(const struct fl_stuck_rank *rank)
{
    const struct fl_still_thread *thread = &rank->thread;
    if (thread->wait == FL_WAIT_STOPPED || thread->wait == FL_WAIT_DISK)
        return 0;
    if (thread->wait == FL_WAIT_BARRIER)
        return fl_is_in_plain_barrier(thread) ? 5 : 4;
    if (may_be_in_collective(thread))
        return 3;
    return !thread->stack && (thread->wait == FL_WAIT_NONE || rank->seen == FL_UNKNOWN) ? 2 : 1;
}

static bool is_odder(const struct fl_stuck_rank *a, const struct fl_stuck_rank *b)
{
    int first = innocence(a), second = innocence(b);
    /* Among those in collectives, numbers decide before the kind of collective. */
    if (first != second && (fl_min(first, second) < 3 || a->alike == b->alike))
        return first < second;
    return a->alike < b->alike;
}

static void list_group(struct fl_stuck_ranks *stuck, const struct fl_stuck_rank *leader)
{
    const struct fl_stuck_rank **groups = stuck->groups;
    if (stuck->group_count == FL_MOST_STUCK_GROUPS) {
        if (leader != stuck->odd && groups[FL_MOST_STUCK_GROUPS - 1]->alike >= leader->alike)
            return;
        stuck->group_count--;
    }
    size_t at = stuck->group_count++;
    for (; at && groups[at - 1]->alike < leader->alike; at--)
        groups[at] = groups[at - 1];
    groups[at] = leader;
}

static void find_odd(struct fl_stuck_ranks *stuck)
{
    const struct fl_stuck_rank *end = stuck->items + stuck->count;
    for (const struct fl_stuck_rank *at = stuck->items; at < end; at++)
        if (at->leader == at && (!stuck->odd || is_odder(at, stuck->odd)))
            stuck->odd = at;
    if (!stuck->odd)
        return;
    /* Hundreds that wait at one line, for all we know on the GPU, are not what is odd. */
    const struct fl_stuck_rank *smallest = stuck->odd;
    for (const struct fl_stuck_rank *at = stuck->items; at < end; at++)
        if (at->leader == at && at->thread.stack && at->alike < smallest->alike)
            smallest = at;
    if (2 * stuck->odd->alike > stuck->count && innocence(stuck->odd) &&
        (stuck->odd->thread.wait != FL_WAIT_SLEEP || innocence(smallest) < 3))
        stuck->odd = smallest;
    for (const struct fl_stuck_rank *at = stuck->items; at < end; at++) {
        if (at->leader != at || at == stuck->odd)
            continue;
        list_group(stuck, at);
        if (!stuck->waiting || at->alike > stuck->waiting->alike)
            stuck->waiting = at;
    }
    list_group(stuck, stuck->odd);
    /* That nothing is known of a rank's place does not make it odd, and nor does a tie. */
    if (!stuck->waiting || (innocence(stuck->odd) == 2 && stuck->odd->alike > 1) ||
        (stuck->odd->alike == stuck->waiting->alike && innocence(stuck->odd) > 2 &&
         innocence(stuck->odd) == innocence(stuck->waiting))) {
        stuck->waiting = stuck->waiting ? stuck->waiting : stuck->odd;
        stuck->odd = NULL;
    }
}

/* The lock that a backward pass waits on is the collective's, if another rank has not come or
 * the wait timed out. */
static void name_reductions(struct fl_stuck_ranks *stuck)
{
    for (struct fl_stuck_rank *at = stuck->items; at < stuck->items + stuck->count; at++)
        if (at->leader == at && (at != stuck->odd || fl_is_complaint(at->ending)) &&
            may_be_in_collective(&at->thread) &&
            (at->thread.wait == FL_WAIT_LOCK || at->thread.wait == FL_WAIT_CONDITION))
            at->thread.wait = FL_WAIT_BARRIER;
}

static bool passes(const struct fl_stack *stack, const char *function, const char *file)
{
    for (; stack; stack = stack->caller)
        for (size_t i = 0; i < stack->frame->location_count; i++)
            if (fl_starts_with(stack->frame->locations[i].function, function) &&
                strstr(stack->frame->locations[i].file, file))
                return true;
    return false;
}

static bool is_web_server(const struct fl_stack *stack)
{
    return passes(stack, "serve_forever", "") || passes(stack, "", "/uvicorn/");
}

/* Its state won't do: a rank that pauses, or sits in a debugger, listens too. */
static bool awaits_clients(const struct fl_analysis *analysis, const struct fl_still_thread *thread,
                           int64_t since)
{
    static const char *const calls[] = { "accept",     "__libc_accept", "serve", "run_forever",
                                         "epoll_wait", "recvfrom",      "zmq_" };
    const struct fl_stack *stack = thread->stack;
    if (thread->wait == FL_WAIT_EVENTS) {
        for (size_t i = 0; i < FL_COUNT(calls); i++)
            if (passes(stack, calls[i], ""))
                return true;
        return passes(stack, "", "/zmq/") ||
               fl_attrs_number(thread->process->track->attrs, "awaited_clients") >= since;
    }
    if (thread->wait != FL_WAIT_QUEUE || passes(stack, "", "/dataloader.py"))
        return false;
    /* Another thread may take the requests, and queue them. */
    struct fl_profile own = fl_profile_of(&analysis->profile, thread->process);
    for (size_t i = 0; i < own.thread_count; i++)
        if (is_web_server(own.threads[i].stack))
            return true;
    return false;
}

int fl_read_stuck_ranks(struct fl_analysis *analysis, const struct fl_outcome *outcome,
                        struct fl_time_range when, struct fl_stuck_ranks **found)
{
    struct fl_stuck_ranks *stuck = *found = fl_analysis_allocate(analysis, sizeof *stuck);
    struct fl_stuck_rank *items =
        fl_analysis_allocate(analysis, outcome->attempt->count * sizeof *items);
    if (!stuck || !items)
        return -ENOMEM;
    *stuck = (struct fl_stuck_ranks){ .items = items };
    for (size_t i = 0; i < outcome->attempt->count; i++) {
        const struct fl_ending *ending = &outcome->endings[i];
        if (ending->kind == FL_END_NONE || ending->time >= when.to - FL_SECOND)
            items[stuck->count++] = (struct fl_stuck_rank){
                .ending = ending,
                .thread = { .process = ending->process,
                            .tid = ending->process->pid,
                            .telling = true },
                .settled = FL_UNKNOWN,
                .seen = FL_UNKNOWN,
            };
    }
    int result = read_samples(&analysis->facts, stuck, when);
    result = result ? result : group(stuck);
    if (result)
        return result;
    find_odd(stuck);
    name_reductions(stuck);
    const struct fl_stuck_rank *awaited = stuck->odd ? stuck->odd : stuck->waiting;
    stuck->serving = awaited && awaits_clients(analysis, &awaited->thread, when.from);
    return 0;
}

void fl_ranks_stuck_with(struct fl_rank_ranges *ranges, const struct fl_stuck_ranks *stuck,
                         const struct fl_stuck_rank *leader)
{
    for (const struct fl_stuck_rank *at = leader; at < stuck->items + stuck->count; at++)
        if (at->leader == leader)
            fl_ranges_add(ranges, at->ending->rank->rank, at->ending->rank->rank);
}
