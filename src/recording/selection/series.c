/* Series in a window: each begins with the value that held at its start, and counters and peaks
 * count from there. */
#include <stdlib.h>

#include "recording/clocks/drift.h"
#include "recording/selection/selector.h"

/* Columns that sum up a stretch of time, of which the window may have only a part. */
static const struct summary {
    const char *layout, *level, *high, *peak;
} summaries[] = {
    { "job", "memory", "high", "peak" }, { "allocator", "allocated", "high", "peak" },
    { "process", "rss", "", "hwm" },     { "cgroup", "usage", "", "peak" },
    { "gpu_heap", "live", "high", "" },
};

enum {
    ABSENT = FL_MAX_COLUMNS
};

struct fl_series {
    struct fl_series *next; /* of the same track */
    const struct fl_layout *layout;
    size_t level, high, peak; /* columns, or ABSENT */
    bool held;
    size_t delivered;              /* rows, in the scan in hand */
    int64_t recorded_peak, so_far; /* likewise */
    int64_t values[];              /* at the window's start, if `held` */
};

static size_t column_of(const struct fl_layout *layout, const char *name)
{
    for (size_t i = 0; i < layout->column_count; i++)
        if (strcmp(layout->columns[i].name, name) == 0)
            return i;
    return ABSENT;
}

static struct fl_series *series_of(struct fl_pass *pass, const struct fl_rows *rows)
{
    const struct fl_layout *layout = rows->layout;
    struct fl_series **link = &fl_choice_of(rows->track)->series;
    while (*link && (*link)->layout != layout)
        link = &(*link)->next;
    if (*link)
        return *link;
    struct fl_series *series = malloc(sizeof *series + layout->column_count * sizeof(int64_t));
    pass->selector->failed |= !series;
    if (!series)
        return NULL;
    *series =
        (struct fl_series){ .layout = layout, .level = ABSENT, .high = ABSENT, .peak = ABSENT };
    for (size_t i = 0; i < FL_COUNT(summaries); i++) {
        if (strcmp(summaries[i].layout, layout->name) == 0) {
            series->level = column_of(layout, summaries[i].level);
            series->high = column_of(layout, summaries[i].high);
            series->peak = column_of(layout, summaries[i].peak);
        }
    }
    return *link = series;
}

void fl_series_free(struct fl_series *series)
{
    for (struct fl_series *next; series; series = next) {
        next = series->next;
        free(series);
    }
}

static size_t rows_until(const struct fl_rows *rows, int64_t time)
{
    size_t count = rows->count;
    while (count && rows->times[count - 1] > time)
        count--;
    return count;
}

static void remember(void *context, const struct fl_rows *rows)
{
    struct fl_pass *pass = context;
    size_t before = rows_until(rows, pass->selector->from);
    struct fl_series *series =
        before && !fl_choice_of(rows->track)->left_out ? series_of(pass, rows) : NULL;
    if (!series)
        return;
    for (size_t i = 0; i < rows->layout->column_count; i++) {
        const int64_t *column = fl_rows_values(rows, i);
        size_t row = before - 1;
        /* A counter that could not be read just then had still counted. */
        while (row && rows->layout->columns[i].counter && column[row] == FL_UNKNOWN)
            row--;
        if (!series->held || !rows->layout->columns[i].counter || column[row] != FL_UNKNOWN)
            series->values[i] = column[row];
    }
    series->held = true;
}

struct search {
    size_t first_block;
    const struct fl_stream *stream;
    int64_t until;
};

static bool tells_nothing(const void *context, size_t at, const struct fl_block *block)
{
    const struct search *search = context;
    return at < search->first_block ||
           fl_stream_run_time(search->stream, block->first) > search->until;
}

void fl_series_find_held(struct fl_pass *pass)
{
    const struct fl_stream *stream = pass->stream;
    struct search search = { 0, stream, pass->selector->from };
    /* A segment opens with the last rows of all before it. Where there is damage, it may not. */
    for (size_t at = 0, before = 0; !stream->gap_count && at < stream->block_count; at++) {
        const struct fl_stream_block *block = &stream->blocks[at];
        if (block->found.block.kind != FL_BLOCK_CARRIED)
            continue;
        bool opens = stream->blocks[search.first_block].file != block->file;
        if (fl_stream_run_time(stream, block->found.block.last) > search.until) {
            search.first_block = opens ? search.first_block : before;
            break;
        }
        if (opens) {
            before = search.first_block;
            search.first_block = at;
        }
    }
    fl_pass_scan(pass, &(struct fl_visitor){ .rows = remember, .context = pass },
                 (struct fl_block_test){ tells_nothing, &search });
}

int64_t fl_series_held(const struct fl_track *track, const char *column)
{
    for (const struct fl_series *series = fl_choice_of(track)->series; series;
         series = series->next)
        if (series->held && column_of(series->layout, column) != ABSENT)
            return series->values[column_of(series->layout, column)];
    return FL_UNKNOWN;
}

/* A recorded peak belongs to the window only where it changes. */
static void restart_peak(struct fl_series *series, int64_t *cells, size_t count)
{
    int64_t *peaks = cells + series->peak * count;
    bool falls = !series->layout->columns[series->peak].counter; /* as at exec */
    for (size_t row = 0; row < count; row++) {
        if (peaks[row] == FL_UNKNOWN)
            continue;
        if (series->recorded_peak != FL_UNKNOWN && peaks[row] != series->recorded_peak)
            series->so_far = falls ? peaks[row] : fl_max(series->so_far, peaks[row]);
        series->recorded_peak = peaks[row];
        if (series->level != ABSENT)
            series->so_far = fl_max(series->so_far, cells[series->level * count + row]);
        if (series->high != ABSENT)
            series->so_far = fl_max(series->so_far, cells[series->high * count + row]);
        peaks[row] = series->so_far;
    }
}

static void restart_counter(int64_t *values, size_t count, int64_t base, bool real)
{
    for (size_t row = 0; base != FL_UNKNOWN && row < count; row++) {
        if (values[row] != FL_UNKNOWN && real)
            values[row] =
                fl_real_to_number(fl_number_to_real(values[row]) - fl_number_to_real(base));
        else if (values[row] != FL_UNKNOWN)
            values[row] = fl_max(fl_saturated_sum(values[row], -base), 0);
    }
}

static void deliver(struct fl_pass *pass, struct fl_series *series, const struct fl_rows *rows,
                    size_t first, size_t count)
{
    const struct fl_layout *layout = rows->layout;
    if (!FL_RESERVE(pass->cells, pass->cell_capacity, count * layout->column_count + 1)) {
        pass->selector->failed = true;
        return;
    }
    for (size_t i = 0; i < layout->column_count; i++) {
        int64_t *values = pass->cells + i * count;
        memcpy(values, fl_rows_values(rows, i) + first, count * sizeof *values);
        if (series->held && layout->columns[i].counter && i != series->peak)
            restart_counter(values, count, series->values[i], layout->columns[i].real);
    }
    if (series->held && !series->delivered && series->high != ABSENT && series->level != ABSENT)
        pass->cells[series->high] = pass->cells[series->level];
    if (series->held && series->peak != ABSENT)
        restart_peak(series, pass->cells, count);
    struct fl_rows part = { rows->track, layout, count, rows->times + first, pass->cells, NULL };
    fl_job_sum_apply(pass, &part, series->delivered);
    series->delivered += count;
    fl_choice_of(rows->track)->has_rows = true;
    pass->visitor->rows(pass->visitor->context, &part);
}

void fl_series_begin(struct fl_pass *pass)
{
    const struct fl_catalog *catalog = &pass->stream->catalog;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct fl_track *track = &catalog->entries[i]->track;
        for (struct fl_series *series = fl_choice_of(track)->series; series;
             series = series->next) {
            series->delivered = 0;
            series->recorded_peak = series->so_far = FL_UNKNOWN;
            struct fl_rows held = { track, series->layout, 1, &pass->selector->from, series->values,
                                    NULL };
            if (series->held && fl_visitor_takes(pass->visitor, track, series->layout))
                deliver(pass, series, &held, 0, 1);
        }
    }
}

void fl_series_take(void *context, const struct fl_rows *rows)
{
    struct fl_pass *pass = context;
    if (fl_choice_of(rows->track)->left_out)
        return;
    size_t first = 0, end = rows_until(rows, pass->selector->to);
    while (first < end && rows->times[first] <= pass->selector->from)
        first++;
    struct fl_series *series = first < end ? series_of(pass, rows) : NULL;
    if (series)
        deliver(pass, series, rows, first, end - first);
}
