#include "analysis/fineness.h"

#include "analysis/facts.h"
#include "base/array.h"
#include "base/clock.h"

#define START_UP (120 * FL_SECOND)
#define RESOLUTION_AT_START (10 * FL_SECOND)
#define LAST_MINUTES (120 * FL_SECOND)
#define NEXT_SAMPLE (10 * FL_SECOND)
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

/* Helpers come and go all through a run. Extremes are enough for those too small to be blamed. A
 * worker is not one of them: in wide buckets, what it was charged at its fork looks copied. */
static bool matters(const struct fl_process_facts *process, struct fl_time_range life,
                    int64_t duration)
{
    int64_t peak = fl_attrs_number(process->track->attrs, "peak_rss");
    return process->signal > 0 || life.to - life.from >= duration / PASSING_PARTS ||
           peak == FL_UNKNOWN || peak >= SMALL_PROCESS;
}

/* What a scope that is still open has retained is measured from the sample at its begin. */
static bool opens_scope(const struct fl_run_info *run, size_t stream, struct fl_time_range when)
{
    size_t at = 0;
    for (size_t end = run->track_count; at < end;) {
        size_t middle = (at + end) / 2;
        if (run->tracks[middle]->stream < stream)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < run->track_count && run->tracks[at]->stream == stream; at++) {
        const struct fl_track *track = run->tracks[at];
        for (size_t i = 0; i < track->open_count; i++)
            if (track->open[i].begin >= when.from - NEXT_SAMPLE && track->open[i].begin <= when.to)
                return true;
    }
    return false;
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
    return resolution && opens_scope(facts->run, stream, when) ? 0 : resolution;
}

struct fl_fineness fl_fineness_of_lives(const struct fl_facts *facts)
{
    return (struct fl_fineness){ resolution_of_lives, facts };
}
