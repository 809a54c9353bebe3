/* Start-up that the ranks do not go through together, and that the warm-up therefore misses. */
#include "analysis/first_cause/rise.h"

#define LEAST_IMPORTS (8 * FL_MIB)
enum {
    IMPORT_PARTS = 3,  /* of the growth: a heap misses what a library's code and data take */
    LOADING_PARTS = 8, /* of the rank's life */
    EMPTY_PARTS = 5,   /* of what it then holds */
};

/* The latest moment up to which imports account for what the rank gained. */
static int64_t end_of_imports(const struct fl_course *course)
{
    const struct fl_imports *imports = course->parts->imports;
    int64_t base = fl_floor_at(course, course->settled), imported = 0, end = 0;
    for (size_t i = 0; imports && imports->share && i < FL_IMPORT_SHARES; i++) {
        int64_t time = fl_min(imports->times[i], course->to);
        if (time <= course->settled)
            continue;
        imported += imports->share;
        int64_t level = fl_floor_at(course, time + course->interval);
        if (imported < LEAST_IMPORTS || imported < (level - base) / IMPORT_PARTS)
            continue;
        end = time + course->interval;
        base = level;
        imported = 0;
    }
    return end;
}

/* A rank that held next to nothing took its memory early and in one go, and then rested. */
static int64_t end_of_first_load(const struct fl_course *course)
{
    int64_t latest = fl_min((course->to - course->from) / LOADING_PARTS, FL_LATEST_LOADING);
    size_t cell = fl_cell_at(course, course->from + latest);
    int64_t loaded = course->cells[cell].floor, base = fl_floor_at(course, course->settled);
    int64_t time = fl_cell_begin(course, fl_floor_passes(course, loaded - loaded / 32));
    int64_t more = fl_floor_at(course, time + 2 * course->pause) - loaded;
    bool loads = base < loaded / EMPTY_PARTS && more < loaded / 16;
    return loads ? time + course->pause / 4 : 0;
}

void fl_pass_start_up(struct fl_course *course, enum fl_memory_kind memory)
{
    int64_t warm = course->settled;
    if (course->parts->never_started)
        course->settled = fl_max(course->settled, course->to);
    if (memory == FL_HOST_MEMORY)
        course->settled = fl_max(course->settled, end_of_imports(course));
    course->settled = fl_max(course->settled, end_of_first_load(course));
    course->put_off = course->settled > warm;
}
