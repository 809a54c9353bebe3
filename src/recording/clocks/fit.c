/* Turns readings of a host's clock into one offset, and a drift if no one offset suits them. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/order.h"
#include "recording/clocks/drift.h"
#include "recording/clocks/hosts.h"

enum {
    STEEPEST = 1000,   /* no clock gains more than one part in so many */
    STEEPEST_SLEW = 8, /* unless a daemon is putting it right */
    VAGUEST = 4,       /* times the usual uncertainty */
};

static int compare(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int by_uncertainty(const void *left, const void *right)
{
    const struct fl_clock_reading *a = left, *b = right;
    return compare(a->uncertainty, b->uncertainty);
}

static int by_time(const void *left, const void *right)
{
    const struct fl_clock_reading *a = left, *b = right;
    return compare(a->time, b->time);
}

int64_t fl_median_time(int64_t *values, size_t count)
{
    qsort(values, count, sizeof *values, fl_by_int64);
    return values[count / 2];
}

/* A busy network or server spoils some readings. Returns how many are left. */
static size_t drop_vague(struct fl_clock_reading *readings, size_t count)
{
    qsort(readings, count, sizeof *readings, by_uncertainty);
    int64_t limit = VAGUEST * readings[(count - 1) / 2].uncertainty + FL_MILLISECOND;
    while (readings[count - 1].uncertainty > limit)
        count--;
    qsort(readings, count, sizeof *readings, by_time);
    return count;
}

/* Our own time never jumps, so a jump is a step of the clock that it was compared with. The earlier
 * readings are moved to match the later: every host that saw the step then agrees. */
static void undo_steps(struct fl_clock_reading *readings, size_t count)
{
    const struct fl_clock_reading *last = readings + count - 1;
    int64_t steps = 0;
    for (size_t i = count - 1; i--;) {
        struct fl_clock_reading *reading = &readings[i];
        const struct fl_clock_reading *next = reading + 1;
        reading->offset = fl_clamp_offset(reading->offset + steps);
        int64_t jump = next->offset - reading->offset;
        if (llabs(jump) >
            reading->uncertainty + next->uncertainty + (next->time - reading->time) / STEEPEST) {
            /* What the clock gained meanwhile is no part of the step. */
            bool rated = last->time - next->time > next->time - reading->time;
            int64_t foretold =
                rated ? fl_clamp_offset(fl_clock_between(next, last, reading->time)) : next->offset;
            steps = fl_clamp_offset(steps + foretold - reading->offset);
            reading->offset = foretold;
        }
    }
}

/* The surest reading, as far as all the others allow; FL_UNKNOWN if they allow no one offset. */
static int64_t steady_offset(const struct fl_clock_reading *readings, size_t count)
{
    int64_t least = INT64_MIN, most = INT64_MAX;
    const struct fl_clock_reading *surest = readings;
    for (const struct fl_clock_reading *at = readings; at < readings + count; at++) {
        least = fl_max(least, at->offset - at->uncertainty);
        most = fl_min(most, at->offset + at->uncertainty);
        surest = at->uncertainty < surest->uncertainty ? at : surest;
    }
    return least <= most ? fl_max(least, fl_min(most, surest->offset)) : FL_UNKNOWN;
}

/* Leaves out what is too close to the one before to be told from noise, so times keep their order.
 */
static void add_knot(const struct fl_clocked_host *host, int64_t time, int64_t offset)
{
    struct fl_clock_log *drift = host->drift;
    int64_t steepest = strcmp(host->clock.source, FL_BY_ROUND_TRIP) == 0 ? STEEPEST_SLEW : STEEPEST;
    const struct fl_clock_reading *last = drift->count ? &drift->readings[drift->count - 1] : NULL;
    if (!last || llabs(offset - last->offset) <= (time - last->time) / steepest)
        fl_clock_log_add(drift, (struct fl_clock_reading){ time, offset, 0 });
}

/* Before the first reading and after the last, the clock is taken to gain at its mean rate. */
static void trace_drift(struct fl_clocked_host *host, const struct fl_clock_reading *readings,
                        size_t count)
{
    const struct fl_clock_reading *first = readings, *last = readings + count - 1;
    int64_t length = last->time - first->time, offset = host->clock.offset;
    bool rated = length && llabs(last->offset - first->offset) <= length / STEEPEST;
    int64_t from = fl_max(fl_or(host->begin, first->time), first->time - length);
    int64_t to = fl_min(fl_or(host->end, last->time), last->time + length);
    if (rated && from < first->time)
        add_knot(host, from, fl_clock_between(first, last, from) - offset);
    for (size_t i = 0; i < count; i++)
        add_knot(host, readings[i].time, readings[i].offset - offset);
    if (rated && to > last->time)
        add_knot(host, to, fl_clock_between(first, last, to) - offset);
}

int fl_fit_clock(struct fl_clocked_host *host, struct fl_clock_reading *readings, size_t count,
                 const char *source)
{
    count = drop_vague(readings, count);
    /* The other sources compare two hosts' own times, so a jump there is not to be explained away.
     */
    if (strcmp(source, FL_BY_FILE_SERVER) == 0 || strcmp(source, FL_BY_NTP) == 0)
        undo_steps(readings, count);
    int64_t steady = steady_offset(readings, count);
    struct fl_clock_offset *clock = &host->clock;
    *clock = (struct fl_clock_offset){ .offset = fl_or(steady, readings[count - 1].offset),
                                       .source = source };
    /* An import keeps to one offset, so that an export can give back its own timestamps. */
    if (steady == FL_UNKNOWN && host->recorded) {
        host->drift = calloc(1, sizeof *host->drift);
        if (!host->drift)
            return -ENOMEM;
        trace_drift(host, readings, count);
        clock->drift =
            fl_drift_at(host->drift, FL_MAX_TIME) - fl_drift_at(host->drift, -FL_MAX_TIME);
    }
    for (const struct fl_clock_reading *at = readings; at < readings + count; at++) {
        int64_t miss = at->offset - clock->offset - fl_drift_at(host->drift, at->time);
        clock->uncertainty =
            fl_max(clock->uncertainty, fl_clamp_time(llabs(miss) + at->uncertainty));
    }
    return 0;
}
