/* The quantity by which runs are compared over time. docs/compare.md lists them. */
#ifndef FL_METRIC_H
#define FL_METRIC_H
#include "views/comparison/fields.h"
#include "views/series/series.h"

struct fl_metric {
    const char *name;         /* if NULL, the first run that has a usual one chooses that */
    const char *title, *unit; /* NULL until a run has it */
    bool is_counter;          /* one that the job set */
    bool dots;                /* its values do not hold */
    bool joined;              /* a run had several series of it */
    struct fl_words known;    /* the names that the runs without it have */
};

struct fl_measure_of_run {
    struct fl_curve curve; /* the highest of its series, down to the lowest; empty without any */
    double mean;           /* of the series' means; or NaN */
    double limit;          /* or NaN */
};

/* Free the curve either way. 0 or -ENOMEM. */
int fl_metric_measure(struct fl_metric *metric, struct fl_view *view, struct fl_time_range life,
                      struct fl_measure_of_run *found);
#endif
