/* Looks for a climb in what each process holds on each GPU, by the rules for the host's memory. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/fineness.h"
#include "analysis/gpu_leaks.h"
#include "analysis/gpu_ooms.h"
#include "base/array.h"
#include "base/clock.h"

/* An allocator has a row at each phase, so a few fast steps can show a leak. */
static const struct fl_climb_rules tensor_rules = { 8 * FL_MIB, FL_SECOND / 20, .least_steps = 4 };
/* Libraries load their kernels and take workspaces as they are first used. */
static const struct fl_climb_rules driver_rules = { 64 * FL_MIB, FL_SECOND / 2, .least_steps = 5 };

#define SHORTEST_LEAK FL_SECOND
#define SHORTEST_WITHOUT_STEPS (3 * FL_SECOND / 2)
#define CUT_SHORT (FL_SECOND / 2) /* by an OOM */
#define CONVINCING_DURATION (2 * FL_SECOND)
#define LONGEST_EXIT (2 * FL_SECOND)
#define SHORTEST_ON_DEVICE (10 * FL_SECOND) /* as nothing tells start-up from the rest */
enum {
    PEAK_PARTS = 200, /* a leak is at least one part in so many of the process's peak */
    FEWEST_STEPS = 4,
    CONVINCING_STEPS = 8
};

struct course {
    const struct fl_gpu_holder *holder;
    const struct fl_gpu_oom *oom; /* that it did not get over, or NULL */
    struct fl_shape allocated, high, reserved, used, free, steps;
    bool by_device;      /* `used` is the whole GPU's */
    struct course *next; /* of the same process */
};

struct reading {
    const struct fl_facts *facts;
    struct course *courses; /* by holder */
    size_t count;
    struct course **by_process, **by_gpu; /* the first of each, and the presumed one */
    _Atomic bool failed;
};

static void follow(struct reading *reading, struct fl_shape *shape, const struct fl_rows *rows,
                   const char *column, const int64_t *processes)
{
    const int64_t *values = fl_rows_column(rows, column);
    size_t first = 0, end = values ? rows->count : 0;
    while (first < end && rows->times[first] < shape->begin)
        first++;
    while (end > first && rows->times[end - 1] > shape->end)
        end--;
    bool fits = processes || first == end ||
                fl_shape_add_all(shape, rows->times + first, values + first, end - first);
    for (size_t i = first; processes && i < end; i++)
        fits &= processes[i] != 1 || fl_shape_add(shape, rows->times[i], values[i]);
    if (!fits)
        reading->failed = true;
}

static void take_gpu_rows(struct reading *reading, struct course *course,
                          const struct fl_rows *rows)
{
    const struct fl_gpu_holder *holder = course->holder;
    if (rows->track == holder->allocator) {
        follow(reading, &course->allocated, rows, "allocated", NULL);
        follow(reading, &course->high, rows, "high", NULL);
        follow(reading, &course->reserved, rows, "reserved", NULL);
    } else if (rows->track == holder->use) {
        follow(reading, &course->used, rows, "used", NULL);
    } else if (rows->track == holder->gpu->device) {
        follow(reading, &course->free, rows, "free", NULL);
        /* In a container the driver's pids are not ours, but its only process must be. */
        const int64_t *processes = fl_rows_column(rows, "processes");
        if (!holder->use && (processes || course->by_device))
            follow(reading, &course->used, rows, "used", course->by_device ? NULL : processes);
    }
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct reading *reading = context;
    const struct fl_track *track = rows->track;
    const struct fl_gpus *gpus = &reading->facts->gpus;
    const struct fl_gpu *gpu = fl_gpu_of(gpus, track);
    const struct fl_process_facts *stepper =
        strcmp(track->kind, "counter") == 0 &&
                strcmp(fl_attrs_text(track->attrs, "name", ""), "step") == 0
            ? fl_facts_process(reading->facts, track)
            : NULL;
    for (struct course *course = stepper ? reading->by_process[stepper - reading->facts->processes]
                                         : NULL;
         course; course = course->next)
        if (!fl_follow_steps(&course->steps, rows))
            reading->failed = true;
    if (!gpu)
        return;
    for (const struct fl_gpu_holder *holder = gpu->holders; holder; holder = holder->next)
        take_gpu_rows(reading, &reading->courses[holder - gpus->holders], rows);
    if (reading->by_gpu[gpu - gpus->items])
        take_gpu_rows(reading, reading->by_gpu[gpu - gpus->items], rows);
}

static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    const struct reading *reading = context;
    const struct fl_node *node = &reading->facts->nodes[stream];
    int64_t resolution = INT64_MAX;
    /* A GPU may be read by another of its host's streams. */
    for (const struct fl_stream_info *each = reading->facts->run->hosts[node->stream->host]; each;
         each = each->next_on_host) {
        node = fl_node_of(reading->facts, each);
        for (size_t i = 0; i < node->process_count; i++)
            for (const struct course *course = reading->by_process[node->first_process + i]; course;
                 course = course->next)
                resolution = fl_min(resolution, fl_resolution_of_shape(&course->used, when));
    }
    return resolution;
}

/* Of a GPU's processes, none can be blamed unless it is the only one. */
static bool is_known_by_device(const struct fl_gpu_holder *holder)
{
    const struct fl_gpu_holder *first = holder->gpu->holders;
    return holder->process->node->imported_from && !holder->use && !holder->allocator &&
           (!first || (first == holder && !holder->next));
}

static struct course begin_course(const struct fl_analysis *analysis,
                                  const struct fl_gpu_holder *holder)
{
    const struct fl_process_facts *process = holder->process;
    const struct fl_gpu_oom *oom = fl_gpu_oom_of(analysis, process);
    oom = oom && (oom->ended || !oom->went_on) && oom->gpu == holder->gpu ? oom : NULL;
    int64_t end = oom ? oom->time : fl_or(process->end, process->node->stream->last_time);
    int64_t begin = fl_min(fl_max(holder->since, 0), INT64_MAX / 16);
    struct fl_shape life = { .begin = begin, .end = fl_min(fl_max(end, begin + 1), INT64_MAX / 8) };
    return (struct course){
        holder, oom, life, life, life, life, life, life, is_known_by_device(holder), NULL
    };
}

/* One pass of a model fills the card, and so do weights that are loaded, with no leak. */
static bool is_one_piece_of_work(const struct course *course)
{
    const struct fl_gpu_oom *oom = course->oom;
    static const char *const phases[] = { "forward", "backward", "optimizer" };
    for (size_t i = 0; oom && oom->scope && i < FL_COUNT(phases); i++)
        if (strcmp(oom->scope, phases[i]) == 0)
            return true;
    return oom && fl_is_loading_model(oom->stack);
}

static bool leaks(struct fl_analysis *analysis, const struct course *course,
                  const struct fl_shape *shape, struct fl_climb_rules rules,
                  struct fl_gpu_leak *leak)
{
    const struct fl_process_facts *process = course->holder->process;
    struct fl_kill end = { .node = process->node, .time = shape->end };
    struct fl_memory_case memory = { .analysis = analysis, .kill = course->oom ? &end : NULL };
    struct fl_process_usage usage = { .process = process, .anon = *shape, .steps = course->steps };
    struct fl_leak growth = { .usage = &usage, .processes = 1 };
    const struct fl_climb *climb = &growth.climb;
    if (!fl_climbs(&memory, &usage, shape, rules, &growth.climb))
        return false;
    fl_measure_step(&memory, &growth);
    growth.usage = NULL;
    growth.total = climb->gain;
    int64_t length = fl_climb_length(climb), peak = fl_shape_high(shape, shape->begin, shape->end);
    bool stepwise = growth.per_step > 0 && climb->gain / growth.per_step >= FEWEST_STEPS - 1;
    int64_t shortest = stepwise ? course->oom ? 0 : SHORTEST_LEAK
                                : SHORTEST_WITHOUT_STEPS - (course->oom ? CUT_SHORT : 0);
    if (length < shortest || climb->gain < peak / PEAK_PARTS ||
        (!stepwise && is_one_piece_of_work(course)) ||
        (climb->released && shape->end - climb->to > fl_max(LONGEST_EXIT, length / 2)))
        return false;
    *leak = (struct fl_gpu_leak){
        .holder = course->holder,
        .growth = growth,
        .kept = climb->gain,
        .convincing =
            climb->steps >= CONVINCING_STEPS && (course->oom || length >= CONVINCING_DURATION),
    };
    return true;
}

/* The cache is given back before an OOM, so it counts as room. */
static int64_t room_of(const struct course *course, const struct fl_climb *climb)
{
    const struct fl_gpu_holder *holder = course->holder;
    int64_t from = climb->to - fl_climb_length(climb) / 4;
    int64_t reserved = fl_shape_high(&course->reserved, from, climb->to);
    int64_t needed = fl_max(fl_shape_high(&course->high, from, climb->to),
                            fl_shape_high(&course->allocated, from, climb->to));
    if (course->free.count)
        return fl_shape_at(&course->free, climb->to) + fl_max(reserved - needed, 0);
    int64_t total = fl_gpu_bytes(holder->gpu->total);
    return total == FL_UNKNOWN ? FL_UNKNOWN : fl_max(total - needed, 0);
}

/* Activations may dwarf a leak, and the host's rules distrust the floor under so large a swing. An
 * allocator is read between steps, so its floor is real. 1, 0 or -ENOMEM. */
static int leaks_between_steps(struct fl_analysis *analysis, const struct course *course,
                               struct fl_gpu_leak *leak)
{
    const struct fl_shape *tensors = &course->allocated;
    if (course->steps.count < CONVINCING_STEPS)
        return 0;
    int64_t last_step = course->steps.points[course->steps.count - 1].time;
    struct fl_shape floor = { .begin = tensors->begin, .end = tensors->end };
    bool fits = true;
    for (size_t i = 0; i < tensors->count && tensors->points[i].time < last_step; i++) {
        int64_t time = tensors->points[i].time;
        fits &= fl_shape_add(&floor, time, fl_shape_low(tensors, time, last_step));
    }
    bool found = fits && leaks(analysis, course, &floor, tensor_rules, leak);
    fl_shape_free(&floor);
    if (!found)
        return fits ? 0 : -ENOMEM;
    /* It is longer than any tooth of a saw, and lifts the crests too. */
    const struct fl_climb *climb = &leak->growth.climb;
    int64_t quarter = fl_climb_length(climb) / 4;
    return climb->steps >= CONVINCING_STEPS &&
           fl_climb_length(climb) > (last_step - course->steps.points[0].time) / 3 * 2 &&
           fl_shape_high(tensors, climb->to - quarter, climb->to) -
                   fl_shape_high(tensors, climb->from, climb->from + quarter) >=
               climb->gain / 3;
}

/* 1 if it leaks, 0 if not, or -ENOMEM. */
static int search(struct fl_analysis *analysis, const struct course *course,
                  struct fl_gpu_leak *leak)
{
    int in_tensors =
        course->oom ? fl_seek_leak_in_passes(&analysis->facts, course->holder, course->oom, leak)
                    : 0;
    in_tensors =
        in_tensors ? in_tensors : leaks(analysis, course, &course->allocated, tensor_rules, leak);
    in_tensors = in_tensors ? in_tensors : leaks_between_steps(analysis, course, leak);
    if (in_tensors)
        return in_tensors;
    struct fl_shape outside = { .begin = course->used.begin, .end = course->used.end };
    bool fits = true;
    for (size_t i = 0; i < course->used.count; i++) {
        const struct fl_point *point = &course->used.points[i];
        fits &= fl_shape_add(&outside, point->time,
                             point->value - fl_shape_at(&course->reserved, point->time));
    }
    bool watched = course->reserved.count;
    bool found =
        fits && leaks(analysis, course, watched ? &outside : &course->used, driver_rules, leak);
    fl_shape_free(&outside);
    if (!found)
        return fits ? 0 : -ENOMEM;
    const struct fl_climb *climb = &leak->growth.climb;
    if (course->by_device && fl_climb_length(climb) < SHORTEST_ON_DEVICE)
        return 0;
    leak->source = watched ? FL_LEAK_OUTSIDE : course->by_device ? FL_LEAK_DEVICE : FL_LEAK_PROCESS;
    leak->convincing &= watched;
    /* A driver is read at no set point of a step, so a floor may rise by chance, and a growing
     * cache may seem to widen the gap. */
    return climb->gain >= climb->swing / 2 &&
           fl_shape_rise(&course->used, climb->from, climb->to) -
                   fl_shape_rise(&course->reserved, climb->from, course->used.end) >=
               climb->gain / 2;
}

static int largest_first(const void *a, const void *b)
{
    const struct fl_gpu_leak *first = a, *second = b;
    if (first->kept != second->kept)
        return first->kept > second->kept ? -1 : 1;
    return (first->holder > second->holder) - (first->holder < second->holder);
}

static const struct fl_process_facts *sole_process(const struct fl_facts *facts,
                                                   const struct fl_node *node)
{
    return node->process_count == 1 ? &facts->processes[node->first_process] : NULL;
}

/* Another tool may have read whole GPUs for one process, and not have seen which it used. */
static void presume_holders(struct fl_analysis *analysis, struct reading *reading)
{
    const struct fl_gpus *gpus = &analysis->facts.gpus;
    for (size_t i = 0; i < gpus->count; i++) {
        struct fl_gpu *gpu = &gpus->items[i];
        const struct fl_process_facts *process =
            gpu->node->imported_from && gpu->use == FL_GPU_PERHAPS
                ? sole_process(&analysis->facts, gpu->node)
                : NULL;
        struct fl_gpu_holder *holder =
            process ? fl_analysis_allocate(analysis, sizeof *holder) : NULL;
        if (!holder)
            continue;
        *holder = (struct fl_gpu_holder){ .process = process, .gpu = gpu };
        reading->by_gpu[i] = &reading->courses[reading->count++];
        *reading->by_gpu[i] = begin_course(analysis, holder);
    }
}

int fl_seek_gpu_leaks(struct fl_analysis *analysis, struct fl_gpu_leaks *found)
{
    const struct fl_facts *facts = &analysis->facts;
    size_t most = facts->gpus.holder_count + facts->gpus.count;
    *found =
        (struct fl_gpu_leaks){ fl_analysis_allocate(analysis, most * sizeof *found->items), 0 };
    struct reading reading = {
        facts, calloc(most + 1, sizeof *reading.courses),
        0,     calloc(facts->process_count + facts->gpus.count + 1, sizeof(struct course *)),
        NULL,  false
    };
    if (!found->items || !reading.courses || !reading.by_process) {
        free(reading.courses);
        free((void *)reading.by_process);
        return -ENOMEM;
    }
    for (size_t i = 0; i < facts->gpus.holder_count; i++)
        reading.courses[reading.count++] = begin_course(analysis, &facts->gpus.holders[i]);
    reading.by_gpu = reading.by_process + facts->process_count;
    presume_holders(analysis, &reading);
    size_t count = reading.count;
    for (struct course *course = reading.courses; course < reading.courses + count; course++) {
        struct course **first = &reading.by_process[course->holder->process - facts->processes];
        course->next = *first;
        *first = course;
    }
    struct fl_visitor visitor = { .rows = take_rows,
                                  .context = &reading,
                                  .layouts = "allocator device device_use counter",
                                  .fineness = { resolution_at, &reading },
                                  .side_by_side = true };
    int result = count ? fl_reader_scan(facts->reader, &visitor) : 0;
    for (struct course *course = reading.courses; course < reading.courses + count; course++) {
        struct fl_gpu_leak *leak = &found->items[found->count];
        int leaked = result ? 0 : search(analysis, course, leak);
        reading.failed |= leaked < 0;
        if (leaked > 0) {
            leak->room = course->oom ? FL_UNKNOWN : room_of(course, &leak->growth.climb);
            found->count++;
        }
        struct fl_shape *shapes[] = { &course->allocated, &course->high, &course->reserved,
                                      &course->used,      &course->free, &course->steps };
        for (size_t i = 0; i < FL_COUNT(shapes); i++)
            fl_shape_free(shapes[i]);
    }
    free(reading.courses);
    free((void *)reading.by_process);
    qsort(found->items, found->count, sizeof *found->items, largest_first);
    return reading.failed ? -ENOMEM : result;
}
