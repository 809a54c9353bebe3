#include "recorder/alerts/trend.h"

#include <math.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "recorder/alerts/loading.h"

#define SHORTEST_BUCKET (125 * FL_MILLISECOND)
#define SHORTEST_MARK_PERIOD (500 * FL_MILLISECOND)
#define SMALLEST_RISE (4 * FL_MIB)
/* A span is judged in parts of so many buckets. Each must rise by a share of the mean. */
#define PARTS 4
#define SHORTEST_PART 4
#define LEAST_SHARE 0.5

static struct fl_trend_bucket join(struct fl_trend_bucket a, struct fl_trend_bucket b)
{
    return (struct fl_trend_bucket){ fl_min(a.low, b.low), fl_max(a.high, b.high) };
}

/* Of `count` buckets, of which the newest is `age` before the last. */
static struct fl_trend_bucket range(const struct fl_trend_scale *scale, int64_t age, int64_t count)
{
    struct fl_trend_bucket all = { INT64_MAX, 0 };
    for (int64_t i = age; i < age + count && i < fl_min(scale->count, FL_TREND_BUCKETS); i++)
        all = join(all, scale->buckets[(scale->count - 1 - i) % FL_TREND_BUCKETS]);
    return all;
}

static void close_bucket(struct fl_memory_trend *trend)
{
    struct fl_trend_bucket bucket = trend->open;
    for (size_t i = 0; i < FL_TREND_SCALES; i++) {
        struct fl_trend_scale *scale = &trend->scales[i];
        scale->buckets[scale->count++ % FL_TREND_BUCKETS] = bucket;
        if (scale->count % 2)
            return;
        bucket = range(scale, 0, 2);
    }
}

void fl_trend_add(struct fl_memory_trend *trend, int64_t time, int64_t bytes)
{
    const struct fl_trend_bucket sample = { bytes, bytes };
    trend->open = trend->begun ? trend->open : sample;
    trend->begun = true;
    /* Buckets that no sample fell in get the next one. */
    while (trend->scales[0].count < time / SHORTEST_BUCKET) {
        close_bucket(trend);
        trend->open = sample;
    }
    trend->open = join(trend->open, sample);
    trend->last = bytes;
}

/* Whether rises that go on shrinking as these have, newest first, stay within `room`. */
static bool levels_off(const int64_t *floors, int64_t room)
{
    double last = (double)(floors[0] - floors[1]);
    double ratio = sqrt(last / (double)(floors[PARTS - 2] - floors[PARTS - 1]));
    return ratio < 1 && last * ratio * ratio / (1 - ratio) < (double)room;
}

/* The mean rise of the floor from each part to the next; 0 unless it is steady to the end. */
static double steady_rise(const struct fl_trend_scale *scale, int64_t part, int64_t room)
{
    int64_t floors[PARTS];
    for (int64_t i = 0; i < PARTS; i++)
        floors[i] = range(scale, i * part, part).low;
    double mean = (double)(floors[0] - floors[PARTS - 1]) / (PARTS - 1);
    if (mean * PARTS < SMALLEST_RISE)
        return 0;
    for (size_t i = 0; i + 1 < PARTS; i++)
        if ((double)(floors[i] - floors[i + 1]) < mean * LEAST_SHARE)
            return 0;
    if (levels_off(floors, room))
        return 0;
    /* A part's floor is at its beginning, so the last part may have levelled off unseen. */
    int64_t end = part / 2;
    double expected = mean * (double)(part - end) / (double)part;
    return (double)(range(scale, 0, end).low - floors[0]) >= expected * LEAST_SHARE ? mean : 0;
}

/* Whether it was this high not long before, and came down again. */
static bool is_tooth(const struct fl_memory_trend *trend, size_t index, int64_t high)
{
    return index + 2 < FL_TREND_SCALES &&
           range(&trend->scales[index + 2], 0, FL_TREND_BUCKETS).high > high;
}

static bool judge(const struct fl_memory_trend *trend, size_t index, int64_t part, int64_t limit,
                  int64_t headroom, struct fl_forecast *forecast)
{
    const struct fl_trend_scale *scale = &trend->scales[index];
    double rise = steady_rise(scale, part, headroom);
    int64_t high = fl_max(range(scale, 0, PARTS * part).high, trend->last);
    bool has_fallen = trend->last < range(scale, part, part).low;
    if (rise <= 0 || has_fallen || is_tooth(trend, index, high))
        return false;
    int64_t part_time = part * (SHORTEST_BUCKET << index), span = PARTS * part_time;
    /* It is the peaks that meet the limit. */
    int64_t room = fl_max(headroom - fl_max(range(scale, 0, part).high - trend->last, 0), 0);
    double left = (double)room / rise * (double)part_time;
    if (left > (double)span || fl_may_be_loading(span, room, limit))
        return false;
    *forecast =
        (struct fl_forecast){ span, (int64_t)(rise / fl_seconds(part_time)), (int64_t)left };
    return true;
}

bool fl_trend_forecast(struct fl_memory_trend *trend, int64_t limit, int64_t headroom,
                       struct fl_forecast *forecast)
{
    bool found = false;
    for (size_t i = 0; i < FL_TREND_SCALES && trend->scales[i].judged < trend->scales[i].count;
         i++) {
        struct fl_trend_scale *scale = &trend->scales[i];
        scale->judged = scale->count;
        int64_t longest = fl_min(scale->count, FL_TREND_BUCKETS) / PARTS;
        for (int64_t part = SHORTEST_PART; part <= longest; part++)
            found |= judge(trend, i, part, limit, headroom, forecast);
    }
    return found;
}

static int64_t mark_period(size_t scale)
{
    return SHORTEST_MARK_PERIOD << (2 * scale);
}

void fl_growth_marks_add(struct fl_growth_marks *marks, int64_t time, int64_t bytes)
{
    const struct fl_growth_mark now = { time, bytes };
    for (size_t i = 0; i < FL_GROWTH_SCALES; i++) {
        bool first = !marks->newer[i].time;
        if (!first && time / mark_period(i) == marks->newer[i].time / mark_period(i))
            return;
        marks->oldest[i] = first ? now : marks->older[i];
        marks->older[i] = first ? now : marks->newer[i];
        marks->newer[i] = now;
    }
}

static size_t scale_for(int64_t span)
{
    size_t scale = 0;
    while (scale + 1 < FL_GROWTH_SCALES && 2 * mark_period(scale + 1) <= span)
        scale++;
    return scale;
}

int64_t fl_growth_marks_rate(const struct fl_growth_marks *marks, int64_t time, int64_t bytes,
                             int64_t span)
{
    size_t scale = scale_for(span);
    struct fl_growth_mark then = marks->older[scale];
    /* A newcomer's first moments are not its rate. */
    int64_t elapsed = fl_max(time - then.time, mark_period(scale));
    return then.time ? (int64_t)((double)(bytes - then.bytes) / fl_seconds(elapsed)) : 0;
}

/* The latest mark up to `time`; or with `after`, the earliest from then on. Time 0 if none. */
static struct fl_growth_mark mark_near(const struct fl_growth_marks *marks, int64_t time,
                                       bool after)
{
    struct fl_growth_mark best = { 0 };
    for (size_t i = 0; i < FL_GROWTH_SCALES; i++) {
        const struct fl_growth_mark kept[] = { marks->newer[i], marks->older[i], marks->oldest[i] };
        for (const struct fl_growth_mark *at = kept; at < kept + FL_COUNT(kept); at++)
            if (after ? at->time >= time && (!best.time || at->time < best.time)
                      : at->time <= time && at->time > best.time)
                best = *at;
    }
    return best;
}

int64_t fl_growth_marks_lasting_rate(const struct fl_growth_marks *marks, int64_t time,
                                     int64_t span)
{
    struct fl_growth_mark to = mark_near(marks, time - span / PARTS, false);
    struct fl_growth_mark from = mark_near(marks, time - span, true);
    if (to.time - from.time < span / PARTS)
        from = mark_near(marks, time - span, false);
    if (!from.time || to.time <= from.time)
        return 0;
    return (int64_t)((double)(to.bytes - from.bytes) / fl_seconds(to.time - from.time));
}
