/* Whether a step in a rank's floor shows in its peaks too. */
#include <stdlib.h>

#include "analysis/first_cause/rise.h"

enum {
    STRETCHES = 8,
    RECURRING = 3, /* what happens so often is usual */
};

int64_t fl_highest(const struct fl_course *course, size_t from, size_t to)
{
    int64_t most = INT64_MIN;
    for (size_t i = from; i < to; i++)
        most = fl_max(most, course->cells[i].high);
    return most;
}

static int64_t usual_peak(const struct fl_course *course, int64_t from, int64_t to)
{
    int64_t peaks[STRETCHES], stretch = (to - from) / STRETCHES;
    for (int64_t i = 0; i < STRETCHES; i++)
        peaks[i] = fl_highest(course, fl_cell_at(course, from + i * stretch),
                              fl_cell_at(course, from + (i + 1) * stretch - 1) + 1);
    return fl_quantile(peaks, STRETCHES, 1 - (double)RECURRING / (STRETCHES + 1));
}

static int64_t usual_low(const struct fl_course *course, int64_t from, int64_t to)
{
    int64_t lows[FL_MOST_CELLS];
    size_t count = 0, first = fl_cell_at(course, from);
    do
        lows[count] = course->cells[first + count].low;
    while (first + ++count < fl_cell_at(course, to));
    return fl_quantile(lows, count, 0.25);
}

static bool was_seldom_above(const struct fl_course *course, int64_t until, int64_t level)
{
    size_t first = fl_cell_at(course, course->settled), end = fl_cell_at(course, until), above = 0;
    for (size_t i = first; i < end; i++)
        above += course->cells[i].high > level;
    return first + STRETCHES * above < end;
}

/* A floor also rises when dips cease, or a cycle stops at its top. Then the peaks stay as they
 * were. */
bool fl_peaks_moved(const struct fl_course *course, int64_t middle, int64_t gain)
{
    int64_t end = fl_cell_begin(course, course->count);
    int64_t before =
        usual_peak(course, course->settled, fl_max(middle, course->settled + STRETCHES));
    if (was_seldom_above(course, middle, fl_floor_at(course, course->settled) + gain / 2))
        return true;
    bool lasting = end - middle > (end - course->from) / 4;
    if (lasting && llabs(usual_peak(course, middle, end) - before) >= gain / 4)
        return true;
    return llabs(fl_highest(course, fl_cell_at(course, middle), course->count) - before) >=
               gain / 4 &&
           (!lasting ||
            usual_low(course, middle, end) - usual_low(course, course->settled, middle) >=
                gain / 4);
}
