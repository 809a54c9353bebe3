/* For the files that define tables. */
#ifndef FL_FILLING_H
#define FL_FILLING_H
#include "analysis/whereabouts.h"
#include "base/array.h"
#include "formats/tables/table.h"

struct fl_filling {
    struct fl_table_source *source;
    const struct fl_facts *facts;
    const struct fl_table *table;
    struct fl_row_sink sink;
    int64_t rows;
    bool stopped, failed;
    struct fl_buffer attributes;
    void *state; /* the table's own */
};

#define FL_INTEGER_CELL(value)                                                                     \
    {                                                                                              \
        .number = (value)                                                                          \
    }
#define FL_REAL_CELL(value)                                                                        \
    {                                                                                              \
        .number = fl_real_to_number(value), .real = true                                           \
    }
#define FL_FLAG_CELL(value)                                                                        \
    {                                                                                              \
        .number = (value) != 0                                                                     \
    }
#define FL_TEXT_CELL(value)                                                                        \
    {                                                                                              \
        .text = (value)                                                                            \
    }

/* Groups of columns, each with its cells. */
#define FL_TIME_COLUMNS                                                                            \
    { "time_ns", FL_CELL_INTEGER },                                                                \
    {                                                                                              \
        "unix_ns", FL_CELL_INTEGER                                                                 \
    }
#define FL_TIME_CELLS(filling, time)                                                               \
    FL_INTEGER_CELL(time), FL_INTEGER_CELL(fl_unix_time((filling), (time)))
#define FL_OWNER_COLUMNS                                                                           \
    { "host", FL_CELL_LABEL }, { "rank", FL_CELL_INTEGER },                                        \
    {                                                                                              \
        "pid", FL_CELL_INTEGER                                                                     \
    }
#define FL_OWNER_CELLS(where)                                                                      \
    FL_TEXT_CELL((where)->host), FL_INTEGER_CELL((where)->rank), FL_INTEGER_CELL((where)->pid)
#define FL_LINE_COLUMNS                                                                            \
    { "file", FL_CELL_LABEL },                                                                     \
    {                                                                                              \
        "line", FL_CELL_INTEGER                                                                    \
    }
#define FL_LINE_CELLS(at)                                                                          \
    FL_TEXT_CELL(fl_text_or_null((at)->file)),                                                     \
        FL_INTEGER_CELL((at)->line ? (int64_t)(at)->line : FL_UNKNOWN)
#define FL_PLACE_COLUMNS                                                                           \
    FL_LINE_COLUMNS,                                                                               \
    {                                                                                              \
        "function", FL_CELL_LABEL                                                                  \
    }
#define FL_PLACE_CELLS(at) FL_LINE_CELLS(at), FL_TEXT_CELL(fl_text_or_null((at)->function))

/* After the columns come designators: `.fill`, and those of its `.visitor`. */
#define FL_DEFINE_TABLE(table, list, ...)                                                          \
    _Static_assert(FL_COUNT(list) <= FL_MAX_TABLE_COLUMNS, "too many columns");                    \
    const struct fl_table fl_##table##_table = {                                                   \
        .name = #table, .columns = (list), .column_count = FL_COUNT(list), __VA_ARGS__             \
    }

/* Gives a row, which must have a cell for each of the columns. */
#define FL_GIVE_ROW(filling, columns, ...)                                                         \
    do {                                                                                           \
        const struct fl_cell row_cells[] = { __VA_ARGS__ };                                        \
        _Static_assert(FL_COUNT(row_cells) == FL_COUNT(columns), "a cell for each column");        \
        fl_give_row((filling), row_cells);                                                         \
    } while (0)

static inline void fl_give_row(struct fl_filling *filling, const struct fl_cell *cells)
{
    filling->rows++;
    filling->stopped = filling->stopped || !filling->sink.take(filling->sink.context, cells);
}

static inline int64_t fl_unix_time(const struct fl_filling *filling, int64_t time)
{
    int64_t origin = filling->facts->run->wall_origin;
    return origin == FL_UNKNOWN || time == FL_UNKNOWN ? FL_UNKNOWN : fl_saturated_sum(origin, time);
}

static inline const struct fl_whereabouts *fl_where(const struct fl_filling *filling,
                                                    const struct fl_track *track)
{
    return &filling->source->whereabouts[track->index];
}

/* Scans with the table's visitor, and the filling as the context. */
int fl_filling_scan(struct fl_filling *filling);
/* The attributes as a JSON object, without those in the list `except` (NULL-ended, or NULL); or
 * NULL if none is left. It lasts until the next call. */
const char *fl_attributes_text(struct fl_filling *filling, struct fl_attrs attrs,
                               const char *const *except);
/* NULL when out of memory. */
const struct fl_analysis *fl_filling_analysis(struct fl_filling *filling);
/* Notes that part of this table was thinned, if it was. */
void fl_note_thinning(struct fl_filling *filling, const char *consequence);
/* Notes that the rows so far are fewer than `count`, if they are. */
void fl_note_totals(struct fl_filling *filling, int64_t count, const struct fl_table *totals);

extern const struct fl_table fl_series_table, fl_spans_table, fl_scopes_table, fl_work_table,
    fl_work_totals_table, fl_marks_table, fl_output_table, fl_samples_table, fl_heap_table,
    fl_tracks_table, fl_processes_table, fl_findings_table, fl_runs_table;
#endif
