/* The values of a series over a range of time, thinned so that no extreme is lost. */
#ifndef FL_CURVE_H
#define FL_CURVE_H
#include <math.h>

#include "base/json.h"

/* One sample, or the several of one stretch. In a gap the lower bounds are INFINITY and the upper
 * ones -INFINITY, so that any value replaces them. */
struct fl_curve_point {
    int64_t time, until; /* of its first sample and its last */
    double min, max;
    double low, last; /* what holds from `until` to the next point; they differ only in a band */
};

struct fl_curve {
    struct fl_curve_point *points; /* oldest first */
    size_t count, capacity;
    int64_t from, to;
    size_t stretches; /* it keeps every sample until it has more points than this */
    int64_t width;    /* of a stretch; 1 while it has every sample */
    int64_t stretch_end;
    bool dots;    /* its values do not hold */
    bool carried; /* its only point is from before `from` */
    bool begun;   /* for a mask: it had values before `from`, so to have none there is a gap */
    bool failed;  /* for lack of memory */
};

static inline struct fl_curve_point fl_sample_at(int64_t time, double value)
{
    return (struct fl_curve_point){ time, time, value, value, value, value };
}

static inline struct fl_curve_point fl_gap_at(int64_t time)
{
    return (struct fl_curve_point){ time, time, INFINITY, -INFINITY, INFINITY, -INFINITY };
}

static inline bool fl_is_gap(double upper_bound)
{
    return upper_bound == -INFINITY;
}

/* What holds after a point, as a point at `time`. */
static inline struct fl_curve_point fl_held_at(const struct fl_curve_point *point, int64_t time)
{
    return (struct fl_curve_point){ time, time, point->low, point->last, point->low, point->last };
}

struct fl_curve fl_curve_begin(int64_t from, int64_t to, size_t stretches, bool dots);
void fl_curve_free(struct fl_curve *curve);
/* The width that it has, or will have, once it is thinned. */
int64_t fl_curve_stretch(const struct fl_curve *curve);
/* Thins it now, for what is added is no longer exact. */
void fl_curve_thin(struct fl_curve *curve);

/* Give points oldest first. Those before `from` only set the value that holds there. */
void fl_curve_add(struct fl_curve *curve, struct fl_curve_point point);
/* Likewise for a finite value. Most samples of a long run only extend the last point. */
static inline void fl_curve_sample(struct fl_curve *curve, int64_t time, double value)
{
    struct fl_curve_point *last = curve->count ? &curve->points[curve->count - 1] : NULL;
    if (!last || time >= curve->stretch_end || time <= curve->from || time > curve->to) {
        fl_curve_add(curve, fl_sample_at(time, value));
        return;
    }
    curve->carried = false;
    last->until = value != last->last && time > last->until ? time : last->until;
    last->min = value < last->min ? value : last->min;
    last->max = value > last->max ? value : last->max;
    last->low = last->last = value;
}

void fl_curve_copy(struct fl_curve *curve, const struct fl_curve *source);
/* The last point that begins no later than `time`, or NULL. */
const struct fl_curve_point *fl_curve_at(const struct fl_curve *curve, int64_t time);
/* -INFINITY if it has no value. */
double fl_curve_peak(const struct fl_curve *curve);

enum fl_join {
    FL_JOIN_SUM,  /* of those that have a value. Extremes within a stretch are added up */
    FL_JOIN_BAND, /* from the least to the most */
    FL_JOIN_MASK, /* `a`, but for its values that would hold through a gap of `b` */
};
void fl_curve_join(struct fl_curve *curve, enum fl_join join, const struct fl_curve *a,
                   const struct fl_curve *b);

/* In curve_json.c. */
struct fl_curve_form {
    int64_t shift; /* is added to every time */
    bool stored;   /* for a page: what was thinned is rounded, and `min` and `max` may be absent */
};
/* Writes one object of a `series` list. */
void fl_curve_json(struct fl_json *json, const char *id, const struct fl_curve *curve,
                   struct fl_curve_form form);
/* Likewise, with parts of the curve replaced by finer ones, which are in order and apart. */
void fl_spliced_json(struct fl_json *json, const char *id, const struct fl_curve *curve,
                     const struct fl_curve *close_ups, size_t count, struct fl_curve_form form);
/* To so many significant digits. */
double fl_significant(double value, int digits);
/* Appends a number, much faster than printf; null unless it is finite. */
void fl_put_value(struct fl_buffer *out, double value);
#endif
