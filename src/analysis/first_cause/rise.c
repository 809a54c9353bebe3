/* Finds one rank's growth in its cells, and says how closely its beginning can be known. */
#include "analysis/first_cause/rise.h"

#include <math.h>
#include <stdlib.h>

#define LEAST_CLIMB (32 * FL_MIB)
/* By so much ranks that import the same modules may be apart. */
#define UNEVEN_START (256 * FL_MIB)
enum {
    CLIMB_PARTS = 32, /* of the level */
    CLIMB_LEVELS = 10,
    STRETCHES = 8,
    RECURRING = 3, /* what happens so often is usual */
    RECENT_CELLS = 48,
};

static int64_t passing_time(const struct fl_course *course, int64_t level)
{
    return fl_cell_begin(course, fl_floor_passes(course, level));
}

/* The last cell before the floor turns up towards `sure`: the furthest below half its slope. */
static size_t find_knee(const struct fl_course *course, size_t first, size_t sure, double slope)
{
    int64_t from = fl_cell_begin(course, first), base = course->cells[first].floor;
    double most = 0;
    size_t knee = first;
    for (size_t i = first; i < sure; i++) {
        double below = slope / 2 * (double)(fl_cell_begin(course, i) - from) -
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
    size_t count = 0, trough = first, end = first;
    for (size_t i = first + 1; i < course->count; i++) {
        if (course->cells[i].low > course->cells[i].floor + swing / 4)
            continue;
        if (i > trough + 1) {
            periods[count++] = fl_cell_begin(course, trough) - fl_cell_begin(course, end);
            end = trough;
        }
        trough = i;
    }
    return cell + (count < RECURRING ? 0 : fl_quantile(periods, count, 0.75));
}

/* A stage is over at the first pause, or where what is left is slow beside it. After a quick step a
 * short pause will do. */
static size_t end_of_stage(const struct fl_rise *rise, size_t knee, size_t sure)
{
    const struct fl_course *course = rise->course;
    int64_t base = course->cells[knee].floor;
    size_t end = sure;
    for (; end + 1 < course->count; end++) {
        int64_t level = course->cells[end].floor, time = fl_cell_begin(course, end);
        int64_t taken = time - fl_cell_begin(course, knee) + course->interval;
        int64_t pause = rise->climbing
                            ? course->pause
                            : fl_min(fl_max(4 * taken, course->pause / 4), course->pause);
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
    rise->window.from = fl_max(
        fl_cell_begin(course, cell) - course->interval - fl_cell_blur(course, cell), course->from);
    rise->window.to = fl_cell_begin(course, end) - 1;
    rise->earliest = rise->window.from;
    rise->time = fl_cell_begin(course, cell + 1 < course->count ? cell + 1 : cell);
    rise->latest = rise->window.to;
    rise->level = level + course->cells[cell].common;
}

/* How long before it cleared the ceiling a rise may have been under way, by its pace afterwards. */
static int64_t hidden_time(const struct fl_course *course, size_t clear, int64_t swing,
                           int64_t most)
{
    int64_t time = fl_cell_begin(course, clear), level = course->cells[clear].floor;
    int64_t gain = fl_floor_at(course, time + course->interval * 5 / 4) - level;
    if (gain <= 0 || gain < swing / RECENT_CELLS)
        return 0;
    return fl_min(course->interval * (swing / gain), most);
}

/* Whether the whole stage came at once, and shows because the rank then lay on its floor. */
static bool steps_in_trough(const struct fl_rise *rise, size_t knee)
{
    const struct fl_course *course = rise->course;
    int64_t level = course->cells[knee].floor + rise->stage_bytes, margin = rise->stage_bytes / 4;
    size_t last = fl_cell_at(course, fl_cell_begin(course, knee + 2) + course->interval);
    return knee + 1 < course->count && course->cells[knee + 1].floor >= level - margin &&
           fl_highest(course, knee, last + 1) <= level + margin;
}

/* A blip that runs into a rise hides when that came. */
static int64_t overshoot_time(const struct fl_rise *rise, size_t cell, int64_t swing)
{
    const struct fl_course *course = rise->course;
    size_t end = cell;
    while (end + 1 < course->count &&
           course->cells[end].low - course->cells[end].floor > swing + 2 * rise->stage_bytes)
        end++;
    return fl_cell_begin(course, end) - fl_cell_begin(course, cell);
}

/* An evaluation that runs into a rise does too. Returns how long the earlier ones lasted. */
static int64_t recurring_time(const struct fl_course *course, size_t first, size_t knee,
                              int64_t level)
{
    int64_t longest = 0, visits = 0;
    for (size_t i = first + 1, begin = first; i <= knee; i++) {
        if (course->cells[i].low > level)
            continue;
        if (i > begin + 1) {
            visits++;
            longest = fl_max(longest, fl_cell_begin(course, i + 1) - fl_cell_begin(course, begin));
        }
        begin = i;
    }
    return visits < 2 || visits > 2 * STRETCHES ? 0 : longest;
}

/* How much later than it seems a stage may have begun. */
static int64_t stage_doubt(const struct fl_rise *rise, size_t first, size_t knee, int64_t swing)
{
    const struct fl_course *course = rise->course;
    int64_t base = course->cells[knee].floor, bytes = fl_max(rise->stage_bytes, 1);
    size_t cell = fl_cell_at(course, rise->time);
    int64_t level = base + bytes * 3 / 4,
            length = passing_time(course, level) - fl_cell_begin(course, cell + 1);
    double blurred = fmin((double)swing / (double)bytes + 1.0 / STRETCHES, 1);
    int64_t doubt = fl_max((int64_t)(blurred * (double)length), overshoot_time(rise, cell, swing));
    /* What stayed under the level that timed it cannot have been taken for it. */
    if (rise->first_above)
        level = fl_max(level, rise->level - course->cells[cell].common);
    /* A trifle may have come well before the rest. */
    doubt =
        fl_max(doubt, passing_time(course, base + bytes / 16) - fl_cell_begin(course, cell + 1));
    return steps_in_trough(rise, knee) && course->cells[cell].high < base + swing / 2
               ? doubt
               : fl_max(doubt, recurring_time(course, first, knee, level));
}

/* A rise that clears noise and cycle at once is timed where it does, and a smaller one where it
 * first shows above them. A climb is timed at the last trough that was as low as before. */
static void locate(struct fl_rise *rise, size_t first, size_t knee, int64_t length)
{
    const struct fl_course *course = rise->course;
    int64_t base = course->cells[knee].floor, swing = swing_near(course, first, knee);
    int64_t trifle = fl_least_step(base) / 256, ceiling = base + swing + swing / 4 + trifle;
    size_t clear = fl_floor_passes(course, ceiling), shown = knee + 1;
    bool clears = course->cells[clear].floor > ceiling && clear > knee;
    int64_t turn = fl_cell_begin(course, knee + 1), delay = fl_cell_begin(course, clear) - turn;
    int64_t period = swing > trifle ? period_of(course, first, swing) : 0;
    int64_t peak = base + swing + rise->stage_bytes / 4;
    while (shown < course->count && course->cells[shown].high <= peak)
        shown++;
    if (clears && (delay <= course->interval || (!rise->climbing && delay <= period))) {
        set_window(rise, clear - 1, ceiling);
        rise->early = hidden_time(course, clear, swing, delay + course->interval);
    } else if (!rise->climbing && steps_in_trough(rise, knee)) {
        set_window(rise, knee, base + rise->stage_bytes / 2);
    } else if (!rise->climbing && period && shown < course->count &&
               fl_cell_begin(course, shown) - turn <= period) {
        set_window(rise, shown - 1, peak);
        rise->first_above = true;
        rise->early = fl_cell_begin(course, shown) - turn;
    } else {
        set_window(rise, knee, base + trifle);
        int64_t blur = rise->climbing ? fl_min(clears ? delay : length, length / 16) : 0;
        rise->early = blur + (rise->climbing ? period : 0);
        rise->late = blur + period;
    }
    if (!rise->climbing)
        rise->late = fl_max(rise->late, stage_doubt(rise, first, knee, swing));
}

/* The bytes a nanosecond at which the floor went from one level to another. */
static double slope_between(const struct fl_course *course, int64_t low, int64_t high)
{
    int64_t length = passing_time(course, high) - passing_time(course, low);
    return (double)(high - low) / (double)fl_max(length, course->interval);
}

/* It took time over each half of its growth, and over more than two or three steps. */
static bool is_climb(const struct fl_course *course, size_t first, int64_t gain)
{
    int64_t base = course->cells[first].floor, swing = swing_near(course, first, course->count);
    int64_t period = swing > gain / STRETCHES ? period_of(course, first, swing) : 0;
    int64_t times[CLIMB_LEVELS], slow = 0, doubtful = fl_min(course->error, gain / 2);
    base += doubtful;
    gain -= doubtful;
    for (int64_t i = 0; i < CLIMB_LEVELS; i++)
        times[i] = passing_time(course, base + gain * (2 * i + 1) / (2 * CLIMB_LEVELS));
    int64_t length = times[CLIMB_LEVELS - 1] - times[0];
    for (size_t i = 1; i < CLIMB_LEVELS; i++)
        slow += times[i] - times[i - 1] >
                fl_max(length / (4 * CLIMB_LEVELS), fl_min(period, length / 2) / 3);
    return slow >= RECURRING && length > course->pause;
}

static void measure(struct fl_rise *rise, size_t knee, size_t sure)
{
    const struct fl_course *course = rise->course;
    int64_t base = course->cells[knee].floor, top = course->cells[course->count - 1].floor;
    size_t end = end_of_stage(rise, knee, sure);
    bool smooth = rise->climbing && course->last_floor - top < (top - base) / 8;
    rise->until = fl_cell_begin(course, end);
    rise->stage_bytes = course->cells[end].floor - base;
    rise->bytes = (smooth ? course->last_floor : top) - base;
}

bool fl_find_rise(const struct fl_course *course, enum fl_outcome outcome, int64_t enough,
                  struct fl_rise *rise)
{
    size_t first = fl_cell_at(course, course->settled);
    int64_t base = course->cells[first].floor, top = course->cells[course->count - 1].floor;
    int64_t gain = top - base, life = course->to - course->from;
    if (gain < fl_min(LEAST_CLIMB, enough))
        return false;
    int64_t low = passing_time(course, base + gain / 10),
            middle = passing_time(course, base + gain / 2);
    int64_t high = passing_time(course, top - gain / 10), length = high - low;
    *rise = (struct fl_rise){ .course = course };
    bool known_leak = course->leaks_alone && length > 2 * course->pause;
    rise->climbing = known_leak || is_climb(course, first, gain);
    int64_t least = rise->climbing && length >= life / 5 ? fl_max(LEAST_CLIMB, base / CLIMB_PARTS)
                                                         : fl_least_step(base);
    int64_t common = course->cells[course->count - 1].common;
    int64_t error = known_leak ? fl_min(course->error, gain / 4) : course->error;
    if (error && fl_is_clean_step(course, high))
        error = 0;
    int64_t own_least = fl_max(fl_min(least, enough), error + error / 2);
    least = fl_max(own_least,
                   rise->climbing ? common : fl_max(common / 4, fl_min(common, UNEVEN_START)));
    if (gain < least || (!rise->climbing && !fl_peaks_moved(course, middle, gain)))
        return false;

    int64_t telling = fl_max(own_least, fl_min(gain / 4, fl_max(fl_least_step(base), common / 4)));
    telling = fl_min(telling + error, gain);
    /* Or the knee of a small climb would be sought at its end. */
    if (rise->climbing)
        telling = fl_min(telling, gain * 2 / 3);
    size_t sure = fl_floor_passes(course, base + telling - 1);
    double slope = rise->climbing
                       ? slope_between(course, base + gain / 10, base + gain / 2)
                       : slope_between(course, base + telling / 2, base + telling - 1) / 4;
    size_t knee = find_knee(course, first, sure, slope);
    bool under_way = fl_cell_begin(course, knee) - course->settled < course->pause / 2;
    if (under_way && rise->climbing && !known_leak && outcome != FL_RAN_OUT && gain < base &&
        fl_levels_off(course, course->settled, gain))
        return false;
    measure(rise, knee, sure);
    locate(rise, first, knee, length);
    /* Where ranks climb in like steps, which of them steps first is chance. */
    if (rise->climbing)
        rise->late += length / 20;
    rise->under_way = rise->climbing && under_way;
    if (rise->under_way)
        rise->early += rise->time - course->from;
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
    *rise = (struct fl_rise){ .course = course, .passing = true, .first_above = true };
    set_window(rise, begin - 1, level);
    rise->until = rise->time;
    rise->bytes = rise->stage_bytes = fl_highest(course, begin, end) - usual;
    return true;
}
