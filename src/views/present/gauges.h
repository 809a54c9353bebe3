/* The metrics that come from a run's present state. */
#ifndef FL_GAUGES_H
#define FL_GAUGES_H
#include <math.h>

#include "views/present/exposition.h"
#include "views/present/present.h"

static inline double fl_scaled(int64_t value, double unit)
{
    return value == FL_UNKNOWN ? NAN : (double)value * unit;
}

/* Of hosts, ranks, GPUs and allocators. */
void fl_expose_present(struct fl_exposition *exposition, const struct fl_present *present);
#endif
