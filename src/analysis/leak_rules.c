/* Whether a line's climb, or without heap data a process's, is a leak or something healthy. */
#include <math.h>
#include <string.h>

#include "analysis/memory.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "symbols/authors.h"

/* These admit a candidate. One of several lines, or of many brief workers, may be small. */
static const struct fl_climb_rules line_rules = { 2 * FL_MIB, FL_SECOND / 2, .least_steps = 3 };
/* A process's stages each add memory, so it takes more steps to show that they are one cause. */
static const struct fl_climb_rules series_rules = { 6 * FL_MIB, FL_SECOND / 2, .least_steps = 5 };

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
/* A process that uses less of a core than this for so long is not on its way out. */
#define RESTING_SHARE 0.15
#define RESTING_TIME (FL_SECOND / 2)
#define LONGEST_EXIT (2 * FL_SECOND)
/* A stage takes its memory within one part in so many of the climb. */
#define STAGE_PARTS 4
/* A line that loads data takes this much of the time, and the data is then kept for a while. */
#define LOADING_SHARE 0.9
#define SHORTEST_USE (FL_SECOND * 3 / 10)

bool fl_lived_at_kill(const struct fl_memory_case *memory, const struct fl_process_usage *usage)
{
    const struct fl_kill *kill = memory->kill;
    return kill && kill->node == usage->process->node && usage->anon.begin < kill->time &&
           usage->anon.end >= kill->time - FL_SECOND / 10;
}

static bool is_last_stage(const struct fl_climb *climb, const struct fl_process_usage *usage,
                          const struct fl_shape *steps, int64_t since)
{
    int64_t imported = fl_max(fl_end_of_imports(usage), since);
    bool many_steps = steps && fl_shape_rise(steps, climb->from, climb->to) >=
                                   fl_shape_high(steps, steps->begin, steps->end) / 4;
    return !many_steps && fl_climb_length(climb) < LONGER_THAN_A_STAGE &&
           fl_climb_length(climb) <
               (usage->anon.end - (imported <= climb->to ? imported : usage->anon.begin)) /
                   LIFE_PARTS;
}

/* All that comes before training's first step is start-up, however slow. */
static bool precedes_steps(const struct fl_climb *climb, const struct fl_shape *steps)
{
    return steps && steps->points[0].time > climb->from + fl_climb_length(climb) / 4 * 3;
}

bool fl_climbs(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
               const struct fl_shape *shape, struct fl_climb_rules rules, struct fl_climb *climb)
{
    if (fl_shape_high(shape, shape->begin, shape->end) < rules.least_gain)
        return false;
    const struct fl_shape *steps = fl_steps_of(&memory->usage, usage);
    rules.patient = fl_lived_at_kill(memory, usage);
    if (rules.patient &&
        fl_shape_climb(shape, fl_min(memory->kill->time, shape->end), rules, climb))
        return !precedes_steps(climb, steps);
    const struct fl_final_stall *stall = &memory->stall;
    if (stall->node == usage->process->node && stall->from < shape->end &&
        fl_shape_climb(shape, stall->from, rules, climb) && !climb->released &&
        fl_shape_at(shape, stall->from + (shape->end - stall->from) / 2) >=
            climb->base + climb->gain / 2)
        return !precedes_steps(climb, steps);
    int64_t last_step = steps ? steps->points[steps->count - 1].time : INT64_MAX;
    bool found = fl_shape_climb(shape, shape->end, rules, climb) ||
                 (last_step < shape->end && fl_shape_climb(shape, last_step, rules, climb));
    return found && !precedes_steps(climb, steps) &&
           !is_last_stage(climb, usage, steps, rules.since);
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
    int64_t drained = 0, fifth = fl_climb_length(climb) / 5, start = climb->from + fifth / 4;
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
    return one_block ? pace >= FILLING_BLOCK || fl_climb_length(climb) < FILLING_TIME
                     : pace >= FILLING_ANYTHING && fl_climb_length(climb) < 2 * FILLING_TIME;
}

/* What a process gave back and then lived on without was one piece of work, done slowly. */
static bool was_outlived(const struct fl_process_usage *usage, const struct fl_shape *shape,
                         const struct fl_climb *climb)
{
    int64_t freed = shape->end;
    for (size_t i = shape->count; i-- && shape->points[i].value < climb->base + climb->gain / 2;)
        freed = shape->points[i].time;
    int64_t after = shape->end - freed;
    double busy = (double)fl_shape_rise(&usage->cpu, freed, shape->end);
    /* Other tools' files have no CPU time, which is not to say that none was used. */
    bool rests = usage->process->cpu != FL_UNKNOWN && after >= RESTING_TIME &&
                 busy < RESTING_SHARE * (double)after;
    return climb->released && (rests || after >= fl_max(LONGEST_EXIT, fl_climb_length(climb) / 2));
}

/* A helper that each stage of a job calls once, each from a line of its own. */
static bool serves_stages(const struct fl_line_usage *line, const struct fl_climb *climb)
{
    int64_t at_once = 0, step = fl_climb_length(climb) / STAGE_PARTS;
    for (size_t i = 0; i < line->site_count; i++) {
        const struct fl_shape *shape = &line->sites[i].shape;
        int64_t rise = fl_shape_rise(shape, climb->from, climb->to);
        for (size_t at = 0; at < shape->count; at++) {
            int64_t time = shape->points[at].time;
            if (time > climb->from && fl_shape_rise(shape, time - step, time) >= rise / 10 * 9) {
                at_once += rise;
                break;
            }
        }
    }
    return at_once > climb->gain / 3 * 2;
}

static bool is_in_installed_program(const struct fl_stack *stack)
{
    for (; stack; stack = stack->caller) {
        const struct fl_module *module = stack->frame->module;
        if (module && fl_module_author(module->path) == FL_AUTHOR_LIBRARY &&
            !strstr(module->path, ".so"))
            return true;
    }
    return false;
}

/* A compiler's passes, or the results that a pool gathers, grow until the work is done. If it was
 * done soon and well, there is nothing for the user to mend. */
static bool is_finished_chore(const struct fl_process_usage *usage,
                              const struct fl_line_usage *line, const struct fl_climb *climb)
{
    const struct fl_frame *frame = line->place.frame;
    if (!frame || fl_or(usage->process->exit_code, 0) != 0 ||
        usage->process->signal != FL_UNKNOWN || usage->process->end == FL_UNKNOWN ||
        fl_climb_length(climb) >= LONGER_THAN_A_STAGE)
        return false;
    if (!frame->module)
        return fl_python_author(&line->place.location, NULL) == FL_AUTHOR_STANDARD_PYTHON;
    return !line->place.is_users && line->site_count &&
           is_in_installed_program(line->sites->site->stack);
}

static bool precedes_forks(const struct fl_usage *all, const struct fl_process_usage *usage,
                           const struct fl_climb *climb)
{
    int64_t first = INT64_MAX;
    const struct fl_node *node = usage->process->node;
    for (size_t i = 0; i < node->process_count; i++) {
        const struct fl_process_facts *child = all->processes[node->first_process + i].process;
        if (child->forked && child->ppid == usage->process->pid)
            first = fl_min(first, child->start);
    }
    return first != INT64_MAX && first >= climb->to - fl_climb_length(climb) / 4;
}

/* A line's last small change is recorded late, which would draw out its climb. */
static int64_t nearly_done_at(const struct fl_shape *shape, const struct fl_climb *climb)
{
    int64_t slack = fl_min(fl_max(climb->gain / 32, FL_MIB), climb->gain / 8), time = climb->to;
    for (size_t i = shape->count; i-- && shape->points[i].time > climb->from;)
        if (shape->points[i].time < time &&
            shape->points[i].value >= climb->base + climb->gain - slack)
            time = shape->points[i].time;
    return time;
}

int fl_is_loading(const struct fl_memory_case *memory, const struct fl_leak *leak)
{
    const struct fl_process_usage *usage = leak->usage;
    const struct fl_climb *climb = &leak->climb;
    const struct fl_shape *shape = leak->line ? &leak->line->shape : &usage->anon;
    int64_t later =
        nearly_done_at(shape, climb) + fl_max(SHORTEST_USE, fl_climb_length(climb) / 10);
    if (later >= shape->end || fl_climb_length(climb) >= LONGER_THAN_A_STAGE ||
        fl_shape_at(shape, later) < climb->base + climb->gain / 2)
        return 0;
    if (precedes_forks(&memory->usage, usage, climb))
        return 1;
    if (fl_lived_at_kill(memory, usage))
        return 0; /* the pause may be its stall at the limit */
    struct fl_hot_spot hottest;
    struct fl_time_spent total;
    int result = fl_hottest_line(&hottest, &total, &memory->analysis->facts, usage->process,
                                 climb->from, climb->to, FL_BY_RUNNING);
    if (result || !hottest.stack || (leak->line && fl_place_compare(&hottest.place, &leak->place)))
        return result;
    return (double)hottest.spent.running >= LOADING_SHARE * (double)fl_measured(&total, FL_BY_TIME);
}

bool fl_line_leaks(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                   const struct fl_line_usage *line, struct fl_climb *climb)
{
    return !line->imports && fl_climbs(memory, usage, &line->shape, line_rules, climb) &&
           !is_noise(climb) && !is_filling(line, climb) && !was_moved(usage, climb) &&
           !was_outlived(usage, &line->shape, climb) && !serves_stages(line, climb) &&
           (fl_lived_at_kill(memory, usage) || !is_finished_chore(usage, line, climb));
}

static bool spans(const struct fl_climb *climb, struct fl_time_range training)
{
    int64_t slack = training.to / 4 - training.from / 4;
    return climb->from - slack <= training.from && climb->to >= training.to - slack;
}

/* A series does not tell imports from a leak that follows them, as lines do. What grows through
 * all the steps is a leak, however slowly the process then leaves. */
static bool climbs_in_training(const struct fl_memory_case *memory,
                               const struct fl_process_usage *usage, struct fl_climb *climb,
                               bool *throughout)
{
    struct fl_time_range training = fl_training_time(memory, usage);
    struct fl_climb_rules rules = series_rules;
    rules.since = fl_or(training.from, 0);
    bool found = fl_climbs(memory, usage, &usage->anon, rules, climb);
    *throughout = training.from != FL_UNKNOWN &&
                  (found || fl_shape_climb(&usage->anon, training.to, rules, climb)) &&
                  spans(climb, training);
    return found || *throughout;
}

bool fl_series_leaks(const struct fl_memory_case *memory, const struct fl_process_usage *usage,
                     struct fl_climb *climb)
{
    bool by_allocator = false, throughout = false;
    bool found = usage->live.count ? fl_gap_climbs(usage, climb, &by_allocator) && !by_allocator
                                   : climbs_in_training(memory, usage, climb, &throughout);
    if (!found || is_filling(NULL, climb))
        return false;
    return throughout ||
           (!was_outlived(usage, &usage->anon, climb) &&
            !(climb->released && usage->anon.end - climb->to > fl_climb_length(climb) / 2));
}
