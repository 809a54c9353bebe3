/* The finding "gpu_idle": a GPU waits for the job, step after step. docs/gpu-findings.md has the
 * rules. */
#include "analysis/gpu_idle.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "analysis/by_rank.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define SHORTEST_WITH_CULPRIT 3.0 /* seconds of readings */
#define SHORTEST_OTHERWISE 10.0
#define LONG_ENOUGH 30.0
enum {
    IDLE_BELOW = 50, /* percent, like the next three */
    LEAST_FOR_DATA = 25,
    LEAST_EXCESS = 15, /* of a scope's share over the GPU's: so much of it is surely idle time */
    LEAST_COVER = 40,
    IDLE_PARTS = 3, /* a culprit takes at least one */
    FEWEST_PASSES = 4,
    SLICES = 8,
    SCOPE_COLUMNS = 60,
};

/* From the least to the most likely to be what a GPU waits for. */
enum role {
    LAUNCHES,
    OTHER_WORK,
    LOADS
};

static const char *const advice[] = {
    [LAUNCHES] = "The CPU launches work more slowly than the GPU does it. Use larger batches, "
                 "torch.compile or CUDA graphs, and avoid .item() and .cpu() in each step.",
    [OTHER_WORK] = "Do that less often, overlap it with the GPU's work in another thread or "
                   "process, or move it to the GPU.",
    [LOADS] = "Load data faster: give the DataLoader more workers (num_workers) and the job the "
              "cores for them, set pin_memory, prepare the data beforehand, or copy it to a local "
              "disk.",
};

struct starvation {
    const struct fl_gpu *gpu;
    const struct fl_process_facts *process;
    struct fl_ranked_range totals, holders; /* of its rank */
    const struct fl_total *culprit;         /* or NULL */
    enum role role;
    int64_t begin; /* of the time that counts */
    int64_t from, to, busy, share;
    double seconds; /* of readings */
    bool trains;
};

static bool is_called(const struct fl_scope *scope, const char *const *words)
{
    for (; *words; words++)
        if (strcasestr(scope->name, *words) || strcasestr(scope->stage, *words))
            return true;
    return false;
}

static enum role role_of(const struct fl_scope *scope)
{
    static const char *const launching[] = { "forward", "backward", "optim", "gpu", "cuda", NULL };
    static const char *const loading[] = { "data", "load", "fetch", "preprocess", "augment", NULL };
    return is_called(scope, launching) ? LAUNCHES : is_called(scope, loading) ? LOADS : OTHER_WORK;
}

static bool repeats(const struct fl_total *total)
{
    return total->count >= FEWEST_PASSES && total->sum > 0 &&
           total->scope.origin != FL_ORIGIN_CALL && !fl_is_background(&total->scope);
}

/* When its first step began, or FL_UNKNOWN if it was not seen to train. */
static int64_t training_since(struct fl_ranked_range totals)
{
    int64_t since = FL_UNKNOWN;
    for (size_t i = 0; i < totals.count; i++) {
        const struct fl_total *total = totals.items[i].thing;
        if (repeats(total) && fl_is_phase(&total->scope) &&
            strcmp(total->scope.name, "forward") != 0)
            since = fl_min(fl_or(since, INT64_MAX), fl_max(total->first, 0));
    }
    return since;
}

/* Totals are by rank, so they add up all the processes that have none. */
static int64_t count_sharers(struct fl_ranked_range holders, const struct fl_process_facts *process)
{
    const struct fl_process_facts *previous = NULL;
    int64_t with_allocator = 0, listed = 0;
    for (size_t i = 0; i < holders.count; i++) {
        const struct fl_gpu_holder *holder = holders.items[i].thing;
        const struct fl_process_facts *other = holder->process;
        if (other == previous || !other->probed || other->start > fl_or(process->end, INT64_MAX) ||
            fl_or(other->end, INT64_MAX) < process->start)
            continue;
        previous = other;
        with_allocator += holder->allocator != NULL;
        listed++;
    }
    return fl_max(with_allocator ? with_allocator : listed, 1);
}

static void measure(struct starvation *found, int64_t from, int64_t to)
{
    struct fl_mean busy = fl_gpu_between(found->gpu, from, to).busy;
    found->from = from;
    found->to = to;
    found->busy = fl_mean_of(busy);
    found->seconds = busy.seconds;
}

static bool has_companion(const struct starvation *found)
{
    int64_t quarter = (found->to - found->from) / 4;
    for (size_t i = 0; i < found->totals.count; i++) {
        const struct fl_total *other = found->totals.items[i].thing;
        if (other != found->culprit && repeats(other) && other->first < found->from + quarter &&
            other->last > found->to - quarter)
            return true;
    }
    return false;
}

/* A loop that loads a model is followed by the real work, or has no work in it at all. */
static bool is_start_up(const struct starvation *found)
{
    struct fl_mean after = fl_gpu_between(found->gpu, found->to, found->gpu->left).busy;
    if (fl_mean_of(after) >= IDLE_BELOW && after.seconds >= 1 && !found->trains)
        return true;
    return !found->busy && !found->trains && !has_companion(found);
}

/* Its longest pass is left out: that may be a compilation, or workers starting. */
static bool try_scope(struct starvation *found, const struct fl_total *total)
{
    const struct fl_gpu *gpu = found->gpu;
    found->culprit = total;
    found->role = role_of(&total->scope);
    measure(found, fl_max(gpu->taken, total->first), fl_min(gpu->left, total->last));
    if (found->busy >= IDLE_BELOW ||
        found->seconds < (found->role == LAUNCHES ? SHORTEST_OTHERWISE : SHORTEST_WITH_CULPRIT) ||
        fl_percent(found->to - found->from, gpu->left - found->begin) < LEAST_COVER)
        return false;
    double others = (double)(total->sum - total->max) / (double)total->sum;
    double usual = others * (double)total->count / (double)(total->count - 1);
    double share = fl_percent(total->self, total->last - total->first) * usual /
                   (double)count_sharers(found->holders, found->process);
    found->share = llround(fmin(share, 100));
    int64_t least = found->role == LOADS ? LEAST_FOR_DATA : found->busy + LEAST_EXCESS;
    return found->share >= fl_max(least, (100 - found->busy) / IDLE_PARTS) && !is_start_up(found);
}

/* With no scope to go by: it has a little work all along, and never much. */
static bool trickles(struct starvation *found)
{
    const struct fl_gpu *gpu = found->gpu;
    found->culprit = NULL;
    found->role = OTHER_WORK;
    measure(found, found->begin, gpu->left);
    int64_t begin = fl_max(found->begin, gpu->node->stream->thinned_until);
    int64_t slice = (gpu->left - begin) / SLICES, starved = 0;
    for (int64_t i = 0; i < SLICES; i++) {
        struct fl_mean busy = fl_gpu_between(gpu, begin + i * slice, begin + (i + 1) * slice).busy;
        starved += busy.sum > 0 && fl_mean_of(busy) < IDLE_BELOW;
        if (i == SLICES - 1 && fl_mean_of(busy) >= IDLE_BELOW)
            return false;
    }
    return gpu->use == FL_GPU_SURELY && found->busy < IDLE_BELOW &&
           found->seconds >= SHORTEST_OTHERWISE && starved >= SLICES * 3 / 4;
}

static const struct fl_process_facts *driver_of(const struct fl_facts *facts,
                                                const struct fl_gpu *gpu)
{
    const struct fl_gpu_holder *holder = fl_gpu_main_holder(&facts->gpus, gpu);
    if (holder)
        return holder->process;
    const struct fl_process_facts *busiest = NULL;
    for (size_t i = 0; i < gpu->node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[gpu->node->first_process + i];
        if (process->probed && !process->forked && (!busiest || process->cpu > busiest->cpu))
            busiest = process;
    }
    return busiest;
}

static bool is_likelier(const struct starvation *a, const struct starvation *b)
{
    if (!a->culprit != !b->culprit)
        return a->culprit;
    return a->role != b->role ? a->role > b->role
           : a->culprit       ? a->share > b->share
                              : a->busy < b->busy;
}

static bool judge(const struct fl_analysis *analysis, const struct fl_by_rank *index,
                  const struct fl_gpu *gpu, struct starvation *best)
{
    if (gpu->use < FL_GPU_PERHAPS || gpu->taken == FL_UNKNOWN || gpu->peak_busy == FL_UNKNOWN ||
        gpu->left <= gpu->taken)
        return false;
    struct starvation found = { .gpu = gpu, .process = driver_of(&analysis->facts, gpu) };
    if (!found.process)
        return false;
    found.totals = fl_of_rank(index->totals, found.process->rank);
    found.holders = fl_of_rank(index->holders, found.process->rank);
    int64_t since = training_since(found.totals);
    found.trains = since != FL_UNKNOWN;
    /* Training is judged from its first step, unless the GPU had real work before that. */
    bool worked = fl_mean_of(fl_gpu_between(gpu, gpu->taken, since).busy) >= IDLE_BELOW &&
                  fl_mean_of(fl_gpu_overall(gpu).busy) >= IDLE_BELOW;
    found.begin = worked ? gpu->taken : fl_min(fl_max(gpu->taken, since), gpu->left);
    *best = found;
    for (size_t i = 0; i < found.totals.count; i++) {
        const struct fl_total *total = found.totals.items[i].thing;
        if (repeats(total) && try_scope(&found, total) && is_likelier(&found, best))
            *best = found;
    }
    return best->culprit || trickles(best);
}

/* A server waits for its clients, and that is no fault of its own. */
static bool serves(const struct starvation *found, const struct fl_whereabouts *where)
{
    const int64_t *time = where->in_state;
    if (found->trains)
        return false;
    if (found->role == LOADS)
        return time[FL_STATE_LISTENING] > where->total / 2;
    if (!where->total)
        return !found->culprit;
    return time[FL_STATE_RUNNING] / 2 + time[FL_STATE_DISK] / 2 + time[FL_STATE_SLEEPING] / 2 <
           where->total / 4;
}

static void describe_cause(struct fl_buffer *out, const struct fl_facts *facts,
                           const struct starvation *found, const struct fl_whereabouts *where)
{
    fl_name_process(out, facts, found->process);
    if (found->culprit) {
        fl_buffer_printf(out, " spent %" PRId64 "%% of that time in \"", found->share);
        fl_text_for_terminal(out, found->culprit->scope.name, SCOPE_COLUMNS);
        fl_buffer_byte(out, '"');
    } else {
        fl_buffer_puts(out, " worked on the CPU or waited");
    }
    if (!where->line.stack)
        return;
    fl_buffer_puts(out,
                   where->in_worker ? "; its workers were most often at " : ", most often at ");
    fl_name_place(out, &where->line.place);
}

static void report(struct fl_analysis *analysis, const struct starvation *found,
                   const struct fl_whereabouts *where, size_t count)
{
    int signs = (found->gpu->use == FL_GPU_SURELY) + (found->seconds >= LONG_ENOUGH) +
                (found->culprit && found->role != LAUNCHES);
    struct fl_finding *finding = fl_add_finding(analysis, "gpu_idle",
                                                signs == 3   ? FL_HIGH
                                                : signs == 2 ? FL_MEDIUM
                                                             : FL_LOW);
    if (!finding)
        return;
    finding->node = found->gpu->node;
    finding->process = found->process;
    finding->scope = found->culprit ? found->culprit->scope.name : NULL;
    finding->place = where->line.place;
    finding->stack = where->line.stack;
    fl_buffer_puts(&finding->headline,
                   count > 1 ? "its GPUs were mostly idle" : "a GPU was mostly idle");
    struct fl_buffer *idle = fl_add_detail(finding, "idle");
    fl_name_gpu(idle, &analysis->facts, found->gpu);
    fl_buffer_printf(idle, " was idle %" PRId64 "%% of the time from %s to %s", 100 - found->busy,
                     fl_duration(found->from).text, fl_duration(found->to).text);
    if (count > 1)
        fl_buffer_printf(idle, ", and %zu more %s mostly idle", count - 1,
                         count > 2 ? "were" : "was");
    struct fl_buffer *cause = fl_add_detail(finding, "while");
    describe_cause(cause, &analysis->facts, found, where);
    fl_buffer_printf(&finding->summary, "%s, while %s", fl_buffer_text(idle),
                     fl_buffer_text(cause));
    fl_buffer_puts(&finding->advice, advice[found->role]);
    fl_add_gpu_evidence(finding, found->gpu);
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TEXT("cause", "starved"), FL_NUMBER("busy_percent", found->busy),
                             FL_TIME("from_s", found->from), FL_TIME("to_s", found->to),
                             FL_NUMBER("scope_percent", found->culprit ? found->share : FL_UNKNOWN),
                             FL_NUMBER("gpus", (int64_t)count)));
}

int fl_find_gpu_idle(struct fl_analysis *analysis)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    struct starvation worst = { 0 }, found;
    size_t count = 0;
    struct fl_by_rank index = { 0 };
    if (gpus->count && fl_index_by_rank(&index, analysis))
        return -ENOMEM;
    bool some_worked = fl_some_gpu_worked(gpus);
    for (size_t i = 0; i < gpus->count; i++) {
        const struct fl_gpu *gpu = &gpus->items[i];
        if (some_worked && fl_gpu_never_stirred(gpu))
            continue;
        if (judge(analysis, &index, gpu, &found) && (!count++ || is_likelier(&found, &worst)))
            worst = found;
    }
    struct fl_whereabouts where;
    int result = count ? fl_find_whereabouts(&where, analysis, worst.process,
                                             worst.culprit ? &worst.culprit->scope : NULL,
                                             worst.from, worst.to)
                       : 0;
    if (count && !result && !serves(&worst, &where))
        report(analysis, &worst, &where, count);
    fl_find_unworked_gpus(analysis);
    return result;
}
