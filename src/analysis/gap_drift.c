/* A drift keeps rising to the end. A warm-up stops, a workspace is one step, and a cycle has been
 * that high before. */
#include <math.h>

#include "analysis/gaps.h"
#include "base/clock.h"
#include "base/whole.h"

#define LEAST_GAIN (64 * FL_MIB)
#define GOOD_FIT 0.6
#define SHORTEST_APART (2 * FL_SECOND) /* so long may a program take to load its libraries */
enum {
    BLOCKS = 60,
    PARTS = 5,
    PEAK_PARTS = 200, /* a drift is at least one part in so many of the process's peak */
    FEWEST_FOR_FIT = 10,
};

struct line {
    double slope, fit;        /* in bytes a second; and R squared */
    double squares, residual; /* about the mean, and about the line */
    double mean, mean_time;
};

static double seconds_of(const struct fl_gap_point *points, size_t i)
{
    return fl_seconds(points[i].time - points[0].time);
}

static struct line fit_line(const struct fl_gap_point *points, size_t count)
{
    struct line line = { 0 };
    double time_squares = 0, products = 0;
    for (size_t i = 0; i < count; i++) {
        line.mean += (double)points[i].value;
        line.mean_time += seconds_of(points, i);
    }
    line.mean /= (double)count;
    line.mean_time /= (double)count;
    for (size_t i = 0; i < count; i++) {
        double x = seconds_of(points, i) - line.mean_time, y = (double)points[i].value - line.mean;
        time_squares += x * x;
        products += x * y;
        line.squares += y * y;
    }
    if (time_squares > 0 && line.squares > 0) {
        line.slope = products / time_squares;
        line.fit = fmin(line.slope * products / line.squares, 1);
    }
    line.residual = line.squares * (1 - line.fit);
    return line;
}

/* Student's t, two-sided: the finite series for whole degrees of freedom. */
static double p_value(double fit, size_t count)
{
    size_t degrees = count - 2;
    double sine = sqrt(fit), term = degrees % 2 ? sqrt(1 - fit) : 1, sum = 0;
    for (size_t k = degrees % 2; k + 2 <= degrees && term > 1e-18; k += 2) {
        sum += term;
        term *= (1 - fit) * (double)(k + 1) / (double)(k + 2);
    }
    return fmax(1 - (degrees % 2 ? (asin(sine) + sine * sum) / M_PI_2 : sine * sum), 0);
}

/* Never between two values, so that a step lifts only one part above its neighbour. */
static double level_of(const struct fl_gap_point *blocks, size_t count)
{
    double values[BLOCKS + 1] = { 0 };
    for (size_t i = 0; i < count; i++)
        values[i] = (double)blocks[i].value;
    values[count] = values[count - 1];
    return fl_median(values, count | 1);
}

/* From the differences of neighbours, which steps and slopes hardly touch. */
static double noise_of(const struct fl_gap_point *blocks, size_t count)
{
    double rises[BLOCKS] = { 0 }, falls = 0;
    for (size_t i = 1; i < count; i++) {
        rises[i - 1] = (double)(blocks[i].value - blocks[i - 1].value);
        falls += fmax(-rises[i - 1], 0);
    }
    double deviation = fl_median_deviation(rises, count - 1, fl_median(rises, count - 1));
    /* Uneven stairs that never go down are no noise. */
    return fmin(FL_DEVIATION_TO_SD * deviation / M_SQRT2, 4 * falls / (double)(count - 1));
}

/* How often it falls by so much, having risen by as much since the last time. */
static size_t count_falls(const struct fl_gap_point *blocks, size_t count, double depth)
{
    size_t falls = 0;
    double direction = 1, extreme = (double)blocks->value;
    for (size_t i = 1; i < count; i++) {
        double onward = direction * ((double)blocks[i].value - extreme);
        if (onward > 0 || onward <= -depth)
            extreme = (double)blocks[i].value;
        if (onward <= -depth) {
            falls += direction > 0;
            direction = -direction;
        }
    }
    return falls;
}

/* What the level gained from block `first` on, if each fifth of that is above the one before. */
static double steady_gain(const struct fl_gap_point *blocks, size_t count, size_t first,
                          double noise)
{
    size_t length = count - first, part = length / PARTS;
    double levels[PARTS], rises[PARTS - 1], least = INFINITY;
    for (size_t i = 0; i < PARTS; i++) {
        size_t from = length * i / PARTS;
        levels[i] = level_of(blocks + first + from, length * (i + 1) / PARTS - from);
        if (i)
            least = fmin(least, rises[i - 1] = levels[i] - levels[i - 1]);
    }
    double usual = fl_median(rises, PARTS - 1), error = 1.25 * noise * sqrt(2.0 / (double)part);
    if (least <= 0 || least < usual / 5 || usual < 2.5 * error)
        return 0;
    /* The teeth of a saw may beat against the fifths. */
    if (count_falls(blocks + first, length, usual * PARTS) > 1)
        return 0;
    for (size_t i = count / 10; i + part <= first; i++)
        if (level_of(blocks + i, part) > levels[PARTS / 2])
            return 0;
    return usual * PARTS;
}

/* A short and noisy series has too little in each fifth. It drifts if a line leaves only noise,
 * and fits better than any step. */
static bool is_one_line(const struct fl_gap_point *blocks, size_t count, double noise)
{
    struct line line = fit_line(blocks, count);
    if (count < FEWEST_FOR_FIT || line.slope <= 0 || line.fit < GOOD_FIT ||
        p_value(line.fit, count) > 1e-4 || sqrt(line.residual / (double)(count - 2)) > 1.6 * noise)
        return false;
    double before = 0;
    for (size_t i = 1; i < count; i++) {
        before += (double)blocks[i - 1].value - line.mean;
        if (line.squares - before * before * (double)count / (double)(i * (count - i)) <
            line.residual)
            return false;
    }
    return fit_line(blocks + count / 2, count - count / 2).slope >= line.slope / 3;
}

/* The block from which it drifts, or `count` if it does not. */
static size_t find_onset(const struct fl_gap_point *blocks, size_t count, double least,
                         double *gain)
{
    static const size_t twelfths[] = { 0, 2, 4, 6, 8, 9 };
    double noise = noise_of(blocks, count);
    for (size_t i = 0; i < FL_COUNT(twelfths); i++) {
        size_t first = count * twelfths[i] / 12;
        if (count - first < (i ? 2 * PARTS : PARTS))
            break;
        *gain = steady_gain(blocks, count, first, noise);
        if (!i && *gain < least && is_one_line(blocks, count, noise))
            *gain = fit_line(blocks, count).slope * seconds_of(blocks, count - 1);
        if (*gain >= least)
            return first;
    }
    return count;
}

static void add_drift(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                      const struct fl_gap_point *points, size_t count, double fit_of_blocks,
                      double gain)
{
    struct line line = fit_line(points, count);
    const struct fl_gap_point *last = &points[count - 1];
    int64_t duration = last->time - points->time;
    if (line.slope <= 0 || duration < (subject->tracker ? 1 : SHORTEST_APART))
        return;
    struct fl_gap *gap = fl_add_gap(
        gaps, subject, FL_GAP_DRIFT, last->time,
        FL_ATTRS(FL_REAL("slope_bytes_per_sec", fl_rounded(line.slope, 1)),
                 FL_REAL("r_squared", fl_rounded(line.fit, 4)),
                 FL_REAL("p_value", fl_rounded(p_value(line.fit, count), 6)),
                 FL_REAL("gap_start_bytes", (double)points->value),
                 FL_REAL("gap_end_bytes", (double)last->value), FL_TIME("since_s", points->time)));
    gap->critical = line.fit > 0.85;
    gap->confidence = line.fit >= GOOD_FIT ? line.fit : fmax(line.fit, fmin(fit_of_blocks, 0.85));
    /* A step on the way tilts the line, but is not part of the drift. */
    gap->bytes = fl_whole(fmin(line.slope * fl_seconds(duration), 1.5 * gain));
    gap->bytes_per_s = fl_whole((double)gap->bytes / fl_seconds(duration));
    gap->duration = duration;
}

void fl_seek_gap_drift(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                       const struct fl_gap_series *series)
{
    size_t count = series->count < BLOCKS ? series->count : BLOCKS;
    if (count < PARTS)
        return;
    /* Means see through noise, and floors through cycles. */
    struct fl_gap_point blocks[2][BLOCKS];
    for (size_t block = 0; block < count; block++) {
        size_t from = series->count * block / count, to = series->count * (block + 1) / count;
        int64_t floor = INT64_MAX, time = series->points[(from + to) / 2].time;
        double sum = 0;
        for (size_t i = from; i < to; i++) {
            sum += (double)series->points[i].value;
            floor = fl_min(floor, series->points[i].value);
        }
        blocks[0][block] = (struct fl_gap_point){ time, fl_whole(sum / (double)(to - from)) };
        blocks[1][block] = (struct fl_gap_point){ time, floor };
    }
    double least = (double)fl_max(LEAST_GAIN, subject->holder->peak_used / PEAK_PARTS);
    size_t onset = count;
    double gain = 0, fit = 0;
    for (size_t i = 0; i < FL_COUNT(blocks); i++) {
        double own_gain = 0;
        size_t own = find_onset(blocks[i], count, least, &own_gain);
        if (own >= onset)
            continue;
        onset = own;
        gain = own_gain;
        fit = fit_line(blocks[i] + onset, count - onset).fit;
    }
    size_t first = series->count * onset / count;
    if (onset < count)
        add_drift(gaps, subject, series->points + first, series->count - first, fit, gain);
}
