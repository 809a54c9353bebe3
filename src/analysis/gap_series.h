/* Series of bounded length, and the gap between two that were read at different moments. */
#ifndef FL_GAP_SERIES_H
#define FL_GAP_SERIES_H
#include "base/array.h"
#include "base/units.h"

struct fl_gap_point {
    int64_t time, value;
};

/* Start with only `most`, a multiple of 4. Beyond that many points, each run of samples leaves its
 * lowest and its highest. */
struct fl_gap_series {
    struct fl_gap_point *points;
    size_t count, capacity, most;
    size_t stride, pending; /* samples in a run, or 0; and in the one that has begun */
    struct fl_gap_point low, high;
    bool failed;
};

void fl_gap_series_add(struct fl_gap_series *series, int64_t time, int64_t value);
void fl_gap_series_finish(struct fl_gap_series *series);
void fl_gap_series_free(struct fl_gap_series *series);

struct fl_gap_pairing {
    const struct fl_gap_series *used, *reserved; /* each has a point where it changed */
    int64_t interval, end;
    int64_t slack; /* by which one may tell of a change before the other */
    int64_t thinned_until, thinned_resolution;
};
/* Gives `gaps` a sample at each change of `used`, and at intervals between. */
void fl_pair_gap_series(struct fl_gap_series *gaps, const struct fl_gap_pairing *pairing);

/* Of an even number, the mean of the middle two. It reorders them. */
double fl_median(double *values, size_t count);
/* The median distance from `middle`. It overwrites them. */
double fl_median_deviation(double *values, size_t count, double middle);
/* Normal noise has a standard deviation of so many times that. */
#define FL_DEVIATION_TO_SD 1.4826
double fl_rounded(double value, int places);
#endif
