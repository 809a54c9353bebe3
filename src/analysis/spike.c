/* The finding "spike": a short rise that sets the job's peak, or ends in its kill. */
#include "analysis/memory.h"
#include "analysis/phase_at.h"
#include "base/array.h"
#include "base/clock.h"

/* It stands this far above the usual level, and half of that level; near the limit, a quarter. */
#define LEAST_HEIGHT (64 * FL_MIB)
#define NEAR_LIMIT 0.9
/* Memory is near its top for at most this part of the run, and raised at all for the second: where
 * page faults are slow, most of a spike is its rise. */
#define LONGEST_SHARE 0.35
#define LONGEST_RAISED_SHARE 0.5
/* The job goes on for this long afterwards, or else it was only finishing. */
#define SHORTEST_AFTER (FL_SECOND / 5)
/* Or it had been level before: for this long, and for so many times the length of the rise. */
#define SETTLED_BEFORE_KILL (FL_SECOND / 2)
#define SETTLED_BEFORE_EXIT (3 * FL_SECOND)
#define TIMES_BEFORE_EXIT 10
/* A rise this slow for much of the run is a stage of the job. Two at thrice the pace are a saw. */
#define SLOW_RISE (50.0 * FL_MIB)

/* A stretch of the job's memory above a threshold. */
struct hill {
    int64_t top, top_time;
    int64_t from, to; /* the last time below before it, and the first after */
};

struct spike {
    struct hill hill;
    int64_t usual, height;
};

struct skyline {
    struct hill tallest[3];
    int64_t time_above;
};

static void add_hill(struct skyline *skyline, struct hill hill)
{
    skyline->time_above += hill.to - hill.from;
    for (size_t i = 0; i < FL_COUNT(skyline->tallest); i++) {
        if (hill.top > skyline->tallest[i].top) {
            struct hill lower = skyline->tallest[i];
            skyline->tallest[i] = hill;
            hill = lower;
        }
    }
}

/* A kill is a last point, as high as the limit. */
static struct skyline find_hills(const struct fl_shape *shape, int64_t end, int64_t threshold,
                                 int64_t killed_at_bytes, int64_t interval)
{
    struct skyline skyline = { 0 };
    struct hill hill = { 0 };
    int64_t previous = shape->begin, cell = (shape->end - shape->begin) / FL_EVEN_CELLS;
    for (size_t i = 0; i < shape->count && shape->points[i].time <= end; i++) {
        const struct fl_point *point = &shape->points[i];
        if (point->high > threshold && !hill.top)
            hill.from = fl_max(previous, point->time - fl_max(interval, cell));
        if (point->high > fl_max(threshold, hill.top)) {
            hill.top = point->high;
            hill.top_time = point->time;
        }
        if (hill.top && point->value <= threshold) {
            hill.to = point->time;
            add_hill(&skyline, hill);
            hill = (struct hill){ 0 };
        }
        previous = point->time;
    }
    if (killed_at_bytes != FL_UNKNOWN)
        hill = (struct hill){ killed_at_bytes, end, hill.top ? hill.from : end - interval, end };
    hill.to = end;
    if (hill.top)
        add_hill(&skyline, hill);
    return skyline;
}

/* Whether the job had been at its usual level for a while, and not still starting up. */
static bool was_settled(const struct fl_shape *shape, const struct spike *spike, int64_t least)
{
    int64_t from = spike->hill.from - least - (spike->hill.top_time - spike->hill.from);
    return from >= shape->begin &&
           fl_shape_quantile(shape, from, spike->hill.from, 0.5) - fl_shape_at(shape, from) <=
               spike->height / 8;
}

static bool is_passing(const struct fl_shape *shape, const struct spike *spike)
{
    const struct hill *hill = &spike->hill;
    int64_t duration = hill->to - hill->from, after = shape->end - hill->to;
    if (after < SHORTEST_AFTER)
        return was_settled(shape, spike, fl_max(SETTLED_BEFORE_EXIT, TIMES_BEFORE_EXIT * duration));
    if (after < duration / 2 && !was_settled(shape, spike, fl_max(FL_SECOND, duration)))
        return false;
    /* Loading takes more for a moment than it keeps. */
    int64_t later = fl_shape_quantile(shape, hill->to, shape->end, 0.5);
    int64_t before = fl_shape_quantile(shape, shape->begin, hill->from, 0.5);
    return hill->top - later >= fl_max(spike->height / 2, (later - before) * 3 / 2);
}

static bool find_spike(const struct fl_memory_case *memory, const struct fl_node *node,
                       int64_t killed_at_bytes, struct spike *spike)
{
    const struct fl_shape *shape = &memory->usage.highs[node - memory->analysis->facts.nodes];
    bool killed = killed_at_bytes != FL_UNKNOWN;
    int64_t end = killed ? fl_min(memory->kill->time, shape->end) : shape->end;
    int64_t top = fl_max(fl_shape_high(shape, shape->begin, end), killed_at_bytes);
    if (top < LEAST_HEIGHT || end <= shape->begin)
        return false;
    int64_t level = fl_shape_quantile(shape, shape->begin, end, 1 - LONGEST_RAISED_SHARE);
    struct skyline skyline = find_hills(shape, end, level + (top - level) / 3,
                                        killed ? top + 1 : FL_UNKNOWN, node->interval);
    const struct hill *hill = skyline.tallest;
    /* What happens three times is usual. */
    int64_t usual = fl_max(level, hill[2].top);
    *spike = (struct spike){ *hill, usual, top - usual };
    spike->hill.top = top;
    bool near_limit =
        killed || (node->limit != FL_UNKNOWN && (double)top >= NEAR_LIMIT * (double)node->limit);
    if (spike->height < fl_max(fl_max(LEAST_HEIGHT, usual / (near_limit ? 4 : 2)), usual - level) ||
        (double)skyline.time_above > LONGEST_RAISED_SHARE * (double)(end - shape->begin) ||
        fl_shape_quantile(shape, shape->begin, end, 1 - LONGEST_SHARE) > top - (top - level) / 3)
        return false;
    int64_t rise = hill->top_time - hill->from;
    bool twice = hill[1].top - level > spike->height / 2;
    if (rise > (end - shape->begin) / 32 &&
        (double)spike->height < (twice ? 3 : 1) * SLOW_RISE * fl_seconds(rise))
        return false;
    return killed ? was_settled(shape, spike, SETTLED_BEFORE_KILL) : is_passing(shape, spike);
}

static bool is_growth(const struct fl_memory_case *memory, const struct spike *spike)
{
    int64_t grown = memory->copying.total;
    for (size_t i = 0; i < memory->leak_count; i++)
        if (memory->leaks[i].last >= spike->hill.from && memory->leaks[i].first < spike->hill.to)
            grown = fl_saturated_sum(grown, memory->leaks[i].final_total);
    return grown >= spike->height * 2 / 3;
}

static bool is_leaking(const struct fl_memory_case *memory, const struct fl_line_usage *line)
{
    for (size_t i = 0; i < memory->leak_count; i++)
        if (memory->leaks[i].line == line)
            return memory->leaks[i].climb.gain >=
                   fl_shape_high(&line->shape, line->shape.begin, line->shape.end) / 3 * 2;
    return false;
}

/* A high-water mark shows what fell between two samples. */
static const struct fl_process_usage *who_rose(const struct fl_usage *usage,
                                               const struct fl_node *node, int64_t from, int64_t to,
                                               int64_t *most)
{
    const struct fl_process_usage *riser = NULL;
    *most = 0;
    for (size_t i = 0; i < usage->process_count; i++) {
        const struct fl_process_usage *each = &usage->processes[i];
        if (each->process->node != node || each->anon.end < from || !each->anon.count)
            continue;
        int64_t since = each->process->forked ? fl_max(from, each->anon.points[0].time) : from;
        int64_t rise = fl_max(
            fl_max(fl_shape_rise(&each->anon, since, to), fl_shape_rise(&each->hwm, since, to)),
            fl_shape_rise(&each->live, from, to));
        if (since <= to && rise > *most) {
            *most = rise;
            riser = each;
        }
    }
    return riser;
}

/* After a slow start, all of the work can be a small part of the run. */
static bool is_the_work(const struct fl_memory_case *memory, const struct fl_process_usage *riser,
                        const struct hill *hill, bool killed)
{
    const struct fl_shape *steps = fl_steps_of(&memory->usage, riser);
    if (steps && (double)fl_shape_rise(steps, hill->from, hill->to) >
                     LONGEST_SHARE * (double)fl_shape_at(steps, steps->end))
        return true;
    int64_t imported = fl_end_of_imports(riser);
    return !killed && imported > riser->anon.begin && imported < hill->top_time &&
           (double)(hill->to - hill->from) >
               LONGEST_RAISED_SHARE * (double)(riser->anon.end - imported);
}

static void describe(struct fl_finding *finding, const struct fl_facts *facts,
                     const struct spike *spike, const struct fl_site *site, bool killed)
{
    const struct hill *hill = &spike->hill;
    fl_buffer_puts(&finding->headline, killed ? "a spike in memory reached the limit"
                                              : "a spike in memory set the peak");
    struct fl_buffer *text = fl_add_detail(finding, "spike");
    struct fl_scope open = { .name = finding->scope };
    fl_name_process(text, facts, finding->process);
    fl_buffer_printf(text, " raised the job from its usual %s to %s at %s, for under %s",
                     fl_size(spike->usual).text, fl_size(hill->top).text,
                     fl_duration(hill->top_time).text, fl_duration(hill->to - hill->from).text);
    fl_describe_scope(text, site ? site->scope : finding->scope ? &open : NULL);
    if (site) {
        fl_point_to_site(finding, site);
        fl_buffer_puts(text = fl_add_detail(finding, ""), "most of it from ");
        fl_name_place(text, &finding->place);
    }
    fl_summarize(finding);
    fl_buffer_printf(&finding->advice,
                     "Do %s work in pieces or in place, or free other memory before it. Until then "
                     "the request must cover this one moment.",
                     site ? "this line's" : "that moment's");
}

struct fl_finding *fl_report_spike(const struct fl_memory_case *memory, int64_t killed_at_bytes)
{
    bool killed = killed_at_bytes != FL_UNKNOWN;
    const struct fl_node *node = killed ? memory->kill->node : memory->analysis->fullest;
    struct spike spike;
    if (!find_spike(memory, node, killed_at_bytes, &spike) || is_growth(memory, &spike))
        return NULL;
    /* The rise began before it crossed the threshold, and each shape has its own cells. */
    const struct hill *hill = &spike.hill;
    int64_t slack = fl_max(2 * node->interval, hill->to / FL_EVEN_CELLS), rise = 0;
    int64_t from = hill->from - (hill->top_time - hill->from) / 2 - slack, to = hill->to + slack;
    const struct fl_process_usage *riser = who_rose(&memory->usage, node, from, to, &rise);
    if (killed && rise < spike.height / 4 && memory->kill->victim)
        riser = &memory->usage.processes[memory->kill->victim - memory->analysis->facts.processes];
    /* Where no process rose to speak of, the memory may have been a neighbour's. */
    if (!riser || (!killed && rise < LEAST_HEIGHT / 4) || is_the_work(memory, riser, hill, killed))
        return NULL;
    const struct fl_line_usage *line =
        fl_rising_line(riser, from, to, fl_max(rise, LEAST_HEIGHT) / 3);
    if (line && (line->imports || (killed && is_leaking(memory, line))))
        return NULL;
    struct fl_finding *finding =
        fl_add_finding(memory->analysis, "spike", line ? FL_HIGH : FL_MEDIUM);
    if (!finding)
        return NULL;
    finding->node = node;
    finding->process = riser->process;
    finding->bytes = spike.height;
    struct fl_phase_query query = { .process = riser->process, .time = hill->top_time };
    if (!line && !fl_phases_at(memory->analysis, &query, 1) && query.phase.unique)
        finding->scope = query.phase.name;
    describe(finding, &memory->analysis->facts, &spike, line ? fl_line_site(line, from, to) : NULL,
             killed);
    fl_add_evidence(finding,
                    FL_ATTRS(FL_TIME("time_s", hill->top_time),
                             FL_TIME("duration_s", hill->to - hill->from),
                             FL_NUMBER("usual_bytes", spike.usual),
                             FL_NUMBER("peak_bytes", hill->top), FL_FLAG("fatal", killed)));
    return finding;
}
