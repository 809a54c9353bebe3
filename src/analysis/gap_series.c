#include "analysis/gap_series.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

/* The allocator is read ten times a second, so it may hold something for this long unseen. */
#define UNSEEN (250 * FL_MILLISECOND)
#define SMALL_MOVE (48 * FL_MIB)

static void take_extremes(struct fl_gap_point *low, struct fl_gap_point *high,
                          struct fl_gap_point point)
{
    if (point.value < low->value)
        *low = point;
    if (point.value > high->value)
        *high = point;
}

static void put_in_order(struct fl_gap_point *out, struct fl_gap_point a, struct fl_gap_point b)
{
    out[0] = a.time <= b.time ? a : b;
    out[1] = a.time <= b.time ? b : a;
}

static void halve(struct fl_gap_series *series)
{
    for (size_t i = 0; i < series->count; i += 4) {
        struct fl_gap_point low = series->points[i], high = low;
        for (size_t next = 1; next < 4; next++)
            take_extremes(&low, &high, series->points[i + next]);
        put_in_order(series->points + i / 2, low, high);
    }
    series->count /= 2;
    series->stride = series->stride ? 2 * series->stride : 4;
}

void fl_gap_series_add(struct fl_gap_series *series, int64_t time, int64_t value)
{
    struct fl_gap_point point = { time, value };
    if (series->pending) {
        take_extremes(&series->low, &series->high, point);
        if (++series->pending == series->stride)
            fl_gap_series_finish(series);
        return;
    }
    if (series->count == series->most)
        halve(series);
    if (series->stride) {
        series->low = series->high = point;
        series->pending = 1;
    } else if (series->count < series->capacity ||
               FL_RESERVE(series->points, series->capacity, series->count + 1)) {
        series->points[series->count++] = point;
    } else {
        series->failed = true;
    }
}

void fl_gap_series_finish(struct fl_gap_series *series)
{
    if (!series->pending)
        return;
    put_in_order(series->points + series->count, series->low, series->high);
    series->count += 2;
    series->pending = 0;
}

void fl_gap_series_free(struct fl_gap_series *series)
{
    free(series->points);
    *series = (struct fl_gap_series){ .most = series->most };
}

enum {
    MOST_REPEATS = 1024, /* samples that only repeat the one before */
    MOST_IN_DOUBT = 256, /* changes of the allocator around one reading */
};

/* Points of the allocator's that may have held at one reading of the driver's. */
struct doubt {
    const struct fl_gap_point *first, *last;
};

/* `*at` follows `from`. */
static struct doubt doubt_between(const struct fl_gap_series *reserved, size_t *at, int64_t from,
                                  int64_t to)
{
    while (*at + 1 < reserved->count && reserved->points[*at + 1].time <= from)
        ++*at;
    size_t first = *at, last = first;
    while (last + 1 < reserved->count && last - first < MOST_IN_DOUBT &&
           reserved->points[last + 1].time <= to)
        last++;
    if (reserved->stride) {
        first -= first > 2 ? 2 : first;
        last = last + 2 < reserved->count ? last + 2 : reserved->count - 1;
    }
    return (struct doubt){ reserved->points + first, reserved->points + last };
}

/* That which moves the gap least. If none is near, it was caught between two of them. */
static int64_t next_gap(int64_t gap, int64_t used, struct doubt doubt, bool may_rise)
{
    int64_t least = INT64_MAX, most = 0, nearest = INT64_MAX / 2;
    for (const struct fl_gap_point *at = doubt.first; at <= doubt.last; at++) {
        int64_t possible = fl_max(used - at->value, 0);
        least = fl_min(least, possible);
        most = fl_max(most, possible);
        nearest = llabs(possible - gap) < llabs(nearest - gap) ? possible : nearest;
    }
    if (llabs(nearest - gap) < SMALL_MOVE)
        return nearest;
    return fl_max(fl_min(gap, most), may_rise ? least : 0);
}

static bool ever_falls(const struct fl_gap_series *series)
{
    for (size_t i = 1; i < series->count; i++)
        if (series->points[i].value < series->points[i - 1].value)
            return true;
    return false;
}

void fl_pair_gap_series(struct fl_gap_series *gaps, const struct fl_gap_pairing *pairing)
{
    const struct fl_gap_series *used = pairing->used, *reserved = pairing->reserved;
    if (!used->count || !reserved->count)
        return;
    int64_t begin = fl_max(used->points[0].time, reserved->points[0].time), gap = 0;
    int64_t step = fl_max(pairing->interval, (pairing->end - begin) / MOST_REPEATS);
    bool gives_back = ever_falls(reserved);
    for (size_t i = 0, at = 0; i < used->count; i++) {
        int64_t time = fl_max(used->points[i].time, begin), bytes = used->points[i].value;
        int64_t next = fl_min(i + 1 < used->count ? used->points[i + 1].time : INT64_MAX,
                              fl_max(pairing->end, time + 1));
        if ((i + 1 < used->count && used->points[i + 1].time <= begin) || bytes <= 0)
            continue;
        int64_t blur = time < pairing->thinned_until ? pairing->thinned_resolution : 0;
        int64_t slack = pairing->slack + blur;
        /* What the allocator tells while the driver's figure stands was in this reading. */
        struct doubt doubt =
            doubt_between(reserved, &at, fl_max(time - pairing->interval - blur, next - 2 * slack),
                          fl_max(time + slack, next - slack));
        bool brief = i + 1 < used->count && used->points[i + 1].value < bytes &&
                     used->points[i + 1].time - time < fl_max(UNSEEN, pairing->interval * 3 / 2);
        gap = next_gap(gap, bytes, doubt, !brief || !gives_back || !gaps->count);
        do {
            fl_gap_series_add(gaps, time, gap);
            time += step;
        } while (time + step / 2 < next);
    }
    fl_gap_series_finish(gaps);
}

/* Puts the value of that place there, with none higher before it. */
static void select_place(double *values, ptrdiff_t count, ptrdiff_t place)
{
    for (ptrdiff_t low = 0, high = count - 1; low < high;) {
        double a = values[low], b = values[place], c = values[high];
        double pivot = a < b ? (b < c ? b : a < c ? c : a) : (a < c ? a : b < c ? c : b);
        ptrdiff_t i = low, j = high;
        while (i <= j) {
            while (values[i] < pivot)
                i++;
            while (values[j] > pivot)
                j--;
            if (i > j)
                break;
            double swapped = values[i];
            values[i++] = values[j];
            values[j--] = swapped;
        }
        low = j < place ? i : low;
        high = place < i ? j : high;
    }
}

double fl_median(double *values, size_t count)
{
    select_place(values, (ptrdiff_t)count, (ptrdiff_t)count / 2);
    double upper = values[count / 2], lower = count % 2 ? upper : values[0];
    for (size_t i = 0; i < count / 2; i++)
        lower = values[i] > lower ? values[i] : lower;
    return (lower + upper) / 2;
}

double fl_median_deviation(double *values, size_t count, double middle)
{
    for (size_t i = 0; i < count; i++)
        values[i] = fabs(values[i] - middle);
    return fl_median(values, count);
}

double fl_rounded(double value, int places)
{
    double scale = pow(10, places);
    return nearbyint(value * scale) / scale;
}
