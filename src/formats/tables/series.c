/* The tables of series, marks and output. */
#include <stdlib.h>

#include "formats/tables/filling.h"
#include "recording/dictionary.h"

static const struct fl_table_column series_columns[] = {
    FL_TIME_COLUMNS,
    FL_OWNER_COLUMNS,
    { "gpu", FL_CELL_INTEGER },
    { "track", FL_CELL_LABEL },
    { "metric", FL_CELL_LABEL },
    { "unit", FL_CELL_LABEL },
    { "value", FL_CELL_NUMBER },
};

/* A value holds until the next, so a row says when it stops being known, and no row repeats that.
 */
struct series_state {
    struct fl_dictionary series; /* a track's index, then a metric */
    bool *known;                 /* by series, at its last row */
    size_t capacity;
};

/* Leaves the metric in the scratch buffer, after the track's index. NULL when out of memory. */
static bool *find_series(struct series_state *state, const struct fl_rows *rows,
                         const struct fl_column *column)
{
    struct fl_buffer *key = &state->series.scratch;
    const char *name = column->name;
    if (strcmp(rows->layout->name, "counter") == 0)
        name = fl_attrs_text(rows->track->attrs, "name", name);
    fl_buffer_clear(key);
    fl_buffer_append(key, &rows->track->index, sizeof rows->track->index);
    fl_buffer_puts(key, rows->layout->name);
    fl_buffer_byte(key, '.');
    fl_buffer_puts(key, name);
    size_t count = state->series.count;
    if (key->failed || !FL_RESERVE(state->known, state->capacity, count + 1))
        return NULL;
    state->known[count] = false;
    uint32_t id = fl_dictionary_id(&state->series, key->data, key->len, true);
    return id == FL_NO_ID ? NULL : &state->known[id];
}

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct fl_filling *filling = context;
    struct series_state *state = filling->state;
    const struct fl_whereabouts *where = fl_where(filling, rows->track);
    for (size_t c = 0; c < rows->layout->column_count && !filling->stopped; c++) {
        const struct fl_column *column = &rows->layout->columns[c];
        const int64_t *values = fl_rows_values(rows, c);
        bool *known = find_series(state, rows, column);
        filling->failed |= !known;
        for (size_t i = 0; known && i < rows->count; i++) {
            if (values[i] == FL_UNKNOWN && !*known && !column->real) /* a real's is a NaN */
                continue;
            *known = values[i] != FL_UNKNOWN;
            FL_GIVE_ROW(filling, series_columns, FL_TIME_CELLS(filling, rows->times[i]),
                        FL_OWNER_CELLS(where), FL_INTEGER_CELL(where->gpu),
                        FL_TEXT_CELL(where->name.data),
                        FL_TEXT_CELL(state->series.scratch.data + sizeof rows->track->index),
                        FL_TEXT_CELL(fl_text_or_null(column->unit)),
                        { .number = values[i], .real = column->real });
        }
    }
}

static int fill_series(struct fl_filling *filling)
{
    struct series_state state = { 0 };
    filling->state = &state;
    int result = fl_filling_scan(filling);
    fl_note_thinning(filling, "so its rows are minima and maxima");
    fl_dictionary_free(&state.series);
    free(state.known);
    return result;
}

FL_DEFINE_TABLE(series, series_columns, .fill = fill_series, .visitor.rows = take_rows);

static const struct fl_table_column mark_columns[] = {
    FL_TIME_COLUMNS,
    FL_OWNER_COLUMNS,
    { "gpu", FL_CELL_INTEGER },
    { "track", FL_CELL_LABEL },
    { "name", FL_CELL_LABEL },
    { "text", FL_CELL_TEXT },
    { "attributes", FL_CELL_JSON },
};

static void take_mark(void *context, const struct fl_mark *mark)
{
    struct fl_filling *filling = context;
    const struct fl_whereabouts *where = fl_where(filling, mark->track);
    const char *text = fl_attrs_text(mark->attrs, "text", NULL);
    const char *const shown[] = { text ? "text" : NULL, NULL };
    FL_GIVE_ROW(filling, mark_columns, FL_TIME_CELLS(filling, mark->time), FL_OWNER_CELLS(where),
                FL_INTEGER_CELL(where->gpu), FL_TEXT_CELL(where->name.data),
                FL_TEXT_CELL(mark->name), FL_TEXT_CELL(text),
                FL_TEXT_CELL(fl_attributes_text(filling, mark->attrs, shown)));
}

static int fill_marks(struct fl_filling *filling)
{
    int result = fl_filling_scan(filling);
    fl_note_thinning(filling, "so some of its marks may be gone");
    return result;
}

FL_DEFINE_TABLE(marks, mark_columns, .fill = fill_marks, .visitor.mark = take_mark);

static const struct fl_table_column output_columns[] = {
    FL_TIME_COLUMNS,
    FL_OWNER_COLUMNS,
    { "stream", FL_CELL_LABEL },
    { "text", FL_CELL_TEXT },
};

static void take_line(void *context, const struct fl_line *line)
{
    struct fl_filling *filling = context;
    FL_GIVE_ROW(filling, output_columns, FL_TIME_CELLS(filling, line->time),
                FL_OWNER_CELLS(fl_where(filling, line->track)),
                FL_TEXT_CELL(fl_attrs_text(line->track->attrs, "name", "output")),
                FL_TEXT_CELL(line->text));
}

static int fill_output(struct fl_filling *filling)
{
    int result = fl_filling_scan(filling);
    fl_note_thinning(filling, "so some of its lines may be gone");
    return result;
}

FL_DEFINE_TABLE(output, output_columns, .fill = fill_output, .visitor.line = take_line);
