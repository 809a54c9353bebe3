/* In imported files, a host whose data starts and ends equally late or early has a wrong clock. One
 * that only starts late was late. */
#include <stdlib.h>

#include "recording/clocks/hosts.h"

enum {
    FEWEST_INTERVALS = 3,
    ALIKE_WITHIN_INTERVALS = 2,
    ALIKE_WITHIN_PARTS = 10, /* of the shift, or of the run if that is shorter */
};

static bool has_edges(const struct fl_clocked_host *host)
{
    return !host->recorded && !host->collected && host->rank != FL_NEVER &&
           host->begin != FL_UNKNOWN && host->end != FL_UNKNOWN &&
           host->end - host->begin >= FEWEST_INTERVALS * fl_max(host->interval, 1);
}

static void compare(struct fl_clocked_host *host, struct fl_clocked_host *reference)
{
    int64_t apart = fl_clamp_offset(host->base - reference->base);
    int64_t at_begin = apart + host->begin - reference->begin;
    int64_t at_end = apart + host->end - reference->end;
    int64_t least = fl_min(llabs(at_begin), llabs(at_end)), unlike = llabs(at_end - at_begin);
    int64_t interval = fl_max(host->interval, reference->interval);
    int64_t tolerance = fl_max(ALIKE_WITHIN_INTERVALS * interval,
                               fl_min(least, host->end - host->begin) / ALIKE_WITHIN_PARTS);
    if (least <= unlike || unlike > tolerance)
        return;
    if (!reference->clock.source)
        reference->clock = (struct fl_clock_offset){ .source = FL_BY_EDGES };
    int64_t offset = fl_clamp_offset(at_begin + (at_end - at_begin) / 2);
    host->clock = (struct fl_clock_offset){
        .offset = fl_clamp_offset(offset + reference->clock.offset),
        .uncertainty = fl_clamp_time((unlike + interval) / 2 + reference->clock.uncertainty),
        .source = FL_BY_EDGES,
    };
}

void fl_clocks_by_edges(struct fl_clocked_hosts hosts)
{
    struct fl_clocked_host *reference = NULL, *end = hosts.items + hosts.count;
    for (struct fl_clocked_host *host = hosts.items; host < end; host++)
        if (has_edges(host) && (!reference || host->rank < reference->rank))
            reference = host;
    /* Two hosts with one rank are two jobs, or two attempts of one. */
    for (struct fl_clocked_host *host = hosts.items; reference && host < end; host++)
        if (!host->clock.source && !host->in_step && has_edges(host) &&
            host->rank != reference->rank)
            compare(host, reference);
}
