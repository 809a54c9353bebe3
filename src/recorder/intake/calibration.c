#include "recorder/intake/calibration.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

/* The rate is measured this often, and an error is worked off over as long. */
#define PERIOD FL_SECOND
/* A larger error is no drift: the machine slept, or moved to another host. */
#define JUMP (2 * FL_MILLISECOND)
#define SMALLEST_BEND 2e-7
#define ONE_TO_ONE (UINT64_C(1) << FL_RATE_SHIFT)

static uint64_t rate_of(int64_t time, uint64_t ticks)
{
    unsigned __int128 rate =
        ((unsigned __int128)fl_max(time, 0) << FL_RATE_SHIFT) / (ticks ? ticks : 1);
    return rate < INT64_MAX ? (uint64_t)rate : INT64_MAX;
}

static uint64_t rate_between(struct fl_tick_point from, struct fl_tick_point to)
{
    return rate_of(to.time - from.time, to.ticks - from.ticks);
}

void fl_calibration_start(struct fl_calibration *calibration, struct fl_tick_point first)
{
    calibration->knots[0] = (struct fl_knot){ first.ticks, first.time, 0 };
    calibration->count = 1;
    calibration->latest = calibration->anchor = first;
    calibration->started = first.time;
    calibration->jumps = 1;
}

static struct fl_knot bridge(const struct fl_knot *middle)
{
    struct fl_knot from = middle[-1], to = middle[1];
    from.rate = rate_of(to.time - from.time, to.ticks - from.ticks);
    return from;
}

/* Only old ticks move, and those are the beginnings of spans, whose times are kept elsewhere. */
static void drop_straightest_knot(struct fl_calibration *calibration)
{
    struct fl_knot *knots = calibration->knots;
    size_t best = 1;
    int64_t least = INT64_MAX;
    for (size_t i = 1; i < calibration->count / 2; i++) {
        int64_t bend = llabs(fl_knot_time(bridge(knots + i), knots[i].ticks) - knots[i].time);
        if (bend < least) {
            least = bend;
            best = i;
        }
    }
    knots[best - 1] = bridge(knots + best);
    memmove(knots + best, knots + best + 1, (--calibration->count - best) * sizeof *knots);
}

static void bend_at(struct fl_calibration *calibration, uint64_t ticks, uint64_t rate)
{
    if (calibration->count == FL_MAX_KNOTS)
        drop_straightest_knot(calibration);
    int64_t time = fl_knot_time(fl_calibration_newest(calibration), ticks);
    calibration->knots[calibration->count++] = (struct fl_knot){ ticks, time, rate };
}

/* Spreads a gap or a jump over the ticks since the last reading. */
static void catch_up(struct fl_calibration *calibration, struct fl_tick_point now)
{
    struct fl_tick_point from = calibration->latest;
    struct fl_knot newest = fl_calibration_newest(calibration);
    uint64_t rate = calibration->jumps++ ? rate_between(from, now) : newest.rate;
    from.time = fl_knot_time(newest, from.ticks);
    bend_at(calibration, from.ticks, rate_between(from, now));
    bend_at(calibration, now.ticks, rate);
    /* A rate is rounded down, which shows after hours. */
    struct fl_knot *last = &calibration->knots[calibration->count - 1];
    last->time = fl_max(last->time, now.time);
    calibration->anchor = now;
}

/* The counter was reset: all earlier ticks have lost their meaning. */
static void start_over(struct fl_calibration *calibration, struct fl_tick_point now)
{
    uint64_t rate = fl_calibration_newest(calibration).rate;
    rate = rate ? rate : ONE_TO_ONE;
    double gap = (double)(now.time - calibration->latest.time) * ONE_TO_ONE / (double)rate;
    uint64_t back = gap < (double)now.ticks ? (uint64_t)gap : now.ticks;
    struct fl_knot knot = { .ticks = now.ticks - back, .rate = rate };
    knot.time = now.time - fl_knot_duration(knot, back);
    fl_calibration_start(calibration, now);
    calibration->knots[0] = knot;
}

static void steer(struct fl_calibration *calibration, struct fl_tick_point now, int64_t error)
{
    struct fl_tick_point anchor = calibration->anchor;
    calibration->jumps = 0;
    if (now.time - anchor.time < fl_min(anchor.time - calibration->started + JUMP, PERIOD))
        return;
    double wanted = (double)rate_between(anchor, now) * (1 + (double)error / PERIOD);
    if (fabs(wanted - (double)fl_calibration_newest(calibration).rate) > wanted * SMALLEST_BEND)
        bend_at(calibration, now.ticks, (uint64_t)wanted);
    calibration->anchor = now;
}

void fl_calibration_update(struct fl_calibration *calibration, struct fl_tick_point now)
{
    struct fl_knot newest = fl_calibration_newest(calibration);
    if (now.ticks < calibration->latest.ticks) {
        start_over(calibration, now);
    } else if (now.ticks > calibration->latest.ticks) {
        int64_t error = now.time - fl_knot_time(newest, now.ticks);
        if (!newest.rate || llabs(error) > JUMP)
            catch_up(calibration, now);
        else
            steer(calibration, now, error);
    }
    calibration->latest = now;
}

int64_t fl_calibration_time(const struct fl_calibration *calibration, uint64_t ticks)
{
    size_t after = calibration->count;
    while (after && calibration->knots[after - 1].ticks > ticks)
        after--;
    return after ? fl_knot_time(calibration->knots[after - 1], ticks) : FL_UNKNOWN;
}
