/* A rank's floor is, at each moment, the least that it ever holds afterwards. Blips and cycles
 * never raise it, but the end of a run cuts them short, and a dip hides all that came before. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"
#include "base/clock.h"

#define LEAST_STEP (64 * FL_MIB)
#define LONGEST_HOLD (60 * FL_SECOND)
enum {
    STEP_PARTS = 10, /* of the level */
    /* These are parts of the rank's life. */
    DIP_PARTS = 16,
    TEARDOWN_PARTS = 6,
    KEPT_PARTS = 8,
    HOLD_PARTS = 25,
    MOST_DIPS = 3, /* more are the troughs of a cycle */
};

int64_t fl_least_step(int64_t level)
{
    return fl_max(LEAST_STEP, level / STEP_PARTS);
}

static int by_value(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

int64_t fl_quantile(int64_t *values, size_t count, double share)
{
    qsort(values, count, sizeof *values, by_value);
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

/* The end of the dip that begins at this cell, or the cell itself. */
static size_t end_of_dip(const struct fl_course *course, size_t cell)
{
    int64_t before = course->cells[cell - 1].low, rim = before - fl_least_step(before) / 2;
    int64_t longest = fl_max((course->to - course->from) / DIP_PARTS, 2 * course->interval);
    size_t end = cell;
    while (end < course->count && course->cells[end].low < rim)
        if (fl_cell_begin(course, ++end) - fl_cell_begin(course, cell) > longest)
            return cell;
    return end < course->count ? end : cell;
}

/* As when a cache is emptied, or workers are replaced. */
static void fill_dips(struct fl_course *course)
{
    size_t begins[MOST_DIPS], ends[MOST_DIPS], dips = 0;
    for (size_t i = 1; i < course->count; i++) {
        size_t end = end_of_dip(course, i);
        if (end == i)
            continue;
        if (dips == MOST_DIPS)
            return;
        begins[dips] = i;
        ends[dips++] = i = end;
    }
    for (size_t dip = 0; dip < dips; dip++) {
        /* After a blip it is only back where it was. */
        size_t earlier =
            begins[dip] - 1 -
            (size_t)fl_min((int64_t)begins[dip] - 1, (int64_t)course->count / DIP_PARTS);
        int64_t rim = fl_min(course->cells[begins[dip] - 1].low, course->cells[ends[dip]].low);
        rim = fl_min(rim, course->cells[earlier].low);
        for (size_t i = begins[dip]; i < ends[dip]; i++) {
            course->cells[i].low = fl_max(course->cells[i].low, rim);
            course->cells[i].high = fl_max(course->cells[i].high, rim);
        }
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

void fl_find_floor(struct fl_course *course, enum fl_outcome outcome)
{
    drop_teardown(course, outcome);
    fill_dips(course);
    int64_t floor = course->last_floor = course->cells[course->count - 1].low;
    for (size_t i = course->count; i--;)
        course->cells[i].floor = floor = fl_min(floor, course->cells[i].low);
    drop_unfinished(course, outcome);
}

void fl_remove_drift(struct fl_course *course, double drift)
{
    int64_t floor = INT64_MAX, top = course->cells[course->count - 1].floor;
    int64_t level_from = fl_cell_begin(course, fl_floor_passes(course, top - 1));
    course->drift = drift;
    for (size_t i = course->count; i--;) {
        struct fl_cell *cell = &course->cells[i];
        int64_t time = fl_cell_begin(course, i);
        int64_t gained = (int64_t)(drift * (double)fl_max(time - course->settled, 0));
        int64_t kept =
            (int64_t)(drift * (double)fl_max(fl_min(time, level_from) - course->settled, 0));
        cell->low -= gained;
        cell->high -= gained;
        cell->floor = floor = fl_min(floor, cell->floor - kept);
    }
    course->last_floor = course->cells[course->count - 1].floor;
}
