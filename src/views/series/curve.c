#include "views/series/curve.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/order.h"

/* Unlike fmin and fmax, these are inlined. */
static double least(double a, double b)
{
    return a < b ? a : b;
}

static double most(double a, double b)
{
    return a > b ? a : b;
}

struct fl_curve fl_curve_begin(int64_t from, int64_t to, size_t stretches, bool dots)
{
    return (struct fl_curve){
        .from = from, .to = to, .stretches = stretches, .width = 1, .dots = dots
    };
}

void fl_curve_free(struct fl_curve *curve)
{
    free(curve->points);
    curve->points = NULL;
    curve->count = curve->capacity = 0;
}

int64_t fl_curve_stretch(const struct fl_curve *curve)
{
    return (curve->to - curve->from) / fl_max((int64_t)curve->stretches, 1) + 1;
}

static void extend(struct fl_curve_point *last, const struct fl_curve_point *point)
{
    last->until = fl_max(last->until, point->until);
    last->min = least(last->min, point->min);
    last->max = most(last->max, point->max);
    last->low = point->low;
    last->last = point->last;
}

static void begin_stretch(struct fl_curve *curve, int64_t time)
{
    curve->stretch_end =
        curve->width == 1 ? time + 1 : time + curve->width - (time - curve->from) % curve->width;
}

void fl_curve_thin(struct fl_curve *curve)
{
    size_t kept = 0;
    curve->width = fl_curve_stretch(curve);
    for (size_t i = 0; i < curve->count; i++) {
        if (kept && curve->points[i].time < curve->stretch_end) {
            extend(&curve->points[kept - 1], &curve->points[i]);
        } else {
            curve->points[kept++] = curve->points[i];
            begin_stretch(curve, curve->points[i].time);
        }
    }
    curve->count = kept;
}

static void append(struct fl_curve *curve, const struct fl_curve_point *point)
{
    if (curve->count == curve->capacity &&
        !FL_RESERVE(curve->points, curve->capacity, curve->count + 1)) {
        curve->failed = true;
        return;
    }
    curve->points[curve->count++] = *point;
    begin_stretch(curve, point->time);
    if (curve->count > curve->stretches)
        fl_curve_thin(curve);
}

static void add_at_start(struct fl_curve *curve, struct fl_curve_point point)
{
    bool earlier = point.until < curve->from;
    if (earlier && curve->dots)
        return;
    if (earlier)
        point = fl_held_at(&point, curve->from);
    point.time = curve->from;
    if (curve->carried)
        curve->count = 0;
    if (curve->count)
        extend(&curve->points[curve->count - 1], &point);
    else if (!fl_is_gap(point.max))
        append(curve, &point);
    curve->carried = earlier;
}

void fl_curve_add(struct fl_curve *curve, struct fl_curve_point point)
{
    if (point.time > curve->to)
        return;
    if (point.time <= curve->from) {
        add_at_start(curve, point);
        return;
    }
    curve->carried = false;
    if (!curve->count) {
        if (!fl_is_gap(point.max))
            append(curve, &point);
        return;
    }
    struct fl_curve_point *last = &curve->points[curve->count - 1];
    if (point.max == last->last && point.last == last->last && point.min == last->low &&
        point.low == last->low && !curve->dots)
        return;
    if (point.time < curve->stretch_end || point.time < last->until)
        extend(last, &point);
    else
        append(curve, &point);
}

const struct fl_curve_point *fl_curve_at(const struct fl_curve *curve, int64_t time)
{
    size_t low = FL_COUNT_UP_TO(curve->points, curve->count, time, time);
    return low ? &curve->points[low - 1] : NULL;
}

static void inherit(struct fl_curve *curve, const struct fl_curve *source)
{
    curve->failed |= source->failed;
    if (source->width > 1 && curve->width == 1)
        fl_curve_thin(curve);
}

void fl_curve_copy(struct fl_curve *curve, const struct fl_curve *source)
{
    const struct fl_curve_point *first = fl_curve_at(source, curve->from);
    inherit(curve, source);
    for (size_t i = first ? (size_t)(first - source->points) : 0;
         i < source->count && source->points[i].time <= curve->to; i++)
        fl_curve_add(curve, source->points[i]);
    if (!curve->dots)
        fl_curve_add(curve, fl_gap_at(source->to + 1));
}

double fl_curve_peak(const struct fl_curve *curve)
{
    double peak = -INFINITY;
    for (size_t i = 0; i < curve->count; i++)
        peak = most(peak, curve->points[i].max);
    return peak;
}

/* Goes through a curve's changes: each point's extremes, then the value that it leaves. */
struct cursor {
    const struct fl_curve *curve;
    size_t next;
    struct fl_curve_point now;
    bool within; /* the samples of `now` go on until `now.until` */
};

static int64_t next_change(const struct cursor *cursor)
{
    return cursor->within                        ? cursor->now.until
           : cursor->next < cursor->curve->count ? cursor->curve->points[cursor->next].time
                                                 : INT64_MAX;
}

static void advance(struct cursor *cursor, int64_t time)
{
    if (next_change(cursor) > time)
        return;
    struct fl_curve_point *now = &cursor->now;
    if (cursor->within)
        *now = fl_held_at(now, time);
    if (cursor->next < cursor->curve->count && cursor->curve->points[cursor->next].time <= time)
        *now = cursor->curve->points[cursor->next++];
    cursor->within = now->min != now->low || now->max != now->last;
}

static double plus(double a, double b)
{
    return isinf(a) ? b : isinf(b) ? a : a + b;
}

static struct fl_curve_point joined(enum fl_join join, const struct fl_curve_point *a,
                                    const struct fl_curve_point *b)
{
    if (join == FL_JOIN_SUM)
        return (struct fl_curve_point){ .min = plus(a->min, b->min),
                                        .max = plus(a->max, b->max),
                                        .low = plus(a->low, b->low),
                                        .last = plus(a->last, b->last) };
    if (join == FL_JOIN_BAND)
        return (struct fl_curve_point){ .min = least(a->min, b->min),
                                        .max = most(a->max, b->max),
                                        .low = least(a->low, b->low),
                                        .last = most(a->last, b->last) };
    return fl_is_gap(b->max) && a->until < b->time ? fl_gap_at(0) : *a;
}

void fl_curve_join(struct fl_curve *curve, enum fl_join join, const struct fl_curve *a,
                   const struct fl_curve *b)
{
    struct cursor left = { a, .now = fl_gap_at(INT64_MIN) };
    struct cursor right = { b, .now = fl_gap_at(b->begun ? b->from + 1 : INT64_MIN) };
    inherit(curve, a);
    if (join != FL_JOIN_MASK)
        inherit(curve, b);
    for (int64_t time = fl_min(next_change(&left), next_change(&right)); time <= curve->to;) {
        advance(&left, time);
        advance(&right, time);
        struct fl_curve_point point = joined(join, &left.now, &right.now);
        point.time = time;
        time = fl_min(next_change(&left), next_change(&right));
        point.until = left.within || right.within ? time : point.time;
        fl_curve_add(curve, point);
    }
}
