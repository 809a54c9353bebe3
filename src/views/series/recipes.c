#include "views/series/recipes.h"

#include "base/array.h"
#include "base/clock.h"
#include "recording/wire.h"

#define LONGEST_INTERVAL (86400 * FL_SECOND)
#define LATE_TICK (200 * FL_MILLISECOND)
#define SLOWEST_COUNTERS (6 * FL_SECOND) /* a quiet host is read every five */

enum {
    BUCKET_ROWS = 3
};

static int64_t interval_of(const struct fl_reading *reading)
{
    return fl_min(fl_max(reading->node->interval, FL_MILLISECOND), LONGEST_INTERVAL);
}

/* The time that one row may stand for, beyond the interval. */
static int64_t blur_at(const struct fl_reading *reading, int64_t time)
{
    const struct fl_stream_info *stream = reading->node->stream;
    int64_t thinned = time <= stream->thinned_until ? stream->thinned_resolution : 0;
    return fl_max(fl_min(thinned, LONGEST_INTERVAL), reading->resolution);
}

/* The longest pause after a row at `time` that is no gap, or 0 if none is one. The recorder's own
 * ticks tell of its gaps; another tool's readings are all that tell of that tool's. */
static int64_t patience_at(const struct fl_reading *reading, int64_t time)
{
    if (reading->recipe->form == FL_WATCHED)
        return 3 * interval_of(reading) + LATE_TICK + blur_at(reading, time);
    if (!reading->node->imported_from || reading->recipe->on_change)
        return 0;
    return fl_max(20 * interval_of(reading), 5 * FL_SECOND) + blur_at(reading, time);
}

int64_t fl_reading_reach(const struct fl_reading *reading, int64_t time)
{
    bool counts = reading->recipe->form == FL_RATE || reading->recipe->form == FL_SHARE;
    return patience_at(reading, time) + 2 * interval_of(reading) + blur_at(reading, time) +
           (counts ? SLOWEST_COUNTERS : 0);
}

static inline void put(struct fl_reading *reading, int64_t time, double value)
{
    if (isfinite(value))
        fl_curve_sample(reading->curve, time, value);
    else
        fl_curve_add(reading->curve, fl_gap_at(time));
}

static void notice_pause(struct fl_reading *reading, int64_t until)
{
    int64_t last = reading->time, patience = patience_at(reading, last);
    if (last != FL_UNKNOWN && patience && until - last > patience)
        put(reading, last + interval_of(reading), NAN);
}

/* Its time is known only to be between two rows, and is shown as just before the second. */
static void put_spike(struct fl_reading *reading, int64_t time, int64_t value)
{
    int64_t before = fl_or(reading->time, fl_max(time - interval_of(reading), 0));
    put(reading, time - fl_min(time - before, interval_of(reading)) / 2, (double)value);
}

static const int64_t *column_of(const struct fl_reading *reading, const struct fl_rows *rows,
                                size_t which)
{
    const char *name = reading->recipe->columns[which];
    return name ? fl_rows_column(rows, name) : NULL;
}

static bool is_real(const struct fl_rows *rows, const char *name)
{
    for (size_t i = 0; i < rows->layout->column_count; i++)
        if (rows->layout->columns[i].real && strcmp(rows->layout->columns[i].name, name) == 0)
            return true;
    return false;
}

/* A summary gives a bucket's extremes in the two rows before its last, though they may have come at
 * any time since the row before those. Otherwise one value would seem to hold all through it. */
static void put_bucket(struct fl_reading *reading, const int64_t times[static BUCKET_ROWS],
                       double one, double other)
{
    int64_t pause = reading->time == FL_UNKNOWN ? 0 : times[0] - reading->time;
    if (pause <= 0 || pause > reading->resolution ||
        times[BUCKET_ROWS - 1] - times[0] > pause / 2 || !isfinite(one) || !isfinite(other))
        return;
    fl_curve_add(reading->curve,
                 (struct fl_curve_point){ reading->time + 1, times[0], fmin(one, other),
                                          fmax(one, other), one, one });
}

static inline double level_of(int64_t value, bool real)
{
    return real ? fl_number_to_real(value) : value >= 0 ? (double)value : NAN;
}

static void take_levels(struct fl_reading *reading, const struct fl_rows *rows)
{
    const struct fl_recipe *recipe = reading->recipe;
    const int64_t *values = column_of(reading, rows, 0), *second = column_of(reading, rows, 1);
    bool real = is_real(rows, recipe->columns[0]), pauses = patience_at(reading, 0);
    double scale = recipe->scale ? recipe->scale : 1;
    for (size_t i = 0; values && i < rows->count; i++) {
        int64_t time = rows->times[i], value = values[i];
        double level = level_of(value, real);
        if (pauses)
            notice_pause(reading, time);
        else if (reading->resolution && recipe->form == FL_LEVEL && i + BUCKET_ROWS <= rows->count)
            put_bucket(reading, &rows->times[i], level * scale,
                       level_of(values[i + 1], real) * scale);
        if (recipe->form == FL_DIFFERENCE)
            level -= second && second[i] >= 0 ? (double)second[i] : NAN;
        else if (second && second[i] > fl_max(fl_max(value, reading->counts[0]), 0))
            put_spike(reading, time, second[i]);
        put(reading, time, level * scale);
        reading->time = time;
        reading->counts[0] = value;
    }
}

/* A high-water mark dates a spike only when it rises. What it is above the highest sample nearby
 * is added to that sample. Thinning may have put that into a later row. */
static void take_own_memory(struct fl_reading *reading, const struct fl_rows *rows)
{
    const int64_t *own = fl_rows_column(rows, "own"), *marks = fl_rows_column(rows, "hwm");
    const int64_t *rss = reading->node->imported_from ? fl_rows_column(rows, "rss") : NULL;
    for (size_t i = 0; own && i < rows->count; i++) {
        int64_t time = rows->times[i], mark = marks ? marks[i] : FL_UNKNOWN;
        if (rss)
            notice_pause(reading, time);
        if (reading->counts[0] >= 0 && mark > reading->counts[0]) {
            const int64_t *resident = fl_rows_column(rows, "rss");
            size_t top = i ? i - 1 : 0, end = blur_at(reading, time) ? i + 3 : i + 1;
            for (size_t k = top; resident && k < end && k < rows->count; k++)
                top = resident[k] > resident[top] ? k : top;
            if (resident && own[top] >= 0 && resident[top] >= own[top] &&
                mark - resident[top] > mark / 100)
                put_spike(reading, time, mark - resident[top] + own[top]);
        }
        int64_t value = fl_or(own[i], rss ? rss[i] : FL_UNKNOWN);
        put(reading, time, value >= 0 ? (double)value : NAN);
        reading->time = time;
        reading->counts[0] = fl_max(mark, reading->counts[0]);
    }
}

/* A rate is shown from the first of the two rows that give it. */
static void take_counts(struct fl_reading *reading, const struct fl_rows *rows)
{
    const int64_t *parts = column_of(reading, rows, 0);
    const int64_t *others[] = { column_of(reading, rows, 1), column_of(reading, rows, 2) };
    /* The kernel counts in ticks, which a shorter time would make seem like bursts. */
    int64_t shortest = fl_min(interval_of(reading) / 2, FL_SECOND);
    double scale = reading->recipe->scale ? reading->recipe->scale : 1;
    for (size_t i = 0; parts && i < rows->count; i++) {
        int64_t time = rows->times[i], part = parts[i], whole = time;
        if (reading->recipe->form == FL_SHARE) {
            whole = fl_max(part, 0);
            for (size_t k = 0; k < FL_COUNT(others); k++)
                whole = fl_saturated_sum(whole, others[k] ? fl_max(others[k][i], 0) : 0);
        }
        reading->time = time;
        if (reading->counts[0] >= 0) {
            if (time - reading->since < shortest || whole == reading->counts[1])
                continue;
            bool grew = part >= reading->counts[0] && whole > reading->counts[1];
            double rate =
                grew ? (double)(part - reading->counts[0]) / (double)(whole - reading->counts[1])
                     : NAN;
            put(reading, reading->since, rint(rate * scale * 100) / 100);
        }
        reading->since = time;
        reading->counts[0] = part;
        reading->counts[1] = whole;
    }
}

static void take_ticks(struct fl_reading *reading, const struct fl_rows *rows)
{
    int64_t usual = patience_at(reading, INT64_MAX);
    for (size_t i = 0; i < rows->count; i++) {
        int64_t time = rows->times[i];
        if (!i || time - reading->time > usual) {
            notice_pause(reading, time);
            put(reading, time, 1);
        }
        reading->time = time;
    }
}

void fl_reading_take(struct fl_reading *reading, const struct fl_rows *rows)
{
    switch (reading->recipe->form) {
    case FL_LEVEL:
    case FL_DIFFERENCE:
        take_levels(reading, rows);
        break;
    case FL_OWN_MEMORY:
        take_own_memory(reading, rows);
        break;
    case FL_RATE:
    case FL_SHARE:
        take_counts(reading, rows);
        break;
    case FL_WATCHED:
        take_ticks(reading, rows);
        break;
    }
}

void fl_reading_end(struct fl_reading *reading, int64_t end)
{
    /* Other tools take their last readings on different hosts at slightly different times. */
    if (reading->node->imported_from && reading->time != FL_UNKNOWN)
        end = fl_max(end, reading->time + interval_of(reading) / 2);
    notice_pause(reading, fl_min(end, reading->curve->to + fl_reading_reach(reading, end)));
    put(reading, fl_max(end, reading->time) + 1, NAN);
}
