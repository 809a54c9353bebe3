/* Statistics of spans by scope and rank, in memory that does not grow with their number. An
 * archive keeps these in place of the spans. */
#ifndef FL_TOTALS_H
#define FL_TOTALS_H
#include <errno.h>

#include "base/array.h"
#include "recording/histogram.h"

enum {
    FL_KEPT_ERRORS = 4,
    FL_KEPT_METADATA = 32,
    FL_KEPT_TEXT = 4096, /* bytes of an error, a key or a value */
};

/* Owns all that it points to. Start with fl_total_init. Sums stop at the limits of their type.
 * Without spans, `min`, `max`, `first` and `last` are FL_UNKNOWN. */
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

    /* Sums and maxima of the spans' attributes of these names; FL_UNKNOWN if none had one. The sums
     * leave out FL_SPAN_REPEATED spans. */
    int64_t retained, peak, gpu_retained, gpu_peak;
    int64_t measured, gpu_measured; /* spans that added to `retained`, and to `gpu_retained` */

    int64_t error_count; /* spans that had `error` */
    struct fl_counted_error {
        char *text;
        int64_t count;
    } * errors; /* the first few different ones, and always the latest */
    size_t error_kinds;
    size_t latest_error;      /* its index, if there are any */
    struct fl_attrs metadata; /* the latest value of each "meta.KEY", under KEY */
};

/* Copies the scope. 0 or -ENOMEM; free it either way. */
int fl_total_init(struct fl_total *total, const struct fl_scope *scope, int64_t rank);
void fl_total_free(struct fl_total *total);
/* Adds all but the scope and the rank. The latest error and metadata are those of the total that
 * ends last. 0 or -ENOMEM. */
int fl_total_merge(struct fl_total *into, const struct fl_total *from);
/* By nearest rank, within 1% and between min and max; FL_UNKNOWN if there are no spans. Where
 * `durations.coarseness` is 2 it is within 5%, and where it is 4 within 14%. */
int64_t fl_total_quantile(const struct fl_total *total, double fraction);

/* These add a span's attributes, or part of them. 0 or -ENOMEM. */
int fl_total_add_attrs(struct fl_total *total, const struct fl_span *span, struct fl_attrs attrs);
int fl_total_keep_error(struct fl_total *total, const char *text, int64_t count);
int fl_total_keep_metadata(struct fl_total *total, struct fl_attr attr, bool replace);

/* Never FL_UNKNOWN. */
static inline int64_t fl_saturated_sum(int64_t a, int64_t b)
{
    int64_t sum;
    if (__builtin_add_overflow(a, b, &sum) || sum == FL_UNKNOWN)
        return b > 0 ? INT64_MAX : -INT64_MAX;
    return sum;
}

static inline void fl_add_known(int64_t *sum, int64_t more)
{
    if (more != FL_UNKNOWN)
        *sum = fl_saturated_sum(fl_or(*sum, 0), more);
}

static inline int64_t fl_least_known(int64_t a, int64_t b)
{
    return fl_min(fl_or(a, b), fl_or(b, a));
}

/* For a span such as a reader gives: no length is negative, nor above `duration`. 0 or -ENOMEM. */
static inline int fl_total_add(struct fl_total *total, const struct fl_span *span)
{
    int64_t duration = span->duration;
    total->min = total->count ? fl_min(total->min, duration) : duration;
    total->first = total->count ? fl_min(total->first, span->begin) : span->begin;
    total->max = fl_max(total->max, duration);
    total->last = fl_max(total->last, span->begin + duration);
    total->count += total->count < INT64_MAX;
    int64_t *sums[] = { &total->sum, &total->total, &total->stage_total, &total->self,
                        &total->stage_self };
    const int64_t parts[] = { duration, span->flags & FL_SPAN_REPEATED ? 0 : duration,
                              span->flags & FL_SPAN_REPEATED_STAGE ? 0 : duration, span->self,
                              span->stage_self };
#pragma GCC unroll 5
    for (size_t i = 0; i < FL_COUNT(sums); i++)
        if (__builtin_add_overflow(*sums[i], parts[i], sums[i]))
            *sums[i] = INT64_MAX;
    return fl_histogram_add(&total->durations, duration) ? 0 : -ENOMEM;
}

/* One for each scope and rank, in the order first seen. Start with `{ 0 }`. */
struct fl_totals {
    struct fl_total **items;
    size_t count, capacity;
};
void fl_totals_free(struct fl_totals *totals);
#endif
