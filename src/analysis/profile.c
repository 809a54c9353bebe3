#include "analysis/profile.h"

#include <errno.h>
#include <stdlib.h>

#include "analysis/sample_time.h"
#include "base/array.h"
#include "base/clock.h"
#include "recording/dictionary.h"

/* A thread that stays where it is gets a sample at least this often. */
#define SILENCE_SHORTEST FL_SECOND
#define SILENCE_LONGEST (20 * FL_SECOND)
#define SILENCE_PARTS_OF_AGE 25

enum {
    RECENT = 512
};

/* Of one stream. */
struct gathering {
    struct fl_profile *profile;
    const struct fl_facts *facts;
    const struct fl_process_facts *only;
    int64_t from, to;
    struct fl_dictionary stack_ids, thread_ids;
    size_t stack_capacity, thread_capacity;
    int64_t *thread_seen; /* each one's latest time */
    size_t seen_capacity;
    const struct fl_process_facts *process; /* of the latest sample */
    struct recent {
        int64_t key[2];
        uint32_t id; /* plus 1 */
    } recent_stacks[RECENT], recent_threads[RECENT];
    bool failed;
};

void fl_add_time(struct fl_time_spent *sum, const struct fl_time_spent *part)
{
    sum->running = fl_saturated_sum(sum->running, part->running);
    sum->waiting = fl_saturated_sum(sum->waiting, part->waiting);
    sum->idle = fl_saturated_sum(sum->idle, part->idle);
    sum->unknown = fl_saturated_sum(sum->unknown, part->unknown);
    sum->faults = fl_saturated_sum(sum->faults, part->faults);
}

static inline uint32_t id_in(struct fl_dictionary *ids, struct recent recents[static RECENT],
                             const struct fl_process_facts *process, int64_t detail)
{
    int64_t track = (int64_t)process->track->index;
    struct recent *recent = &recents[((uint64_t)track * 53 + (uint64_t)detail * 7) % RECENT];
    if (!recent->id || recent->key[0] != track || recent->key[1] != detail) {
        *recent = (struct recent){ { track, detail }, 0 };
        recent->id = fl_dictionary_id(ids, recent->key, sizeof recent->key, true) + 1;
    }
    return recent->id - 1;
}

static bool add_time(struct gathering *gathering, const struct fl_process_facts *process,
                     const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct fl_profile *profile = gathering->profile;
    int64_t begin = fl_max(sample->time - sample->weight, gathering->from);
    int64_t end = fl_min(sample->time, gathering->to);
    if (end <= begin)
        return true;
    struct fl_time_spent spent = fl_sample_time(process, sample, stack, end - begin);
    uint32_t id = id_in(&gathering->stack_ids, gathering->recent_stacks, process,
                        stack ? (int64_t)stack->index : -1);
    if (id == FL_NO_ID || !FL_RESERVE(profile->stacks, gathering->stack_capacity, (size_t)id + 1))
        return false;
    if (id == profile->stack_count)
        profile->stacks[profile->stack_count++] = (struct fl_stack_time){ stack, process, { 0 } };
    fl_add_time(&profile->stacks[id].spent, &spent);
    return true;
}

static bool tells_more(const struct fl_last_stack *a, const struct fl_last_stack *b)
{
    if (!a->stack != !b->stack)
        return a->stack;
    bool crashed = a->sample.reason == FL_SAMPLE_CRASH;
    if (crashed != (b->sample.reason == FL_SAMPLE_CRASH))
        return crashed;
    if (a->sample.time != b->sample.time)
        return a->sample.time > b->sample.time;
    return a->sample.reason >= b->sample.reason;
}

static bool add_thread(struct gathering *gathering, const struct fl_last_stack *seen)
{
    struct fl_profile *profile = gathering->profile;
    int64_t time = seen->sample.time;
    if (time < gathering->from || time > gathering->to || seen->sample.tid <= 0)
        return true;
    uint32_t id =
        id_in(&gathering->thread_ids, gathering->recent_threads, seen->process, seen->sample.tid);
    if (id == FL_NO_ID ||
        !FL_RESERVE(profile->threads, gathering->thread_capacity, (size_t)id + 1) ||
        !FL_RESERVE(gathering->thread_seen, gathering->seen_capacity, (size_t)id + 1))
        return false;
    bool first = id == profile->thread_count;
    profile->thread_count += first;
    gathering->thread_seen[id] = first ? time : fl_max(gathering->thread_seen[id], time);
    if (first || tells_more(seen, &profile->threads[id]))
        profile->threads[id] = *seen;
    return true;
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct gathering *gathering = context;
    if (!gathering->process || gathering->process->track != track)
        gathering->process = fl_facts_process(gathering->facts, track);
    const struct fl_process_facts *process = gathering->process;
    if (process && !gathering->failed && (!gathering->only || process == gathering->only))
        gathering->failed =
            !add_time(gathering, process, sample, stack) ||
            !add_thread(gathering, &(struct fl_last_stack){ process, *sample, stack });
}

static int drop_ended_threads(const struct gathering *gathering)
{
    struct fl_profile *profile = gathering->profile;
    if (!profile->thread_count)
        return 0;
    const struct fl_process_facts *processes = profile->threads->process, *youngest = processes;
    for (size_t i = 0; i < profile->thread_count; i++) {
        const struct fl_process_facts *process = profile->threads[i].process;
        processes = process < processes ? process : processes;
        youngest = process > youngest ? process : youngest;
    }
    int64_t *latest = calloc((size_t)(youngest - processes) + 1, sizeof *latest);
    if (!latest)
        return -ENOMEM;
    for (size_t i = 0; i < profile->thread_count; i++) {
        int64_t *time = &latest[profile->threads[i].process - processes];
        *time = fl_max(*time, gathering->thread_seen[i]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < profile->thread_count; i++) {
        const struct fl_last_stack *thread = &profile->threads[i];
        int64_t last = latest[thread->process - processes];
        int64_t age = fl_max(last - fl_clamp_time(fl_or(thread->process->start, 0)), 0);
        int64_t silence = SILENCE_SHORTEST + fl_min(age / SILENCE_PARTS_OF_AGE, SILENCE_LONGEST);
        if (gathering->thread_seen[i] >= last - silence ||
            thread->sample.tid == thread->process->pid)
            profile->threads[kept++] = *thread;
    }
    profile->thread_count = kept;
    free(latest);
    return 0;
}

static int stacks_in_order(const void *left, const void *right)
{
    const struct fl_stack_time *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    size_t first = a->stack ? a->stack->index + 1 : 0, second = b->stack ? b->stack->index + 1 : 0;
    return (first > second) - (first < second);
}

static int threads_in_order(const void *left, const void *right)
{
    const struct fl_last_stack *a = left, *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    int64_t first = a->sample.tid == a->process->pid ? 0 : a->sample.tid;
    int64_t second = b->sample.tid == b->process->pid ? 0 : b->sample.tid;
    return (first > second) - (first < second);
}

struct request {
    const struct fl_facts *facts;
    const struct fl_process_facts *only;
    int64_t from, to;
    struct fl_profile *by_stream;
};

static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    (void)stream;
    const struct request *request = context;
    return fl_resolution_for_sums((struct fl_time_range){ request->from, request->to }, when);
}

static int gather_stream(void *context, size_t stream)
{
    const struct request *request = context;
    struct fl_profile *profile = &request->by_stream[stream];
    if (request->only && request->only->track->stream != stream)
        return 0;
    struct gathering gathering = { .profile = profile,
                                   .facts = request->facts,
                                   .only = request->only,
                                   .from = request->from,
                                   .to = request->to };
    struct fl_time_range range = { request->from, INT64_MAX };
    struct fl_visitor visitor = { .sample = take_sample,
                                  .context = &gathering,
                                  .range = &range,
                                  .fineness = { resolution_at, request } };
    int result = fl_reader_scan_stream(request->facts->reader, stream, &visitor);
    if (!result)
        result = gathering.failed ? -ENOMEM : drop_ended_threads(&gathering);
    if (profile->stack_count)
        qsort(profile->stacks, profile->stack_count, sizeof *profile->stacks, stacks_in_order);
    if (profile->thread_count)
        qsort(profile->threads, profile->thread_count, sizeof *profile->threads, threads_in_order);
    fl_dictionary_free(&gathering.stack_ids);
    fl_dictionary_free(&gathering.thread_ids);
    free(gathering.thread_seen);
    return result;
}

static int join(struct fl_profile *profile, const struct fl_profile *parts, size_t count)
{
    size_t stacks = 1, threads = 1;
    for (size_t i = 0; i < count; i++) {
        stacks += parts[i].stack_count;
        threads += parts[i].thread_count;
    }
    profile->stacks = calloc(stacks, sizeof *profile->stacks);
    profile->threads = calloc(threads, sizeof *profile->threads);
    if (!profile->stacks || !profile->threads)
        return -ENOMEM;
    for (const struct fl_profile *part = parts; part < parts + count; part++) {
        for (size_t i = 0; i < part->stack_count; i++)
            profile->stacks[profile->stack_count++] = part->stacks[i];
        for (size_t i = 0; i < part->thread_count; i++)
            profile->threads[profile->thread_count++] = part->threads[i];
    }
    return 0;
}

int fl_profile_between(struct fl_profile *profile, const struct fl_facts *facts,
                       const struct fl_process_facts *only, int64_t from, int64_t to)
{
    *profile = (struct fl_profile){ 0 };
    struct request request = { facts, only, from, to,
                               calloc(facts->node_count + 1, sizeof *profile) };
    if (!request.by_stream)
        return -ENOMEM;
    int result = fl_reader_each_stream(facts->reader, gather_stream, &request);
    result = result ? result : join(profile, request.by_stream, facts->node_count);
    for (size_t i = 0; i < facts->node_count; i++)
        fl_profile_free(&request.by_stream[i]);
    free(request.by_stream);
    return result;
}

int fl_profile_gather(struct fl_profile *profile, const struct fl_facts *facts)
{
    return fl_profile_between(profile, facts, NULL, INT64_MIN, INT64_MAX);
}

void fl_profile_free(struct fl_profile *profile)
{
    free(profile->stacks);
    free(profile->threads);
}

/* How many of the items are of earlier processes. `processes` is the field in the first. */
static size_t count_before(const struct fl_process_facts *const *processes, size_t count,
                           size_t item_size, const struct fl_process_facts *process)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        const char *field = (const char *)processes + middle * item_size;
        if (*(const struct fl_process_facts *const *)field < process)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

struct fl_profile fl_profile_of(const struct fl_profile *profile,
                                const struct fl_process_facts *process)
{
    struct fl_profile part = { 0 };
    if (profile->stack_count) {
        size_t first = count_before(&profile->stacks->process, profile->stack_count,
                                    sizeof *part.stacks, process);
        part.stacks = profile->stacks + first;
        part.stack_count = count_before(&profile->stacks->process, profile->stack_count,
                                        sizeof *part.stacks, process + 1) -
                           first;
    }
    if (profile->thread_count) {
        size_t first = count_before(&profile->threads->process, profile->thread_count,
                                    sizeof *part.threads, process);
        part.threads = profile->threads + first;
        part.thread_count = count_before(&profile->threads->process, profile->thread_count,
                                         sizeof *part.threads, process + 1) -
                            first;
    }
    return part;
}

static int how_telling(const struct fl_last_stack *thread)
{
    bool is_main = thread->sample.tid == thread->process->pid;
    if (thread->sample.reason == FL_SAMPLE_CRASH)
        return 3;
    if (thread->sample.state == FL_STATE_RUNNING && (is_main || fl_blame(thread->stack).is_users))
        return 2;
    return is_main;
}

const struct fl_last_stack *fl_telling_thread(const struct fl_profile *profile,
                                              const struct fl_process_facts *process)
{
    struct fl_profile part = fl_profile_of(profile, process);
    const struct fl_last_stack *best = NULL;
    bool main_runs = false;
    for (size_t i = 0; i < part.thread_count; i++) {
        const struct fl_last_stack *at = &part.threads[i];
        main_runs |= at->sample.tid == process->pid && at->sample.state == FL_STATE_RUNNING;
        if (at->stack && (!best || how_telling(at) > how_telling(best)))
            best = at;
    }
    /* A library's idle helper does not say where a main thread runs unseen. */
    bool misleads = best && main_runs && !how_telling(best) && !fl_blame(best->stack).is_users;
    return misleads ? NULL : best;
}

struct fl_time_spent fl_profile_total(const struct fl_profile *profile)
{
    struct fl_time_spent total = { 0 };
    for (size_t i = 0; i < profile->stack_count; i++)
        fl_add_time(&total, &profile->stacks[i].spent);
    return total;
}

static const struct {
    const char *name, *words;
} states[FL_STATES] = {
    [FL_STATE_UNKNOWN] = { NULL, "" },
    [FL_STATE_RUNNING] = { "running", "running" },
    [FL_STATE_SLEEPING] = { "sleeping", "sleeping" },
    [FL_STATE_LOCKED] = { "locked", "waiting for a lock or a thread" },
    [FL_STATE_LISTENING] = { "listening", "waiting for input" },
    [FL_STATE_EXCHANGING] = { "exchanging", "waiting on a pipe or socket" },
    [FL_STATE_REAPING] = { "reaping", "waiting for a child" },
    [FL_STATE_DISK] = { "disk", "waiting for a disk" },
    [FL_STATE_STOPPED] = { "stopped", "stopped" },
};

const char *fl_state_name(enum fl_thread_state state)
{
    return states[state].name;
}

const char *fl_state_words(enum fl_thread_state state)
{
    return states[state].words;
}
