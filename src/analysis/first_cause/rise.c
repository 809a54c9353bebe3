/* Finds one rank's growth in its cells, and says how closely its beginning can be known. */
#include "analysis/first_cause/rise.h"

#include <stdlib.h>

#define LEAST_CLIMB (32 * FL_MIB)
enum {
    CLIMB_PARTS = 32, /* of the level */
    STRETCHES = 8,
    RECURRING = 3, /* what happens so often is usual */
    RECENT_CELLS = 48,
};

static int64_t passing_time(const struct fl_course *course, int64_t level)
{
    return fl_cell_begin(course, fl_floor_passes(course, level));
}

static int64_t highest(const struct fl_course *course, size_t from, size_t to)
{
    int64_t most = INT64_MIN;
    for (size_t i = from; i < to; i++)
        most = fl_max(most, course->cells[i].high);
    return most;
}

/* A floor also rises when dips cease, or a cycle stops at its top. Then the peaks stay as they
 * were. */
static bool peaks_moved(const struct fl_course *course, size_t first, size_t middle, int64_t gain)
{
    int64_t peaks[STRETCHES];
    for (size_t i = 0; i < STRETCHES; i++) {
        size_t from = first + (middle - first) * i / STRETCHES;
        size_t to = first + (middle - first) * (i + 1) / STRETCHES;
        peaks[i] = highest(course, from, to > from ? to : from + 1);
    }
    int64_t usual = fl_quantile(peaks, STRETCHES, 1 - (double)RECURRING / (STRETCHES + 1));
    return llabs(highest(course, middle, course->count) - usual) >= gain / 3;
}

/* The last cell before the floor turns up towards `sure`: the furthest below half that slope. */
static size_t find_knee(const struct fl_course *course, size_t first, size_t sure, int64_t gain)
{
    int64_t from = fl_cell_begin(course, first), base = course->cells[first].floor;
    double slope = (double)gain / 2 / (double)fl_max(fl_cell_begin(course, sure) - from, 1),
           most = 0;
    size_t knee = first;
    for (size_t i = first; i < sure; i++) {
        double below = slope * (double)(fl_cell_begin(course, i) - from) -
                       (double)(course->cells[i].floor - base);
        if (below >= most) {
            most = below;
            knee = i;
        }
    }
    return knee;
}

/* How far above its floor the rank often went before the knee; or after it, if that is early. */
static int64_t swing_near(const struct fl_course *course, size_t first, size_t knee)
{
    int64_t swings[FL_MOST_CELLS];
    size_t count = 0, end = knee < first + STRETCHES ? first + RECENT_CELLS : knee;
    for (size_t i = first; i < end && i + 1 < course->count; i++)
        swings[count++] = fl_max(course->cells[i].high - course->cells[i + 1].floor, 0);
    return count ? fl_quantile(swings, count, 0.9) : 0;
}

/* The usual time between the troughs of a cycle, at which alone the floor is seen. */
static int64_t period_of(const struct fl_course *course, size_t first, int64_t swing)
{
    int64_t periods[FL_MOST_CELLS], cell = fl_cell_begin(course, 1) - course->from;
    size_t count = 0, trough = first;
    for (size_t i = first + 1; i < course->count; i++) {
        if (course->cells[i].low > course->cells[i].floor + swing / 4)
            continue;
        if (i > trough + 1)
            periods[count++] = fl_cell_begin(course, i) - fl_cell_begin(course, trough);
        trough = i;
    }
    return count < RECURRING ? cell : fl_quantile(periods, count, 0.75);
}

/* A stage is over at the first pause, or where what is left is slow beside it. */
static size_t end_of_stage(const struct fl_course *course, size_t knee, size_t sure)
{
    int64_t base = course->cells[knee].floor, pause = fl_pause_of(course);
    size_t end = sure;
    for (; end + 1 < course->count; end++) {
        int64_t level = course->cells[end].floor, time = fl_cell_begin(course, end);
        double pace =
            (double)(level - base) / (double)fl_max(time - fl_cell_begin(course, knee), 1);
        double more = (double)(fl_floor_at(course, time + pause) - level);
        if (more <= pace * (double)pause / 16 && more <= (double)(level - base) / 4)
            break;
    }
    return end;
}

static void set_window(struct fl_rise *rise, size_t cell, int64_t level)
{
    const struct fl_course *course = rise->course;
    size_t end = cell + 2 < course->count ? cell + 2 : course->count;
    rise->window.from = fl_max(fl_cell_begin(course, cell) - course->interval, course->from);
    rise->window.to = fl_cell_begin(course, end) - 1;
    rise->earliest = rise->window.from;
    rise->time = fl_cell_begin(course, cell + 1 < course->count ? cell + 1 : cell);
    rise->latest = rise->window.to;
    rise->level = level + (int64_t)(course->drift * (double)(rise->time - course->settled));
}

/* A rise that clears noise and cycle at once is timed where it does. Any other is timed at the last
 * trough that was as low as before. */
static void locate(struct fl_rise *rise, size_t first, size_t knee, int64_t length)
{
    const struct fl_course *course = rise->course;
    int64_t base = course->cells[knee].floor, swing = swing_near(course, first, knee);
    int64_t trifle = fl_least_step(base) / 256, ceiling = base + swing + swing / 4 + trifle;
    size_t clear = fl_floor_passes(course, ceiling);
    bool clears = course->cells[clear].floor > ceiling && clear > knee;
    int64_t delay = fl_cell_begin(course, clear) - fl_cell_begin(course, knee + 1);
    int64_t period = swing > trifle ? period_of(course, first, swing) : 0;
    int64_t leap = fl_floor_at(course, fl_cell_begin(course, clear) + course->interval) -
                   course->cells[clear ? clear - 1 : 0].floor;
    if (clears && (delay <= course->interval || (leap > swing && delay <= period))) {
        set_window(rise, clear - 1, ceiling);
        rise->early = delay && leap <= swing ? delay : 0;
    } else {
        set_window(rise, knee, base + trifle);
        int64_t blur = rise->climbing ? fl_min(clears ? delay : length, length / 8) : 0;
        rise->early = blur + (rise->climbing ? period : 0);
        rise->late = blur + period;
    }
}

/* As a cache does that fills from the start. */
static bool levels_off(const struct fl_course *course, int64_t base, int64_t gain)
{
    int64_t last_third = course->to - (course->to - course->settled) / 3;
    return base + gain - fl_floor_at(course, last_third) < gain / 10;
}

bool fl_find_rise(const struct fl_course *course, enum fl_outcome outcome, struct fl_rise *rise)
{
    size_t first = fl_cell_at(course, course->settled);
    int64_t base = course->cells[first].floor, top = course->cells[course->count - 1].floor;
    int64_t gain = top - base, life = course->to - course->from;
    if (gain < LEAST_CLIMB)
        return false;
    int64_t low = passing_time(course, base + gain / 10),
            middle = passing_time(course, base + gain / 2);
    int64_t high = passing_time(course, top - gain / 10), length = high - low;
    *rise = (struct fl_rise){ .course = course };
    rise->climbing = fl_min(middle - low, high - middle) > fl_max(length / 8, course->interval);
    int64_t least = rise->climbing && length >= life / 5 ? fl_max(LEAST_CLIMB, base / CLIMB_PARTS)
                                                         : fl_least_step(base);
    int64_t common = (int64_t)(course->drift * (double)(course->to - course->settled));
    if (gain < fl_max(least, rise->climbing ? common : common / 4) ||
        !peaks_moved(course, first, fl_cell_at(course, middle), gain))
        return false;

    int64_t telling = fl_max(least, fl_min(gain / 4, fl_max(fl_least_step(base), common / 4)));
    size_t sure = fl_floor_passes(course, base + telling - 1);
    size_t knee = find_knee(course, first, sure, telling), end = end_of_stage(course, knee, sure);
    bool under_way = fl_cell_begin(course, knee) - course->settled < fl_pause_of(course) / 2;
    if (under_way && rise->climbing && outcome != FL_RAN_OUT && gain < base &&
        levels_off(course, base, gain))
        return false;
    locate(rise, first, knee, length);
    /* Where ranks climb in like steps, which of them steps first is chance. */
    if (rise->climbing)
        rise->late += length / 20;
    if (rise->climbing && under_way)
        rise->early += rise->time - course->from;
    rise->until = fl_cell_begin(course, end);
    rise->stage_bytes = course->cells[end].floor - course->cells[knee].floor;
    bool smooth = rise->climbing && course->last_floor - top < gain / 8;
    rise->bytes = (smooth ? course->last_floor : top) - course->cells[knee].floor;
    return true;
}

bool fl_find_passing_rise(const struct fl_course *course, struct fl_rise *rise)
{
    size_t first = fl_cell_at(course, course->settled), count = course->count - first;
    int64_t highs[FL_MOST_CELLS];
    for (size_t i = 0; i < count; i++)
        highs[i] = course->cells[first + i].high;
    int64_t usual = fl_quantile(highs, count, 0.7), level = usual + fl_least_step(usual);
    size_t visits = 0, begin = 0, end = 0;
    for (size_t i = first + 1; i < course->count; i++) {
        bool above = course->cells[i].high > level;
        if (above && course->cells[i - 1].high <= level && !visits++)
            begin = i;
        if (above && visits == 1)
            end = i + 1;
    }
    if (!visits || visits > RECURRING)
        return false;
    *rise = (struct fl_rise){ .course = course, .passing = true };
    set_window(rise, begin - 1, level);
    rise->until = rise->time;
    rise->bytes = rise->stage_bytes = highest(course, begin, end) - usual;
    return true;
}
