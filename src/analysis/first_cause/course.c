/* Rows come track by track, so each part adds its own least and most to its rank's cells. */
#include "analysis/first_cause/course.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"

/* No machine has more, and sums of such figures stay in range. */
#define MOST_BYTES (INT64_C(1) << 46)
/* A series that changes at all has usually done so this long before a window. */
#define RUN_UP (10 * FL_SECOND)
#define LEAST_BLUR (9 * FL_SECOND) /* few summaries are finer */
enum {
    CELLS_OF_ALL_RANKS = 1 << 19,
    FEWEST_EVEN_CELLS = 64,
    MOST_EVEN_CELLS = 256,
    MOST_CLOSING_CELLS = 96,
    CLOSING_PARTS = 4, /* a closing cell takes one part in so many of the time that is left */
};

struct follower {
    struct fl_memory_part *part;
    struct fl_course *course;
    size_t cell;
    int64_t cell_end;
    int64_t low, high, time; /* of the cell's rows so far; `time` is FL_UNKNOWN without any */
    int64_t first, value;    /* FL_UNKNOWN before the first row */
    bool passed_over;        /* its value at the window's beginning was out of the scan's range */
};

struct reading {
    struct follower *followers; /* by track index */
    bool *wanted;
    size_t *first_tracks; /* by stream, and one more */
    bool ranged;
};

size_t fl_cell_at(const struct fl_course *course, int64_t time)
{
    size_t low = 0, high = course->count - 1;
    while (low < high) {
        size_t middle = (low + high + 1) / 2;
        if (fl_cell_begin(course, middle) <= time)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

int64_t fl_cell_blur(const struct fl_course *course, size_t cell)
{
    int64_t blur = (fl_cell_begin(course, cell + 1) - fl_cell_begin(course, cell)) / 4 * 3;
    return blur < LEAST_BLUR ? 0 : blur;
}

static void enter_cell(struct follower *follower, size_t cell)
{
    follower->cell = cell;
    follower->cell_end =
        cell < follower->course->count ? fl_cell_begin(follower->course, cell + 1) : INT64_MAX;
    follower->low = INT64_MAX;
    follower->high = 0;
    follower->time = FL_UNKNOWN;
}

static void close_cell(struct follower *follower)
{
    const struct fl_memory_part *part = follower->part;
    struct fl_cell *cell = &follower->course->cells[follower->cell];
    bool has_rows = follower->time != FL_UNKNOWN;
    /* Workers that follow one another within a cell did not hold their memory together. */
    bool throughout = part->begin <= fl_cell_begin(follower->course, follower->cell) &&
                      part->end >= follower->cell_end - 1;
    if (throughout || !part->passing)
        cell->low = fl_saturated_sum(cell->low, has_rows ? follower->low : follower->value);
    cell->high = fl_saturated_sum(cell->high, has_rows ? follower->high : follower->value);
    cell->time = fl_max(cell->time, follower->time);
    enter_cell(follower, follower->cell + 1);
}

static void begin_following(struct follower *follower, int64_t time, int64_t value)
{
    /* A rank's first reading stands for the moments before it. */
    const struct fl_memory_part *part = follower->part;
    bool prompt = time - part->begin <= 2 * part->interval;
    enter_cell(follower, fl_cell_at(follower->course, prompt ? part->begin : time));
    follower->first = follower->value = value;
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    const struct reading *reading = context;
    struct follower *follower = &reading->followers[rows->track->index];
    struct fl_memory_part *part = follower->part;
    int64_t from = follower->course->from, to = fl_min(follower->course->to, part->end);
    if (!rows->count || rows->times[0] > to || follower->passed_over)
        return;
    if (reading->ranged && follower->value == FL_UNKNOWN && rows->times[0] > from) {
        follower->passed_over = true;
        return;
    }
    const int64_t *values = fl_memory_part_values(part, rows);
    const int64_t *is_sample = part->samples ? fl_rows_column(rows, "sample") : NULL;
    for (size_t i = 0; values && i < rows->count && rows->times[i] <= to; i++) {
        int64_t time = fl_max(rows->times[i], 0), value = fl_min(values[i], MOST_BYTES);
        if (value < 0 || (is_sample && is_sample[i] != 1))
            continue;
        part->inherited = fl_or(part->inherited, value);
        value = fl_max(value - part->inherited, 0);
        if (follower->value == FL_UNKNOWN || time < from)
            begin_following(follower, time, value);
        if (time < from)
            continue;
        while (time >= follower->cell_end)
            close_cell(follower);
        follower->low = fl_min(follower->low, value);
        follower->high = fl_max(follower->high, value);
        follower->time = time;
        follower->value = value;
    }
}

static void finish(struct fl_course *course, struct follower *followers)
{
    int64_t most = INT64_MIN;
    for (size_t i = 0; i < course->parts->count; i++) {
        struct follower *follower = &followers[course->parts->items[i].track->index];
        const struct fl_memory_part *part = follower->part;
        if (!part || follower->value == FL_UNKNOWN)
            continue;
        while (follower->cell < course->count && fl_cell_begin(course, follower->cell) <= part->end)
            close_cell(follower);
        int64_t gain = follower->value - follower->first;
        if (gain > most) {
            most = gain;
            course->riser = part;
        }
    }
    for (size_t i = 0; i < course->count; i++) {
        course->cells[i].low = fl_min(course->cells[i].low, MOST_BYTES);
        course->cells[i].high = fl_min(course->cells[i].high, MOST_BYTES);
    }
}

/* Returns the number of cells. `finest` is the share of the time that the last need not be under.
 */
static size_t lay_edges(double *edges, size_t even, double finest)
{
    size_t count = 0;
    double left = 1, width = 1.0 / (double)even;
    for (; left > finest && left > width / 2 && count + 1 < even + MOST_CLOSING_CELLS; count++) {
        edges[count] = 1 - left;
        width = fmin(width, fmax(left / CLOSING_PARTS, finest));
        left -= width;
    }
    if (left > 1e-12)
        edges[count++] = 1 - left;
    edges[count] = 1;
    return count;
}

static int lay_cells(struct fl_courses *courses, bool closing)
{
    size_t even = (size_t)fl_min(
        fl_max(CELLS_OF_ALL_RANKS / (int64_t)courses->count, FEWEST_EVEN_CELLS), MOST_EVEN_CELLS);
    double finest = 1.0 / (double)even;
    for (const struct fl_course *course = courses->items;
         closing && course < courses->items + courses->count; course++)
        finest =
            fmin(finest, (double)course->interval / 2 / (double)(course->to + 1 - course->from));
    if (!(courses->edges = calloc(even + MOST_CLOSING_CELLS + 1, sizeof *courses->edges)))
        return -ENOMEM;
    size_t count = lay_edges(courses->edges, even, finest);
    if (!(courses->cells = calloc(courses->count * count + 1, sizeof *courses->cells)))
        return -ENOMEM;
    for (size_t i = 0; i < courses->count * count; i++)
        courses->cells[i].time = FL_UNKNOWN;
    for (size_t i = 0; i < courses->count; i++) {
        courses->items[i].edges = courses->edges;
        courses->items[i].cells = courses->cells + i * count;
        courses->items[i].count = count;
    }
    return 0;
}

/* Returns whether each course has all its parts in one stream. */
static bool assign_followers(const struct fl_courses *courses, struct reading *reading,
                             struct fl_time_range *range)
{
    bool apart = true;
    for (struct fl_course *course = courses->items; course < courses->items + courses->count;
         course++) {
        range->from = fl_min(range->from, course->from - RUN_UP);
        range->to = fl_max(range->to, course->to);
        for (size_t i = 0; i < course->parts->count; i++) {
            struct fl_memory_part *part = &course->parts->items[i];
            if (part->memory != courses->memory || part->end < course->from ||
                part->begin > course->to)
                continue;
            reading->followers[part->track->index] =
                (struct follower){ .part = part, .course = course, .value = FL_UNKNOWN };
            reading->wanted[part->track->index] = true;
            apart &= part->track->stream == course->parts->items->track->stream;
        }
    }
    return apart;
}

/* A rise shows in its own cell or the next. Onsets are then looked for in ever
 * shorter windows, which are read in full. */
static int64_t resolution_at(const void *context, size_t stream, struct fl_time_range when)
{
    const struct reading *reading = context;
    int64_t resolution = INT64_MAX;
    for (size_t i = reading->first_tracks[stream]; i < reading->first_tracks[stream + 1]; i++) {
        const struct follower *follower = &reading->followers[i];
        const struct fl_course *course = follower->course;
        if (!follower->part || when.to < course->from || when.from > course->to)
            continue;
        /* Cells only get shorter. */
        resolution = fl_min(resolution, fl_cell_blur(course, fl_cell_at(course, when.to)));
    }
    return resolution;
}

/* A scan of the windows alone is quick, but misses a value that has held since long before. */
static int scan(const struct fl_courses *courses, const struct fl_facts *facts,
                struct reading *reading)
{
    struct fl_time_range range = { INT64_MAX, 0 };
    struct fl_visitor visitor = { .rows = take_rows,
                                  .context = reading,
                                  .layouts = "process telemetry device_use allocator",
                                  .tracks = reading->wanted,
                                  .range = &range,
                                  .fineness = { resolution_at, reading } };
    visitor.side_by_side = assign_followers(courses, reading, &range);
    reading->ranged = range.from > 0;
    int result = fl_reader_scan(facts->reader, &visitor);
    bool again = false;
    for (size_t i = 0; i < facts->run->track_count && reading->ranged; i++) {
        reading->wanted[i] &= reading->followers[i].value == FL_UNKNOWN;
        reading->followers[i].passed_over = false;
        again |= reading->wanted[i];
    }
    reading->ranged = false;
    range.from = 0;
    return result || !again ? result : fl_reader_scan(facts->reader, &visitor);
}

int fl_courses_read(struct fl_courses *courses, const struct fl_facts *facts, bool closing)
{
    if (!courses->count)
        return 0;
    size_t tracks = facts->run->track_count;
    struct reading reading = { calloc(tracks, sizeof *reading.followers),
                               calloc(tracks, sizeof *reading.wanted),
                               calloc(facts->node_count + 1, sizeof *reading.first_tracks), false };
    bool ready = reading.followers && reading.wanted && reading.first_tracks;
    for (size_t i = 0; ready && i < tracks; i++)
        reading.first_tracks[facts->run->tracks[i]->stream + 1]++;
    for (size_t i = 0; ready && i < facts->node_count; i++)
        reading.first_tracks[i + 1] += reading.first_tracks[i];
    int result = ready ? lay_cells(courses, closing) : -ENOMEM;
    result = result ? result : scan(courses, facts, &reading);
    for (size_t i = 0; i < courses->count && !result; i++)
        finish(&courses->items[i], reading.followers);
    free(reading.followers);
    free(reading.wanted);
    free(reading.first_tracks);
    return result;
}

void fl_courses_free(struct fl_courses *courses)
{
    free(courses->items);
    free(courses->edges);
    free(courses->cells);
}
