/* The finding "copy_on_write": forks whose own memory grows while their RSS stands still. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/memory.h"
#include "base/array.h"
#include "base/clock.h"

/* Any fork copies some pages at once: a DataLoader's worker a thirtieth of an interpreter with
 * PyTorch. One that counts copied this much, and besides this part of what it inherited, or a large
 * amount, or bit by bit. */
#define LEAST_EACH (16 * FL_MIB)
#define INHERITED_PARTS 7
#define ALWAYS_MUCH FL_GIB
static const struct fl_climb_rules bit_by_bit = { 24 * FL_MIB, FL_SECOND, .least_steps = 5 };
/* Those that lived at one time did this much together, and this part of the job's peak. */
#define LEAST_TOTAL (48 * FL_MIB)
#define PEAK_PARTS 10

const char fl_copying_advice[] =
    "Python writes to every object that it reads, so each worker comes to hold a copy. Keep large "
    "lists and dicts in NumPy or Arrow arrays, or in a mapped file, and call gc.freeze() before "
    "forking. In other languages, do not write to what was inherited. Fewer workers help too.";

struct copier {
    const struct fl_process_usage *usage;
    int64_t bytes, inherited, from, to;
};

/* What was its own at a time, and not for having been allocated since the fork. */
static int64_t copied_at(const struct copier *copier, int64_t time)
{
    const struct fl_process_usage *usage = copier->usage;
    int64_t grown = fl_shape_high(&usage->anon, usage->anon.begin, time) - copier->inherited;
    return fl_shape_at(&usage->own, time) -
           fl_max(grown, fl_shape_high(&usage->live, usage->live.begin, time));
}

static const struct fl_process_usage *parent_of(const struct fl_usage *all,
                                                const struct fl_process_usage *child)
{
    const struct fl_node *node = child->process->node;
    const struct fl_process_usage *first = all->processes + node->first_process;
    for (const struct fl_process_usage *each = first; each < first + node->process_count; each++)
        if (each->process->pid == child->process->ppid && each->anon.begin <= child->anon.begin &&
            each->anon.end >= child->anon.begin)
            return each;
    return NULL;
}

/* A worker's garbage collector goes through the objects of every imported module. That is bounded,
 * and no fault of the user's data if the parent has next to none. */
static bool copied_only_imports(const struct copier *copier, const struct fl_process_usage *parent)
{
    int64_t imports = 0, data = 0;
    for (size_t i = 0; i < parent->line_count; i++) {
        int64_t held = fl_shape_at(&parent->lines[i].shape, copier->usage->anon.begin);
        *(parent->lines[i].imports ? &imports : &data) += held;
    }
    return !parent->process->forked && imports >= copier->bytes && data < copier->bytes / 4;
}

/* Pages also become a fork's own when its parent rewrites them or ends, but without its faults. */
static bool measure(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                    struct copier *copier)
{
    const struct fl_shape *own = &usage->own;
    const struct fl_process_usage *parent = fl_shape_high(own, own->begin, own->end) < LEAST_EACH
                                                ? NULL
                                                : parent_of(&memory->usage, usage);
    if (!parent)
        return false;
    /* Its first sample may hold what it has allocated since, and the parent's what the parent has.
     */
    int64_t inherited =
        fl_min(usage->anon.points[0].value,
               fl_shape_high(&parent->anon, own->begin, usage->anon.points[0].time));
    int64_t until = fl_or(parent->process->dying, fl_or(parent->process->end, INT64_MAX)) - 1;
    *copier = (struct copier){ usage, 0, inherited, own->begin, own->begin };
    /* Until its first reading of PSS, a fork may be charged for all that it maps. */
    size_t first = 0;
    for (size_t i = 1; i < own->count && own->points[i].time <= own->begin + FL_SECOND; i++)
        first = own->points[i].value < own->points[first].value ? i : first;
    for (size_t i = first; i < own->count && own->points[i].time <= until; i++) {
        int64_t time = own->points[i].time;
        double faulted =
            (double)fl_shape_at(&usage->faults, time + usage->process->node->interval) *
            (double)fl_page_size_of(usage->process->node);
        int64_t bytes =
            llround(fmin((double)fl_min(copied_at(copier, time), copier->inherited), faulted));
        if (bytes > copier->bytes + copier->bytes / 50) {
            copier->bytes = bytes;
            copier->to = time;
        }
    }
    for (size_t i = first; i < own->count && own->points[i].time < copier->to; i++)
        if (copied_at(copier, own->points[i].time) <= copier->bytes / 5)
            copier->from = own->points[i].time;
    if (copied_only_imports(copier, parent))
        return false;
    struct fl_climb climb;
    return copier->bytes >= fl_min(fl_max(LEAST_EACH, inherited / INHERITED_PARTS), ALWAYS_MUCH) ||
           (copier->bytes >= bit_by_bit.least_gain &&
            fl_shape_climb(own, copier->to, bit_by_bit, &climb) &&
            copied_at(copier, climb.to) - copied_at(copier, climb.from) >=
                fl_max(bit_by_bit.least_gain, climb.gain / 2));
}

static int largest_first(const void *a, const void *b)
{
    const struct copier *first = a, *second = b;
    return (first->bytes < second->bytes) - (first->bytes > second->bytes);
}

/* A worker's stack goes on into the parent's line that started it, which says nothing. */
static bool is_in_users_work(const struct fl_stack *stack)
{
    struct fl_place place = fl_blame(stack);
    for (; place.is_users && stack->frame != place.frame; stack = stack->caller)
        if (stack->frame->location_count &&
            strstr(stack->frame->locations[0].file, "multiprocessing/popen_fork.py"))
            return false;
    return place.is_users;
}

/* The workers of one parent run the same loop, so their samples are taken together. */
static int find_loop(struct fl_copying *copying, const struct fl_facts *facts)
{
    const struct fl_process_facts *lead = copying->usage->process;
    struct fl_profile profile;
    struct fl_hot_spots lines = { 0 };
    int result = fl_profile_between(&profile, facts, NULL, copying->from, copying->to);
    size_t kept = 0;
    for (size_t i = 0; i < profile.stack_count; i++) {
        const struct fl_process_facts *process = profile.stacks[i].process;
        if (process->forked && process->node == lead->node && process->ppid == lead->ppid &&
            is_in_users_work(profile.stacks[i].stack))
            profile.stacks[kept++] = profile.stacks[i];
    }
    profile.stack_count = kept;
    result = result ? result : fl_hot_lines(&lines, &profile, FL_BY_FAULTS);
    if (lines.count && lines.items->spent.faults > fl_profile_total(&profile).faults / 2) {
        copying->place = lines.items->place;
        copying->stack = lines.items->stack;
    }
    free(lines.items);
    fl_profile_free(&profile);
    return result;
}

static int fold(struct fl_memory_case *memory, const struct copier *copiers, size_t count)
{
    const struct copier *lead = copiers;
    const struct fl_node *node = lead->usage->process->node;
    struct fl_copying copying = { .usage = lead->usage,
                                  .bytes = lead->bytes,
                                  .inherited = lead->inherited,
                                  .from = lead->from,
                                  .to = lead->to };
    for (const struct copier *each = copiers; each < copiers + count; each++) {
        const struct fl_shape *life = &each->usage->own;
        if (each->usage->process->node == node && life->begin < lead->to &&
            life->end > lead->from) {
            copying.processes++;
            copying.total = fl_saturated_sum(copying.total, each->bytes);
        }
    }
    if (copying.total < fl_max(LEAST_TOTAL, fl_or(node->peak, 0) / PEAK_PARTS))
        return 0;
    memory->copying = copying;
    return find_loop(&memory->copying, &memory->analysis->facts);
}

int fl_seek_copying(struct fl_memory_case *memory)
{
    struct copier *copiers = calloc(memory->usage.process_count + 1, sizeof *copiers);
    if (!copiers)
        return -ENOMEM;
    size_t count = 0;
    for (size_t i = 0; i < memory->usage.process_count; i++)
        count += measure(memory, &memory->usage.processes[i], &copiers[count]);
    qsort(copiers, count, sizeof *copiers, largest_first);
    int result = count ? fold(memory, copiers, count) : 0;
    free(copiers);
    return result;
}

void fl_describe_copying(struct fl_buffer *out, const struct fl_copying *copying)
{
    fl_buffer_printf(out, " grew %s in %s by copying pages that it shared with its parent",
                     fl_size(copying->bytes).text, fl_duration(copying->to - copying->from).text);
    if (copying->processes > 1)
        fl_buffer_printf(out, "; %zu more worker%s did too, %s in all", copying->processes - 1,
                         copying->processes > 2 ? "s" : "", fl_size(copying->total).text);
    if (copying->stack) {
        fl_buffer_puts(out, "; most page faults came at ");
        fl_name_place(out, &copying->place);
    }
}

void fl_report_copying(const struct fl_memory_case *memory)
{
    const struct fl_copying *copying = &memory->copying;
    struct fl_finding *finding =
        copying->usage ? fl_add_finding(memory->analysis, "copy_on_write", FL_HIGH) : NULL;
    if (!finding)
        return;
    finding->process = copying->usage->process;
    finding->node = finding->process->node;
    finding->place = copying->place;
    finding->stack = copying->stack;
    finding->bytes = copying->bytes;
    if (copying->to > copying->from)
        finding->bytes_per_s =
            llround((double)copying->bytes / fl_seconds(copying->to - copying->from));
    finding->told = memory->fatal_copying;
    fl_buffer_puts(&finding->headline, "forked workers copy their parent's memory");
    struct fl_buffer *text = fl_add_detail(finding, "copies");
    fl_name_process(text, &memory->analysis->facts, finding->process);
    fl_describe_copying(text, copying);
    fl_summarize(finding);
    fl_buffer_puts(&finding->advice, fl_copying_advice);
    fl_add_evidence(finding, FL_ATTRS(FL_NUMBER("parent_pid", finding->process->ppid),
                                      FL_NUMBER("inherited_bytes", copying->inherited),
                                      FL_NUMBER("alike", (int64_t)copying->processes - 1),
                                      FL_NUMBER("total_bytes", copying->total),
                                      FL_TIME("growth_s", copying->to - copying->from)));
}
