#include "analysis/fineness.h"

#include "analysis/facts.h"
#include "base/array.h"
#include "base/clock.h"

#define START_UP (120 * FL_SECOND)
#define RESOLUTION_AT_START (10 * FL_SECOND)
#define LAST_MINUTES (120 * FL_SECOND)
#define SMALL_PROCESS (64 * FL_MIB)

enum {
    CLOSING_PARTS = 16, /* a shape's closing cell is about a twelfth of the time that is left */
    PASSING_PARTS = 16,
};

int64_t fl_resolution_in_life(struct fl_time_range life, struct fl_time_range when)
{
    life = (struct fl_time_range){ fl_clamp_time(life.from), fl_clamp_time(life.to) };
    if (when.to < life.from || when.from > life.to)
        return INT64_MAX;
    if (life.to - when.to < LAST_MINUTES)
        return 0;
    int64_t resolution =
        fl_min((life.to - life.from) / FL_EVEN_CELLS / 2, (life.to - when.to) / CLOSING_PARTS);
    return when.from < life.from + START_UP ? fl_min(resolution, RESOLUTION_AT_START) : resolution;
}

/* Helpers and workers come and go all through a run. Their extremes are enough, unless they fail or
 * hold much of the job's memory. */
static bool matters(const struct fl_process_facts *process, struct fl_time_range life,
                    int64_t duration)
{
    const struct fl_node *node = process->node;
    int64_t peak = fl_attrs_number(process->track->attrs, "peak_rss");
    if (process->signal > 0 || life.to - life.from >= duration / PASSING_PARTS)
        return true;
    return peak == FL_UNKNOWN ||
           (peak >= SMALL_PROCESS && (process->exit_code > 0 || peak >= node->limit / 8));
}

static int64_t resolution_of_lives(const void *context, size_t stream, struct fl_time_range when)
{
    const struct fl_facts *facts = context;
    const struct fl_node *node = &facts->nodes[stream];
    struct fl_time_range all = { fl_max(node->stream->origin, 0),
                                 fl_max(node->stream->last_time, 0) };
    int64_t resolution = fl_resolution_in_life(all, when);
    for (size_t i = 0; resolution && i < node->process_count; i++) {
        const struct fl_process_facts *process = &facts->processes[node->first_process + i];
        struct fl_time_range life = { fl_clamp_time(fl_max(process->start, all.from)),
                                      fl_clamp_time(fl_or(process->end, all.to)) };
        int64_t own = fl_resolution_in_life(life, when);
        if (own < resolution && matters(process, life, all.to - all.from))
            resolution = own;
    }
    return resolution;
}

struct fl_fineness fl_fineness_of_lives(const struct fl_facts *facts)
{
    return (struct fl_fineness){ resolution_of_lives, facts };
}
