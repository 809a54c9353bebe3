/* A rank's floor is, at each moment, the least that it ever holds afterwards. Blips and cycles
 * never raise it, but the end of a run cuts them short, and a dip hides all that came before. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"
#include "base/order.h"

#define LEAST_STEP (64 * FL_MIB)
#define LONGEST_HOLD (60 * FL_SECOND)
enum {
    STEP_PARTS = 10, /* of the level */
    /* These are parts of the rank's life. */
    DIP_PARTS = 28,
    SURROUNDING_PARTS = 10,
    TEARDOWN_PARTS = 6,
    KEPT_PARTS = 8,
    HOLD_PARTS = 25,
};

int64_t fl_least_step(int64_t level)
{
    return fl_max(LEAST_STEP, level / STEP_PARTS);
}

int64_t fl_quantile(int64_t *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, fl_by_int64);
    return values[(size_t)((double)(count - 1) * share)];
}

int64_t fl_floor_at(const struct fl_course *course, int64_t time)
{
    return course->cells[fl_cell_at(course, time)].floor;
}

size_t fl_floor_passes(const struct fl_course *course, int64_t level)
{
    size_t cell = 0;
    while (cell + 1 < course->count && course->cells[cell].floor <= level)
        cell++;
    return cell;
}

bool fl_levels_off(const struct fl_course *course, int64_t since, int64_t gain)
{
    int64_t last_third = course->to - (course->to - since) / 3;
    return fl_floor_at(course, course->to) - fl_floor_at(course, last_third) < gain / 10;
}

/* The least of a stretch that ends with this cell, and is long beside what follows it. */
static int64_t held_until(const struct fl_course *course, size_t last)
{
    int64_t end = fl_cell_begin(course, last + 1), least = INT64_MAX;
    int64_t length = fl_max((course->to - course->from) / KEPT_PARTS, (course->to - end) * 5 / 2);
    for (size_t i = fl_cell_at(course, end - length); i <= last; i++)
        least = fl_min(least, course->cells[i].low);
    return least;
}

/* A job that frees its memory as it exits had kept it until then. */
static void drop_teardown(struct fl_course *course, enum fl_outcome outcome)
{
    size_t first = fl_cell_at(course, course->to - (course->to - course->from) / TEARDOWN_PARTS);
    size_t last = course->count - 1;
    int64_t kept = 0;
    for (size_t i = first; i <= last; i++)
        kept = fl_max(kept, held_until(course, i));
    int64_t margin = fl_least_step(kept) / 2;
    while (last > first && held_until(course, last) < kept - margin)
        last--;
    /* The fall may have begun from higher up. */
    if (last + 1 < course->count || outcome == FL_RAN_OUT) {
        size_t from = fl_cell_at(course, fl_cell_begin(course, last) - 3 * course->interval);
        for (size_t i = last; i-- > from;)
            last = course->cells[i].low > course->cells[last].low + margin ? i : last;
    }
    course->count = last + 1;
}

static int64_t lowest(const int64_t *lows, size_t from, size_t to)
{
    int64_t least = INT64_MAX;
    for (size_t i = from; i < to; i++)
        least = fl_min(least, lows[i]);
    return least;
}

/* As when a cache is emptied. The troughs of a cycle have their like on both sides, and stay. */
static void fill_dips(struct fl_course *course)
{
    int64_t lows[FL_MOST_CELLS], least = INT64_MAX;
    size_t even = (size_t)(1 / course->edges[1]), reach = even / SURROUNDING_PARTS;
    int64_t width = fl_max(fl_cell_begin(course, 1) - course->from, 1);
    size_t gap = (size_t)fl_max((int64_t)even / DIP_PARTS, 2 * course->interval / width + 1);
    for (size_t i = 0; i < course->count; i++)
        lows[i] = course->cells[i].low;
    /* A warm-up has no troughs. */
    size_t warm = 1;
    while (warm < course->count && lows[warm] >= lows[warm - 1] - fl_least_step(lows[warm]) / 2)
        warm++;
    for (size_t i = course->count; i-- > gap + 1;) {
        struct fl_cell *cell = &course->cells[i];
        if (lows[i] < least && i + gap < course->count) {
            size_t from = i > gap + reach ? i - gap - reach : 0;
            size_t to = i + gap + reach < course->count ? i + gap + reach : course->count;
            int64_t after = lowest(lows, i + gap, to), just_before = lows[i - gap - 1];
            bool warming = warm + gap >= i && just_before <= after + fl_least_step(after) / 2;
            int64_t rim = fl_min(warming ? just_before : lowest(lows, from, i - gap), after);
            if (rim - lows[i] > fl_least_step(rim) / 4) {
                cell->low = rim;
                cell->high = fl_max(cell->high, rim);
            }
        }
        least = fl_min(least, cell->low);
    }
}

/* The longest that the rank may have stayed above a level, and then come down. */
static int64_t longest_visit(const struct fl_course *course, int64_t level)
{
    int64_t longest = 0, since = FL_UNKNOWN;
    for (size_t i = 0; i < course->count && course->cells[i].floor <= level; i++) {
        const struct fl_cell *cell = &course->cells[i];
        bool above = cell->high > level;
        if (cell->low > level) {
            since = fl_or(since, fl_cell_begin(course, i));
            continue;
        }
        /* The last of these cells is where it rose for good. */
        above &= i + 1 < course->count && cell[1].floor <= level;
        if (above || since != FL_UNKNOWN)
            longest = fl_max(longest,
                             fl_cell_begin(course, i + 1) - fl_or(since, fl_cell_begin(course, i)));
        since = above ? fl_cell_begin(course, i) : FL_UNKNOWN;
    }
    return longest;
}

/* The last tooth of a sawtooth, or an evaluation under way, has not been kept. */
static void drop_unfinished(struct fl_course *course, enum fl_outcome outcome)
{
    int64_t life = course->to - course->from, hold = 2 * course->interval;
    if (outcome == FL_RAN_OUT)
        hold = 0;
    else if (outcome >= FL_NO_FAILURE)
        hold = fl_max(hold, fl_min(life / HOLD_PARTS, LONGEST_HOLD));
    int64_t end = fl_cell_begin(course, course->count);
    int64_t halfway = fl_floor_at(course, course->from + life / 2);
    size_t top = course->count - 1;
    for (; top; top--) {
        int64_t level = course->cells[top].floor, held = end - fl_cell_begin(course, top);
        if (level == course->cells[top - 1].floor || held < hold)
            continue;
        int64_t near = level - fl_max(fl_least_step(level) / 4, (level - halfway) / 4);
        if (level <= halfway || held > longest_visit(course, near) * 3 / 2)
            break;
    }
    for (size_t i = top; i < course->count; i++)
        course->cells[i].floor = course->cells[top].floor;
}

/* Samples miss the bottom of a sawtooth by up to what it gains from one to the next. */
static int64_t trough_error(const struct fl_course *course)
{
    int64_t gains[FL_MOST_CELLS], width = fl_cell_begin(course, 1) - course->from;
    size_t count = 0, stride = (size_t)((course->interval + width / 2) / fl_max(width, 1));
    stride += !stride;
    for (size_t i = course->count / 4; i + stride < course->count; i++)
        gains[count++] = course->cells[i + stride].low - course->cells[i].low;
    double gain = count ? (double)fl_max(fl_quantile(gains, count, 0.6), 0) : 0;
    return (int64_t)(gain * (double)course->interval / (double)fl_max(width, course->interval));
}

void fl_find_floor(struct fl_course *course, enum fl_outcome outcome)
{
    drop_teardown(course, outcome);
    fill_dips(course);
    course->error = trough_error(course);
    int64_t floor = course->last_floor = course->cells[course->count - 1].low;
    for (size_t i = course->count; i--;)
        course->cells[i].floor = floor = fl_min(floor, course->cells[i].low);
    drop_unfinished(course, outcome);
}

void fl_remove_common(struct fl_course *course)
{
    int64_t floor = INT64_MAX, top = course->cells[course->count - 1].floor;
    /* What it held too briefly to count was not taken from the others' either. */
    int64_t most = course->cells[fl_floor_passes(course, top - 1)].common;
    for (size_t i = course->count; i--;) {
        struct fl_cell *cell = &course->cells[i];
        cell->low -= cell->common;
        cell->high -= cell->common;
        cell->floor = floor = fl_min(floor, cell->floor - fl_min(cell->common, most));
    }
    course->last_floor = course->cells[course->count - 1].floor;
}
