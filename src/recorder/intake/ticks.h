/* The probes' clock, and how it relates to CLOCK_MONOTONIC. */
#ifndef FL_TICKS_H
#define FL_TICKS_H
#include "recording/ring.h"

/* One moment on both clocks. */
struct fl_tick_point {
    uint64_t ticks;
    int64_t time;
};

/* The CPU's counter if it can be trusted and FLOODLINE_CLOCK is not "monotonic". */
enum fl_ring_clock fl_ticks_best_clock(void);
struct fl_tick_point fl_ticks_read_point(enum fl_ring_clock clock);
#endif
