/* A spike rises from the level around it and comes back. A step or a ramp is part of that level. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "analysis/gaps.h"

#define LOWEST_PEAK (64 * FL_MIB)
#define LOWEST_SPIKE (128 * FL_MIB)
#define SPIKE_ON_ANY_GPU FL_GIB
#define NOISE_FACTOR 6
enum {
    FEWEST_SAMPLES = 6,
    DEVICE_PARTS = 20,  /* a gap counts from one part in so many of the GPU */
    WIDEST_PARTS = 5,   /* spikes take no more of the samples than one in so many, */
    ROUTINE_PARTS = 20, /* or in so many if they keep coming */
    WARM_UP_PARTS = 10,
    FEWEST_REGULAR = 6,
    FEWEST_IRREGULAR = 12,
};

struct terrain {
    struct fl_gap_point *points;
    size_t count;
    double *heights; /* above the level; 0 where that is only noise */
    double *scratch;
    double noise; /* the highest that is */
    size_t top;
};

/* out[i] becomes the least of `width` values from in[i] on, each times `sign`. */
static void slide_least(const double *in, size_t count, size_t width, double sign, double *out,
                        size_t *queue)
{
    for (size_t i = 0, head = 0, tail = 0; i < count; i++) {
        while (tail > head && sign * in[queue[tail - 1]] >= sign * in[i])
            tail--;
        queue[tail++] = i;
        head += queue[head] + width <= i;
        if (i + 1 >= width)
            out[i + 1 - width] = in[queue[head]];
    }
}

/* On a slope the level follows most of the noise, so the heights understate it. */
static double deviation_of_rises(const struct terrain *terrain)
{
    size_t count = terrain->count - 1;
    for (size_t i = 0; i < count; i++)
        terrain->scratch[i] = (double)(terrain->points[i + 1].value - terrain->points[i].value);
    return fl_median_deviation(terrain->scratch, count, fl_median(terrain->scratch, count));
}

/* The level is the series with every hill cut off that is narrower than a third of it. */
static bool measure_heights(struct terrain *terrain)
{
    size_t count = terrain->count, width = count / 3 + 1, padded = count + 2 * (width - 1);
    terrain->scratch = calloc(padded, sizeof(double));
    terrain->heights = calloc(padded, sizeof(double));
    size_t *queue = calloc(padded, sizeof *queue);
    double *heights = terrain->heights, *scratch = terrain->scratch;
    if (!scratch || !heights || !queue) {
        free(queue);
        return false;
    }
    for (size_t i = 0; i < padded; i++) {
        size_t at = i < width ? 0 : i - (width - 1);
        heights[i] = (double)terrain->points[at < count ? at : count - 1].value;
    }
    slide_least(heights, padded, width, 1, scratch, queue);
    slide_least(scratch, count + width - 1, width, -1, heights, queue);
    free(queue);
    for (size_t i = 0; i < count; i++)
        scratch[i] = heights[i] = (double)terrain->points[i].value - heights[i];
    double usual = fl_median(scratch, count);
    double deviation = fl_median_deviation(scratch, count, usual);
    double sd = FL_DEVIATION_TO_SD * fmax(deviation, deviation_of_rises(terrain) / 2);
    double least = fmax(LOWEST_PEAK, NOISE_FACTOR * sd);
    for (size_t i = 0; i < count; i++) {
        heights[i] -= usual;
        if (heights[i] < least) {
            terrain->noise = heights[i] > terrain->noise ? heights[i] : terrain->noise;
            heights[i] = 0;
        }
    }
    return true;
}

/* Early on, what leaves the level higher than it was is a library that is setting itself up. */
static void forgive_warm_up(struct terrain *terrain)
{
    for (size_t first = 1; first <= terrain->count / WARM_UP_PARTS; first++) {
        size_t end = first;
        while (end + 1 < terrain->count && terrain->heights[end] > 0)
            end++;
        int64_t left = terrain->points[end].value - terrain->points[first - 1].value;
        for (; first < end; first++) {
            if ((double)left < fmax(LOWEST_SPIKE, 2 * terrain->noise))
                continue;
            terrain->points[first].value -= (int64_t)terrain->heights[first];
            terrain->heights[first] = 0;
        }
    }
}

/* Those at least half as high as the highest. */
struct likes {
    size_t samples, episodes, first, last;
    size_t latest_start, shortest_period, longest_period;
    double height;
};

static void begin_episode(struct likes *likes, size_t start)
{
    size_t period = start - likes->latest_start;
    likes->latest_start = start;
    if (!likes->episodes++)
        return;
    if (!likes->shortest_period || period < likes->shortest_period)
        likes->shortest_period = period;
    if (period > likes->longest_period)
        likes->longest_period = period;
}

/* Samples catch a brief cycle only now and then, so many need not be regular. */
static bool is_routine(struct likes likes, size_t count)
{
    bool regular = likes.longest_period <= 2 * likes.shortest_period + 1;
    return likes.episodes >= (regular ? FEWEST_REGULAR : FEWEST_IRREGULAR) &&
           likes.last - likes.first >= count / 2;
}

static struct likes count_likes(struct terrain *terrain)
{
    struct likes likes = { 0 };
    for (size_t i = 0; i < terrain->count; i++)
        likes.height = terrain->heights[i] > likes.height ? terrain->heights[i] : likes.height;
    for (size_t i = 0; likes.height > 0 && i < terrain->count; i++) {
        if (terrain->heights[i] < likes.height / 2)
            continue;
        if (!likes.samples || terrain->points[i].value > terrain->points[terrain->top].value)
            terrain->top = i;
        if (!likes.samples++)
            likes.first = i;
        if (i == likes.first || i > likes.last + 1)
            begin_episode(&likes, i);
        likes.last = i;
    }
    return likes;
}

struct spread {
    double mean, sd;
};

static struct spread spread_of(const struct terrain *terrain, int64_t least)
{
    double sum = 0, squares = 0, count = (double)terrain->count;
    for (size_t i = 0; i < terrain->count; i++)
        sum += (double)fl_max(terrain->points[i].value, least);
    for (size_t i = 0; i < terrain->count; i++) {
        double away = (double)fl_max(terrain->points[i].value, least) - sum / count;
        squares += away * away;
    }
    return (struct spread){ sum / count, sqrt(squares / (count - 1)) };
}

/* The earliest, so that ranks keep the same ones; and the highest. */
static bool keep_peaks(struct fl_analysis *analysis, struct fl_gap_subject *subject,
                       const struct terrain *terrain, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < terrain->count; i++) {
        terrain->scratch[i] = (double)fl_max(terrain->points[i].value, 0);
        count += terrain->heights[i] > 0 && count <= most;
    }
    double median = fl_median(terrain->scratch, terrain->count);
    double deviation = fl_median_deviation(terrain->scratch, terrain->count, median);
    struct spread spread =
        deviation > 0 ? (struct spread){ median, deviation / 0.6745 } : spread_of(terrain, 0);
    subject->peaks = fl_analysis_allocate(analysis, count * sizeof *subject->peaks);
    for (size_t i = 0; subject->peaks && i < terrain->count; i++) {
        const struct fl_gap_point *point = &terrain->points[i];
        if (terrain->heights[i] <= 0 || point->value < LOWEST_PEAK ||
            (subject->peak_count >= most && i != terrain->top))
            continue;
        subject->peaks[subject->peak_count++] = (struct fl_gap_peak){
            .subject = subject,
            .time = point->time,
            .gap = point->value,
            .robust_z = fmax(((double)point->value - spread.mean) / spread.sd, 0),
            .first_marker = point->time,
            .last_marker = point->time,
        };
    }
    return subject->peaks;
}

static void add_spike(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                      const struct terrain *terrain, struct likes likes, bool routine)
{
    struct spread spread = spread_of(terrain, INT64_MIN);
    const struct fl_gap_point *top = &terrain->points[terrain->top];
    double z = ((double)top->value - spread.mean) / spread.sd;
    int64_t outliers = 0;
    for (size_t i = 0; i < terrain->count; i++)
        outliers += terrain->heights[i] > 0 &&
                    (double)terrain->points[i].value > spread.mean + 2 * spread.sd;
    struct fl_gap *gap =
        fl_add_gap(gaps, subject, FL_GAP_SPIKE, top->time,
                   FL_ATTRS(FL_NUMBER("spike_count", outliers ? outliers : (int64_t)likes.samples),
                            FL_REAL("max_gap_bytes", (double)top->value),
                            FL_REAL("max_zscore", fl_rounded(z, 3)),
                            FL_REAL("mean_gap_bytes", fl_rounded(spread.mean, 1)),
                            FL_REAL("std_gap_bytes", fl_rounded(spread.sd, 1))));
    gap->critical = z > 4;
    /* On top of a step or a drift, a spike that is sure has a low z. */
    gap->confidence = fmin(fmax(z, 2) / 6, 1);
    gap->bytes = (int64_t)terrain->heights[terrain->top];
    gap->episodes = (int64_t)likes.episodes;
    gap->routine = routine;
}

static bool judge(struct fl_analysis *analysis, struct fl_gaps *gaps,
                  struct fl_gap_subject *subject, struct terrain *terrain)
{
    forgive_warm_up(terrain);
    struct likes likes = count_likes(terrain);
    if (!likes.samples)
        return true;
    bool routine = is_routine(likes, terrain->count);
    subject->outstanding =
        likes.height >= fmax(LOWEST_SPIKE, 2 * terrain->noise) &&
        likes.samples * (routine ? ROUTINE_PARTS : WIDEST_PARTS) <= terrain->count;
    bool large = likes.height >= SPIKE_ON_ANY_GPU ||
                 (subject->total > 0 &&
                  terrain->points[terrain->top].value >= subject->total / DEVICE_PARTS);
    if (subject->outstanding && large)
        add_spike(gaps, subject, terrain, likes, routine);
    if (!keep_peaks(analysis, subject, terrain, gaps->most_peaks))
        return false;
    for (size_t i = 0; i < terrain->count; i++)
        terrain->points[i].value -= (int64_t)terrain->heights[i];
    return true;
}

/* Most series have no hill at all, which is quick to see. */
static bool has_hill(const struct fl_gap_series *series)
{
    int64_t lowest = INT64_MAX / 2, summit = INT64_MIN / 2;
    for (const struct fl_gap_point *at = series->points; at < series->points + series->count;
         at++) {
        if (at->value + LOWEST_PEAK <= summit)
            return true;
        lowest = fl_min(lowest, at->value);
        summit = at->value >= lowest + LOWEST_PEAK ? fl_max(summit, at->value) : summit;
    }
    return false;
}

int fl_seek_gap_spikes(struct fl_analysis *analysis, struct fl_gaps *gaps,
                       struct fl_gap_subject *subject, struct fl_gap_series *series)
{
    if (series->count < FEWEST_SAMPLES || !has_hill(series))
        return 0;
    struct terrain terrain = { .points = series->points, .count = series->count };
    bool fits = measure_heights(&terrain) && judge(analysis, gaps, subject, &terrain);
    free(terrain.heights);
    free(terrain.scratch);
    return fits ? 0 : -ENOMEM;
}
