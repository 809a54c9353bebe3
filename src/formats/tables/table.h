/* The tidy tables of a run, from which CSV, JSON, Parquet and floodline.load all come.
 * docs/tables.md describes their columns. */
#ifndef FL_TABLE_H
#define FL_TABLE_H
#include "analysis/analysis.h"

enum fl_cell_type {
    FL_CELL_INTEGER,
    FL_CELL_REAL,
    FL_CELL_NUMBER, /* either of those, row by row */
    FL_CELL_FLAG,
    FL_CELL_LABEL, /* text that repeats */
    FL_CELL_TEXT,
    FL_CELL_JSON, /* text that is an object, on one line */
};

static inline bool fl_cell_is_text(enum fl_cell_type type)
{
    return type >= FL_CELL_LABEL;
}

/* Unknown is FL_UNKNOWN or NULL. Text may be invalid UTF-8. */
struct fl_cell {
    union {
        int64_t number;
        const char *text;
    };
    bool real; /* as from fl_real_to_number */
};

struct fl_table_column {
    const char *name;
    enum fl_cell_type type;
};

enum {
    FL_MAX_TABLE_COLUMNS = 40,
    FL_TABLE_COUNT = 13,
};

struct fl_filling;

struct fl_table {
    const char *name;
    const struct fl_table_column *columns; /* one is called "host" */
    size_t column_count;
    int (*fill)(struct fl_filling *filling);
    struct fl_visitor visitor; /* of the scan that `fill` makes, if it makes one */
};
extern const struct fl_table *const fl_tables[FL_TABLE_COUNT];

struct fl_table_choice {
    const struct fl_table *items[FL_TABLE_COUNT];
    size_t count;
};
/* Adds those that a list such as "series,spans" names, or all if it is NULL. 0 or -EINVAL. */
int fl_choose_tables(struct fl_table_choice *choice, const char *list, struct fl_error *error);

/* What the tables of one run share. Start with its facts and, if wanted, a progress line. */
struct fl_table_source {
    const struct fl_facts *facts;
    struct fl_progress *progress;
    char *notes[FL_TABLE_COUNT]; /* what the tables so far lack */
    size_t note_count;
    struct fl_analysis *analysis;
    struct fl_whereabouts *whereabouts;
};

struct fl_row_sink {
    bool (*take)(void *context, const struct fl_cell *cells); /* false: it wants no more */
    void *context;
};

/* Gives every row, in memory that does not grow with their number. 0 or -ENOMEM. */
int fl_table_fill(struct fl_table_source *source, const struct fl_table *table,
                  struct fl_row_sink sink);
/* Says the notes on standard error. */
void fl_table_source_say_notes(const struct fl_table_source *source);
void fl_table_source_free(struct fl_table_source *source);

/* Appends a known number in full, or a finite real in as few digits as bring it back. */
void fl_put_cell_number(struct fl_buffer *out, struct fl_cell cell);
/* As a field of a CSV file, which no spreadsheet takes for a formula. */
void fl_put_csv_text(struct fl_buffer *out, const char *text);
#endif
