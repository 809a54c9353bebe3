/* Narrows each rise's window, reading it again in finer cells, until a cell is one sample. */
#include <errno.h>
#include <stdlib.h>

#include "analysis/first_cause/rise.h"

enum {
    MOST_READINGS = 4, /* enough for a year of milliseconds */
    SURE_PARTS = 10,   /* a leap that lacks less than one such part of a stage is all of it */
};

static bool is_fine(const struct fl_course *window)
{
    return fl_cell_begin(window, 1) - window->from <= window->interval / 2;
}

/* The last cell in which the rank had not risen, or the first. */
static size_t last_low_cell(const struct fl_course *window, const struct fl_rise *rise)
{
    size_t cell = rise->first_above ? 0 : window->count - 1;
    if (rise->first_above)
        while (cell + 1 < window->count && window->cells[cell + 1].high <= rise->level)
            cell++;
    else
        while (cell && window->cells[cell].low > rise->level)
            cell--;
    return cell;
}

/* A series of changes was still low a sample before; a tracker's, when it was last read. */
static int64_t last_seen_low(const struct fl_course *window, const struct fl_rise *rise)
{
    if (!window->sampled)
        return rise->time - window->interval;
    const struct fl_course *whole = rise->course;
    for (size_t i = fl_cell_at(window, rise->time) + 1; i--;)
        if (window->cells[i].time != FL_UNKNOWN && window->cells[i].time < rise->time)
            return window->cells[i].time;
    for (size_t i = fl_cell_at(whole, rise->time) + 1; i--;)
        if (whole->cells[i].time != FL_UNKNOWN && whole->cells[i].time < rise->time)
            return whole->cells[i].time;
    return whole->from;
}

static void take_sample(struct fl_rise *rise, const struct fl_course *window, size_t low)
{
    size_t high = low;
    while (high + 1 < window->count && window->cells[high].high <= rise->level)
        high++;
    const struct fl_cell *cell = &window->cells[high];
    if (cell->high <= rise->level || cell->time == FL_UNKNOWN)
        return;
    rise->time = rise->latest = cell->time;
    rise->earliest = last_seen_low(window, rise);
    int64_t leap = cell->high - window->cells[low].low;
    if (llabs(leap - rise->stage_bytes) > rise->stage_bytes / SURE_PARTS)
        return;
    if (rise->bytes - rise->stage_bytes <= rise->stage_bytes / SURE_PARTS)
        rise->bytes = leap;
    rise->stage_bytes = leap;
    rise->until = rise->time;
}

static void narrow(struct fl_rise *rise, const struct fl_course *window)
{
    size_t low = last_low_cell(window, rise);
    if (is_fine(window)) {
        take_sample(rise, window, low);
        rise->window.to = FL_UNKNOWN;
        return;
    }
    rise->window.from = fl_max(
        fl_cell_begin(window, low) - window->interval - fl_cell_blur(window, low), window->from);
    rise->window.to = fl_cell_begin(window, low + 2 < window->count ? low + 2 : window->count) - 1;
}

static int read_windows(struct fl_rise *rises, size_t count, const struct fl_facts *facts,
                        enum fl_memory_kind memory)
{
    struct fl_courses windows = { .memory = memory, .items = calloc(count, sizeof *windows.items) };
    if (!windows.items)
        return -ENOMEM;
    for (const struct fl_rise *rise = rises; rise < rises + count; rise++) {
        if (rise->window.to < rise->window.from)
            continue;
        struct fl_course *window = &windows.items[windows.count++];
        *window = *rise->course;
        window->from = rise->window.from;
        window->to = rise->window.to;
    }
    int result = fl_courses_read(&windows, facts, false);
    const struct fl_course *window = windows.items;
    for (struct fl_rise *rise = rises; rise < rises + count && !result; rise++)
        if (rise->window.to >= rise->window.from)
            narrow(rise, window++);
    fl_courses_free(&windows);
    return result;
}

/* Thinned rows are the extremes of a stretch, in either order. */
static void allow_for_doubt(struct fl_rise *rise)
{
    const struct fl_stream_info *stream = rise->course->rank->main->node->stream;
    int64_t life = rise->course->to - rise->course->from;
    int64_t thinned = rise->earliest < stream->thinned_until
                          ? fl_min(fl_max(stream->thinned_resolution, 0), life)
                          : 0;
    rise->earliest -= rise->early + thinned;
    rise->latest += rise->late + thinned;
    rise->until = fl_max(rise->until, rise->time);
}

int fl_time_rises(struct fl_rise *rises, size_t count, const struct fl_facts *facts,
                  enum fl_memory_kind memory)
{
    int result = 0;
    for (int i = 0; i < MOST_READINGS && count && !result; i++)
        result = read_windows(rises, count, facts, memory);
    for (size_t i = 0; i < count; i++)
        allow_for_doubt(&rises[i]);
    return result;
}
