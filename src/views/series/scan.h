/* Reads many measured series in one scan. */
#ifndef FL_SERIES_SCAN_H
#define FL_SERIES_SCAN_H
#include "views/series/series.h"

struct fl_series_reader {
    struct fl_series *series;
    struct fl_curve curve;
    struct fl_reading reading;
    struct fl_series_reader *next, *next_on_track;
    struct fl_curve_point *dots; /* in any order, and not yet in the curve */
    size_t dot_count, dot_capacity;
};

/* When its track began and ended, within the view. */
struct fl_time_range fl_series_life(const struct fl_view *view, const struct fl_series *series);

/* Fills the curves of a list of readers, which all begin and end at the same times. Those without a
 * series' overview must cover the whole run. Rows may be as coarse as `resolution`. 0 or -ENOMEM.
 */
int fl_scan_series(struct fl_view *view, struct fl_series_reader *readers, int64_t resolution);
#endif
