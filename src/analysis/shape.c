#include "analysis/shape.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/order.h"

/* No real series comes near this, and sums of such values stay in range. */
#define MOST (INT64_C(1) << 48)

/* -8 log2(left), rounded down: the exponent of its eighth power. With eight to each halving of the
 * time left, closing cells lead from a week to 40 ms. */
static int closing_cell(double left)
{
    for (int i = 0; i < 3; i++)
        left *= left;
    int64_t bits;
    memcpy(&bits, &left, sizeof bits);
    return (int)fl_min(DBL_MAX_EXP - 2 - ((bits - 1) >> (DBL_MANT_DIG - 1)), FL_CLOSING_CELLS);
}

static int cell_of(const struct fl_shape *shape, int64_t time)
{
    if (time >= shape->end)
        return FL_MAX_POINTS - 1;
    /* Subtracted first: months into a run, a double does not tell nanoseconds apart. */
    uint64_t end = (uint64_t)shape->end;
    double left = (double)(end - (uint64_t)time) / (double)(end - (uint64_t)shape->begin);
    return (int)(FL_EVEN_CELLS * (1 - left)) + closing_cell(left);
}

bool fl_shape_add(struct fl_shape *shape, int64_t time, int64_t value)
{
    if (value < 0 || (shape->count && value == shape->points[shape->count - 1].value))
        return true;
    value = fl_min(value, MOST);
    time = fl_min(fl_max(time, shape->count ? shape->points[shape->count - 1].time : shape->begin),
                  shape->end);
    int cell = cell_of(shape, time);
    if (shape->count && cell <= shape->cell) {
        struct fl_point *last = &shape->points[shape->count - 1];
        *last =
            (struct fl_point){ time, value, fl_min(last->low, value), fl_max(last->high, value) };
        return true;
    }
    if (!FL_RESERVE(shape->points, shape->capacity, shape->count + 1))
        return false;
    shape->points[shape->count++] = (struct fl_point){ time, value, value, value };
    shape->cell = cell;
    return true;
}

/* The last of these rows that is in the cell of the first, which has been added. */
static size_t last_in_cell(const struct fl_shape *shape, const int64_t *times, size_t first,
                           size_t count)
{
    size_t last = count - 1;
    if (cell_of(shape, times[last]) <= shape->cell)
        return last;
    while (last - first > 1) {
        size_t middle = (first + last) / 2;
        *(cell_of(shape, times[middle]) <= shape->cell ? &first : &last) = middle;
    }
    return first;
}

bool fl_shape_add_all(struct fl_shape *shape, const int64_t *times, const int64_t *values,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] < 0 || (shape->count && values[i] == shape->points[shape->count - 1].value))
            continue;
        if (!fl_shape_add(shape, times[i], values[i]))
            return false;
        struct fl_point point = shape->points[shape->count - 1];
        if (times[i] < point.time)
            continue;
        for (size_t last = last_in_cell(shape, times, i, count); i < last;) {
            int64_t value = fl_min(values[++i], MOST);
            if (value >= 0 && value != point.value)
                point = (struct fl_point){ times[i], value, fl_min(point.low, value),
                                           fl_max(point.high, value) };
        }
        point.time = fl_min(point.time, shape->end);
        shape->points[shape->count - 1] = point;
    }
    return true;
}

void fl_shape_free(struct fl_shape *shape)
{
    free(shape->points);
}

/* The index of the first point after `time`. */
static size_t first_after(const struct fl_shape *shape, int64_t time)
{
    return FL_COUNT_UP_TO(shape->points, shape->count, time, time);
}

int64_t fl_shape_at(const struct fl_shape *shape, int64_t time)
{
    size_t after = first_after(shape, time);
    return after ? shape->points[after - 1].value : 0;
}

int64_t fl_shape_low(const struct fl_shape *shape, int64_t from, int64_t to)
{
    int64_t low = fl_shape_at(shape, from);
    for (size_t i = first_after(shape, from); i < shape->count && shape->points[i].time <= to; i++)
        low = fl_min(low, shape->points[i].low);
    return low;
}

int64_t fl_shape_high(const struct fl_shape *shape, int64_t from, int64_t to)
{
    int64_t high = fl_shape_at(shape, from);
    for (size_t i = first_after(shape, from); i < shape->count && shape->points[i].time <= to; i++)
        high = fl_max(high, shape->points[i].high);
    return high;
}

struct stay {
    int64_t value, duration;
};

static int lowest_first(const void *a, const void *b)
{
    const struct stay *first = a, *second = b;
    return (first->value > second->value) - (first->value < second->value);
}

int64_t fl_shape_quantile(const struct fl_shape *shape, int64_t from, int64_t to, double share)
{
    struct stay stays[FL_MAX_POINTS + 1] = { { fl_shape_at(shape, from), 0 } };
    size_t count = 1;
    int64_t since = from;
    for (size_t i = first_after(shape, from); i < shape->count && shape->points[i].time < to; i++) {
        stays[count - 1].duration = shape->points[i].time - since;
        since = shape->points[i].time;
        stays[count++].value = shape->points[i].value;
    }
    stays[count - 1].duration = to - since;
    qsort(stays, count, sizeof stays[0], lowest_first);
    size_t at = 0;
    for (double left = share * (double)(to - from); at + 1 < count; at++) {
        left -= (double)stays[at].duration;
        if (left < 0)
            break;
    }
    return stays[at].value;
}
