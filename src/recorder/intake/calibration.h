/* Turns the probes' ticks into time: a line through a few knots that follows CLOCK_MONOTONIC. It
 * never falls, and bends only at the present, so one tick keeps one time. */
#ifndef FL_CALIBRATION_H
#define FL_CALIBRATION_H
#include <stddef.h>

#include "recorder/intake/ticks.h"

enum {
    FL_MAX_KNOTS = 128,
    FL_RATE_SHIFT = 32,
};

struct fl_knot {
    uint64_t ticks;
    int64_t time;
    uint64_t rate; /* from here on: nanoseconds a tick, shifted left */
};

struct fl_calibration {
    struct fl_knot knots[FL_MAX_KNOTS];
    size_t count;
    struct fl_tick_point latest, anchor; /* the rate is measured from the anchor */
    int64_t started;
    int jumps; /* in a row */
};

void fl_calibration_start(struct fl_calibration *calibration, struct fl_tick_point first);
/* Takes in a fresh reading of both clocks. Call it before converting the ticks that led up to it.
 */
void fl_calibration_update(struct fl_calibration *calibration, struct fl_tick_point now);

/* FL_UNKNOWN for ticks from before the start. */
int64_t fl_calibration_time(const struct fl_calibration *calibration, uint64_t ticks);

/* The knot that holds from its own ticks to the present. */
static inline struct fl_knot fl_calibration_newest(const struct fl_calibration *calibration)
{
    return calibration->knots[calibration->count - 1];
}

static inline int64_t fl_knot_duration(struct fl_knot knot, uint64_t ticks)
{
    return (int64_t)((unsigned __int128)ticks * knot.rate >> FL_RATE_SHIFT & INT64_MAX >> 2);
}

static inline int64_t fl_knot_time(struct fl_knot knot, uint64_t ticks)
{
    return knot.time + fl_knot_duration(knot, ticks - knot.ticks);
}
#endif
