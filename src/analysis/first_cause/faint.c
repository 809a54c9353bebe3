/* Growth that is little beside its rank's level, or beside what samples miss of a cycle. It counts
 * by its shape, and because the other ranks show how far a floor moves without it. */
#include "analysis/first_cause/rise.h"

#define LEAST_FAINT (64 * FL_MIB)
enum {
    /* So many times as much as any other rank it must gain: under a cycle, and if it is slight. */
    CONTRAST = 3,
    SLIGHT_CONTRAST = 12,
    SLIGHT_PARTS = 32, /* of the level */
    LASTING_PARTS = 5, /* of its life */
    STRETCHES = 4,
};

static int64_t gain_of(const struct fl_course *course)
{
    return fl_floor_at(course, course->to) - fl_floor_at(course, course->settled);
}

static bool is_steady(const struct fl_rise *rise, bool slight)
{
    const struct fl_course *course = rise->course;
    int64_t length = course->to - rise->time, stretch = length / STRETCHES;
    int rests = 0;
    for (int64_t i = 0, from = rise->time; i < STRETCHES; i++, from += stretch)
        rests += fl_floor_at(course, from + stretch) - fl_floor_at(course, from) <
                 gain_of(course) / (4 * STRETCHES);
    return rests <= !slight && length >= (course->to - course->from) / LASTING_PARTS;
}

/* Whether each stretch between two times comes down to a level. */
static bool keeps_to(const struct fl_course *course, int64_t from, int64_t to, int64_t most)
{
    int64_t stretch = (to - from) / STRETCHES;
    for (int64_t i = 0; i < STRETCHES; i++, from += stretch) {
        size_t cell = fl_cell_at(course, from), last = fl_cell_at(course, from + stretch);
        while (cell <= last && course->cells[cell].low > most)
            cell++;
        if (cell > last)
            return false;
    }
    return stretch >= (course->to - course->from) / (8 * STRETCHES);
}

bool fl_is_clean_step(const struct fl_course *course, int64_t time)
{
    int64_t base = fl_floor_at(course, course->settled), margin = gain_of(course) / 8;
    int64_t stepped = fl_floor_at(course, time);
    return stepped >= base + gain_of(course) - margin &&
           keeps_to(course, course->settled, time, base + margin) &&
           keeps_to(course, time, course->to, stepped + margin);
}

bool fl_find_faint_rise(struct fl_courses *courses, enum fl_outcome outcome, struct fl_rise *rise)
{
    struct fl_course *best = courses->items;
    for (struct fl_course *course = best; course < courses->items + courses->count; course++)
        best = gain_of(course) > gain_of(best) ? course : best;
    /* Near the end, few samples are left to hold a floor down. */
    int64_t next = 0;
    for (struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++)
        if (course != best)
            next = fl_max(next, fl_floor_at(course, course->to - course->pause / 2) -
                                    fl_floor_at(course, course->settled));
    int64_t gain = gain_of(best), error = best->error;
    bool slight = gain < fl_floor_at(best, best->settled) / SLIGHT_PARTS;
    if (gain < LEAST_FAINT || gain < next * (slight ? SLIGHT_CONTRAST : CONTRAST))
        return false;
    best->error = 0;
    if (fl_find_rise(best, outcome, gain / 2, rise) && rise->climbing && is_steady(rise, slight))
        return true;
    best->error = error;
    return false;
}
