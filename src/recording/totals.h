/* Statistics of spans by scope and rank, in memory that does not grow with their number. An
 * archive keeps these in place of the spans. */
#ifndef FL_TOTALS_H
#define FL_TOTALS_H
#include "recording/model.h"

enum {
    FL_KEPT_ERRORS = 4,
    FL_KEPT_METADATA = 32,
};

/* Counts of durations, in buckets at most 2% wide. Start with `{ 0 }`. */
struct fl_histogram {
    uint64_t *counts;
    uint32_t first, size;
};

/* Owns all that it points to. Start with fl_total_init. */
struct fl_total {
    struct fl_scope scope;
    int64_t rank; /* of the spans' process, or FL_UNKNOWN */
    int64_t count;
    int64_t sum;         /* of all durations */
    int64_t total;       /* of those not FL_SPAN_REPEATED */
    int64_t stage_total; /* of those not FL_SPAN_REPEATED_STAGE */
    int64_t self, stage_self, min, max;
    int64_t first, last; /* the earliest begin and the latest end */
    struct fl_histogram durations;

    /* Sums and maxima of the spans' attributes of these names; FL_UNKNOWN if none had one. */
    int64_t retained, peak, gpu_retained, gpu_peak;
    int64_t measured; /* spans that had `retained` */

    int64_t error_count; /* spans that had `error` */
    struct fl_counted_error {
        char *text;
        int64_t count;
    } * errors; /* the first few different ones, and always the latest */
    size_t error_kinds;
    struct fl_attrs metadata; /* the latest value of each "meta.KEY", under KEY */
};

/* Copies the scope. 0 or -ENOMEM; free it either way. */
int fl_total_init(struct fl_total *total, const struct fl_scope *scope, int64_t rank);
void fl_total_free(struct fl_total *total);
/* Adds all but the scope and the rank. 0 or -ENOMEM. */
int fl_total_merge(struct fl_total *into, const struct fl_total *from);
/* By nearest rank, within 1% and between min and max; FL_UNKNOWN if there are no spans. */
int64_t fl_total_quantile(const struct fl_total *total, double fraction);

/* One for each scope and rank, in the order first seen. Start with `{ 0 }`. */
struct fl_totals {
    struct fl_total **items;
    size_t count, capacity;
};
void fl_totals_free(struct fl_totals *totals);
#endif
