/* Finds the lines, or without heap data the processes, whose memory climbs, and keeps those that
 * matter. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/memory.h"
#include "base/array.h"
#include "base/clock.h"

/* These admit a candidate. One of several lines, or of many brief workers, may be small. */
static const struct fl_climb_rules line_rules = { 2 * FL_MIB, FL_SECOND / 2, 3 };
/* A process's stages each add memory, so it takes more steps to show that they are one cause. */
static const struct fl_climb_rules series_rules = { 6 * FL_MIB, FL_SECOND / 2, 5 };

#define LEAST_PER_PROCESS (4 * FL_MIB)
#define LEAST_LEAK (8 * FL_MIB)
#define LEAST_SERIES_LEAK (16 * FL_MIB)
#define SHORTEST_LEAK FL_SECOND
#define SHORTEST_SERIES_LEAK (3 * FL_SECOND / 2)
#define CUT_SHORT (FL_SECOND / 2) /* by a kill */
/* Growth for less of a process's life than one part in so many, unless for this long, is a last
 * stage, such as gathering results. */
#define LIFE_PARTS 6
#define LONGER_THAN_A_STAGE (60 * FL_SECOND)
/* The standard deviation of a line's estimate is at most the root of its size times this. */
#define SAMPLING_INTERVAL (512.0 * FL_KIB)
#define NOISE_DEVIATIONS 4
/* Memory that fills faster than this is being initialised: one block, or anything at all. */
#define FILLING_BLOCK (100.0 * FL_MIB)
#define FILLING_ANYTHING (600.0 * FL_MIB)
#define FILLING_TIME (2 * FL_SECOND)
/* Samples name a line only if they saw it run for this long, with this share of the faults. */
#define AGREEING_TIME (FL_SECOND / 2)
#define AGREEING_SHARE 0.75
enum {
    PEAK_PARTS = 200,   /* a leak is at least one part in so many of the job's peak */
    SMALLER_PARTS = 20, /* and of the largest leak */
    RANKS_LISTED = 4,   /* with the same line; more are folded into one finding */
};

struct search {
    const struct fl_memory_case *memory;
    struct fl_leak *items;
    size_t count, capacity;
};

static int64_t length(const struct fl_climb *climb)
{
    return climb->to - climb->from;
}

static bool lived_at_kill(const struct fl_memory_case *memory, const struct fl_process_usage *usage)
{
    const struct fl_kill *kill = memory->kill;
    return kill && kill->node == usage->process->node && usage->anon.begin < kill->time &&
           usage->anon.end >= kill->time - FL_SECOND / 10;
}

static bool is_last_stage(const struct fl_climb *climb, const struct fl_shape *shape,
                          const struct fl_shape *steps)
{
    bool many_steps = steps && fl_shape_rise(steps, climb->from, climb->to) >=
                                   fl_shape_high(steps, steps->begin, steps->end) / 4;
    return !many_steps && length(climb) < LONGER_THAN_A_STAGE &&
           length(climb) < (shape->end - shape->begin) / LIFE_PARTS;
}

/* All that comes before training's first step is start-up, however slow. */
static bool precedes_steps(const struct fl_climb *climb, const struct fl_shape *steps)
{
    return steps && steps->points[0].time > climb->from + length(climb) / 4 * 3;
}

/* What follows a kill, or the last step of training, says nothing about the growth before it. */
static bool climbs(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                   const struct fl_shape *shape, struct fl_climb_rules rules,
                   struct fl_climb *climb)
{
    if (fl_shape_high(shape, shape->begin, shape->end) < rules.least_gain)
        return false;
    const struct fl_shape *steps = fl_steps_of(&memory->usage, usage);
    if (lived_at_kill(memory, usage) &&
        fl_shape_climb(shape, fl_min(memory->kill->time, shape->end), rules, climb))
        return !precedes_steps(climb, steps);
    int64_t last_step = steps ? steps->points[steps->count - 1].time : INT64_MAX;
    bool found = fl_shape_climb(shape, shape->end, rules, climb) ||
                 (last_step < shape->end && fl_shape_climb(shape, last_step, rules, climb));
    return found && !precedes_steps(climb, steps) && !is_last_stage(climb, shape, steps);
}

/* The estimate of a line whose blocks come and go wanders. One that only adds can't. */
static bool is_noise(const struct fl_climb *climb)
{
    return climb->swing > climb->gain / 8 &&
           (double)climb->gain <
               NOISE_DEVIATIONS * sqrt(2 * (double)climb->base * SAMPLING_INTERVAL);
}

/* Turning one data set into another makes one line grow as another drains. */
static bool was_moved(const struct fl_process_usage *usage, const struct fl_climb *climb)
{
    int64_t drained = 0, fifth = length(climb) / 5, start = climb->from + fifth / 4;
    for (size_t i = 0; i < usage->line_count; i++) {
        const struct fl_shape *shape = &usage->lines[i].shape;
        int64_t first = fl_shape_low(shape, start, climb->from + fifth);
        int64_t middle = fl_shape_high(shape, climb->from + 2 * fifth, climb->to - 2 * fifth);
        int64_t last = fl_shape_high(shape, climb->to - fifth, climb->to);
        if (first - middle > (first - last) / 8 && middle - last > (first - last) / 8)
            drained += fl_max(fl_shape_at(shape, start) - fl_shape_at(shape, climb->to), 0);
    }
    return drained >= climb->gain / 3 * 2;
}

static bool is_filling(const struct fl_line_usage *line, const struct fl_climb *climb)
{
    bool one_block = line && line->reserved_at <= climb->from;
    double pace = fl_climb_per_second(climb);
    return one_block ? pace >= FILLING_BLOCK || length(climb) < FILLING_TIME
                     : pace >= FILLING_ANYTHING && length(climb) < 2 * FILLING_TIME;
}

static int add(struct search *search, const struct fl_process_usage *usage,
               const struct fl_line_usage *line, const struct fl_climb *climb)
{
    if (!FL_RESERVE(search->items, search->capacity, search->count + 1))
        return -ENOMEM;
    struct fl_leak *leak = &search->items[search->count++];
    *leak = (struct fl_leak){ .usage = usage, .line = line, .climb = *climb };
    if (line) {
        leak->site = fl_line_site(line, climb->from, climb->to);
        leak->place = line->place;
        leak->stack = leak->site->stack;
        leak->scope = leak->site->scope;
    }
    return 0;
}

static int search_process(struct search *search, const struct fl_process_usage *usage)
{
    const struct fl_memory_case *memory = search->memory;
    struct fl_climb climb;
    size_t before = search->count;
    int64_t kept = 0;
    for (size_t i = 0; i < usage->line_count; i++) {
        const struct fl_line_usage *line = &usage->lines[i];
        if (line->imports || !climbs(memory, usage, &line->shape, line_rules, &climb) ||
            is_noise(&climb) || is_filling(line, &climb) || was_moved(usage, &climb))
            continue;
        if (add(search, usage, line, &climb))
            return -ENOMEM;
        kept += climb.gain;
    }
    if (kept >= LEAST_PER_PROCESS)
        return 0;
    search->count = before;
    bool by_allocator = false;
    bool found = usage->live.count ? fl_gap_climbs(usage, &climb, &by_allocator) && !by_allocator
                                   : climbs(memory, usage, &usage->anon, series_rules, &climb);
    /* What the process then lives long without was one piece of work, done slowly. */
    found = found && !(climb.released && usage->anon.end - climb.to > length(&climb) / 2);
    return found && !is_filling(NULL, &climb) ? add(search, usage, NULL, &climb) : 0;
}

static int compare_causes(const struct fl_leak *a, const struct fl_leak *b)
{
    if (!a->line != !b->line)
        return a->line ? -1 : 1;
    return a->line ? fl_place_compare(&a->place, &b->place)
                   : strcmp(a->usage->process->command, b->usage->process->command);
}

static int by_cause(const void *a, const void *b)
{
    const struct fl_leak *first = a, *second = b;
    int order = compare_causes(first, second);
    if (order || first->climb.gain == second->climb.gain)
        return order ? order : (first->usage > second->usage) - (first->usage < second->usage);
    return first->climb.gain > second->climb.gain ? -1 : 1;
}

static int by_total(const void *a, const void *b)
{
    const struct fl_leak *first = a, *second = b;
    if (first->total == second->total)
        return by_cause(a, b);
    return first->total > second->total ? -1 : 1;
}

/* Among the leaks of one cause, the largest of each rank speaks for it, or one for them all. */
static struct fl_leak *speaker_for(struct fl_leak *const *speakers, size_t count, bool by_rank,
                                   const struct fl_leak *leak)
{
    for (size_t i = 0; i < count; i++)
        if (!by_rank || speakers[i]->usage->process->rank == leak->usage->process->rank)
            return speakers[i];
    return NULL;
}

static bool has_few_ranks(struct fl_leak *leaks, size_t count)
{
    struct fl_leak *speakers[RANKS_LISTED + 1];
    size_t ranks = 0;
    for (size_t i = 0; i < count && ranks <= RANKS_LISTED; i++)
        if (!speaker_for(speakers, ranks, true, &leaks[i]))
            speakers[ranks++] = &leaks[i];
    return ranks <= RANKS_LISTED;
}

/* Those that are folded into another are left with no processes. */
static void fold(struct fl_leak *leaks, size_t count)
{
    struct fl_leak *speakers[RANKS_LISTED];
    size_t speaker_count = 0;
    bool by_rank = has_few_ranks(leaks, count);
    for (struct fl_leak *leak = leaks; leak < leaks + count; leak++) {
        struct fl_leak *speaker = speaker_for(speakers, speaker_count, by_rank, leak);
        if (!speaker) {
            speaker = speakers[speaker_count++] = leak;
            speaker->first = leak->climb.from;
        }
        speaker->processes++;
        speaker->total = fl_saturated_sum(speaker->total, leak->climb.gain);
        speaker->first = fl_min(speaker->first, leak->climb.from);
        speaker->last = fl_max(speaker->last, leak->climb.to);
    }
    for (const struct fl_leak *leak = leaks; leak < leaks + count; leak++) {
        struct fl_leak *speaker = speaker_for(speakers, speaker_count, by_rank, leak);
        if (leak->usage->anon.end < speaker->last - length(&leak->climb) / 4 ||
            leak->usage->process->node != speaker->usage->process->node)
            continue;
        speaker->final_total = fl_saturated_sum(speaker->final_total, leak->climb.gain);
        speaker->final_per_s += fl_climb_per_second(&leak->climb);
    }
}

/* `beside` is what the same process keeps through all its lines. */
static bool matters(const struct fl_memory_case *memory, const struct fl_leak *leak, int64_t beside)
{
    const struct fl_node *node = leak->usage->process->node;
    const struct fl_shape *job = &memory->usage.highs[node - memory->analysis->facts.nodes];
    int64_t span = leak->last - leak->first, peak = fl_or(node->peak, 0);
    int64_t least = fl_max(leak->line ? LEAST_LEAK : LEAST_SERIES_LEAK, peak / PEAK_PARTS);
    bool until_the_end = job->end - leak->last <= span;
    int64_t shortest = leak->line ? SHORTEST_LEAK : SHORTEST_SERIES_LEAK;
    if (lived_at_kill(memory, leak->usage) && leak->climb.steps >= series_rules.least_steps)
        shortest -= CUT_SHORT;
    return fl_max(leak->total, beside) >= least && span >= shortest &&
           (until_the_end || span >= (job->end - job->begin) / LIFE_PARTS ||
            leak->total >= peak / 10);
}

/* The shortest of the scopes that retained about what was leaked, as that is the innermost. */
static const struct fl_scope *retaining_scope(const struct fl_memory_case *memory,
                                              const struct fl_leak *leak)
{
    const struct fl_totals *totals = &memory->analysis->scopes.totals;
    const struct fl_total *best = NULL;
    for (size_t i = 0; i < totals->count; i++) {
        const struct fl_total *total = totals->items[i];
        if (total->rank == leak->usage->process->rank && total->retained >= leak->total / 2 &&
            total->retained / 2 <= leak->total &&
            total->last >= leak->last - length(&leak->climb) / 4 &&
            (!best || total->total < best->total))
            best = total;
    }
    return best ? &best->scope : NULL;
}

/* Without heap data, stack samples may name the line, or show that it was only importing. */
static int consult_samples(const struct fl_memory_case *memory, struct fl_leak *leak, bool *imports)
{
    const struct fl_facts *facts = &memory->analysis->facts;
    struct fl_profile profile;
    struct fl_hot_spots lines = { 0 };
    const struct fl_process_facts *process = leak->usage->process;
    int result = fl_profile_between(&profile, facts, process, leak->climb.from, leak->climb.to);
    result = result ? result : fl_hot_lines(&lines, &profile, FL_BY_FAULTS);
    double faults = (double)fl_profile_total(&profile).faults, importing = 0;
    for (size_t i = 0; i < profile.stack_count; i++) {
        struct fl_place place = fl_blame(profile.stacks[i].stack);
        if (fl_is_importing(profile.stacks[i].stack, &place))
            importing += (double)profile.stacks[i].spent.faults;
    }
    *imports = importing > faults / 2;
    /* Many more faults than the growth needs are some other line's churn. */
    if (lines.count && lines.items->spent.running >= AGREEING_TIME &&
        (double)lines.items->spent.faults >= AGREEING_SHARE * faults &&
        faults * (double)fl_page_size_of(process->node) <= 2 * (double)leak->climb.gain) {
        leak->place = lines.items->place;
        leak->stack = lines.items->stack;
    }
    free(lines.items);
    fl_profile_free(&profile);
    leak->scope = retaining_scope(memory, leak);
    return result;
}

static int keep_largest(struct fl_memory_case *memory, struct search *search, const int64_t *kept)
{
    qsort(search->items, search->count, sizeof *search->items, by_total);
    size_t examined = 0;
    for (size_t i = 0; i < search->count && examined < FL_MAX_LEAKS; i++) {
        struct fl_leak *leak = &search->items[i];
        if (!leak->processes ||
            !matters(memory, leak, kept[leak->usage - memory->usage.processes]) ||
            (memory->leak_count && leak->total < memory->leaks[0].total / SMALLER_PARTS))
            continue;
        examined++;
        bool imports = false;
        if (!leak->line && consult_samples(memory, leak, &imports))
            return -ENOMEM;
        fl_measure_step(memory, leak);
        if (!imports)
            memory->leaks[memory->leak_count++] = *leak;
    }
    return 0;
}

int fl_seek_leaks(struct fl_memory_case *memory)
{
    struct search search = { .memory = memory };
    int64_t *kept = calloc(memory->usage.process_count + 1, sizeof *kept);
    int result = kept ? 0 : -ENOMEM;
    for (size_t i = 0; i < memory->usage.process_count && !result; i++) {
        size_t first = search.count;
        result = search_process(&search, &memory->usage.processes[i]);
        for (size_t at = first; at < search.count; at++)
            kept[i] = fl_saturated_sum(kept[i], search.items[at].climb.gain);
    }
    if (!result && search.count) {
        qsort(search.items, search.count, sizeof *search.items, by_cause);
        for (size_t first = 0, end = 0; first < search.count; first = end) {
            while (end < search.count && !compare_causes(&search.items[first], &search.items[end]))
                end++;
            fold(search.items + first, end - first);
        }
        result = keep_largest(memory, &search, kept);
    }
    free(kept);
    free(search.items);
    return result;
}
