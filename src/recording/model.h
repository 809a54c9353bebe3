/* The data model that every source produces and every analysis and view consumes. Tracks carry
 * rows of series, marks and lines of output; docs/format.md says how they are stored. */
#ifndef FL_MODEL_H
#define FL_MODEL_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/units.h"
#include "recording/scope.h"
#include "recording/stacks.h"

enum fl_attr_type {
    FL_ATTR_NUMBER,
    FL_ATTR_TEXT,
    FL_ATTR_TIME, /* on the stream's clock when written, on the run's when read */
    FL_ATTR_REAL, /* as from fl_real_to_number */
    FL_ATTR_FLAG, /* 0 or 1 */
};

struct fl_attr {
    const char *key;
    enum fl_attr_type type;
    int64_t number;
    const char *text;
};

/* Attributes with FL_UNKNOWN or NULL for a value are not stored. */
#define FL_NUMBER(key, value) ((struct fl_attr){ (key), FL_ATTR_NUMBER, (value), NULL })
#define FL_TIME(key, value) ((struct fl_attr){ (key), FL_ATTR_TIME, (value), NULL })
#define FL_TEXT(key, value) ((struct fl_attr){ (key), FL_ATTR_TEXT, 0, (value) })
#define FL_REAL(key, value)                                                                        \
    ((struct fl_attr){ (key), FL_ATTR_REAL, fl_real_to_number(value), NULL })
#define FL_FLAG(key, value) ((struct fl_attr){ (key), FL_ATTR_FLAG, (value) != 0, NULL })

/* Doubles are stored as integers of the same order, and NaN as FL_UNKNOWN. */
int64_t fl_real_to_number(double real);
double fl_number_to_real(int64_t number);

/* A borrowed list of attributes. */
struct fl_attrs {
    const struct fl_attr *items;
    size_t count;
};
#define FL_ATTRS(...)                                                                              \
    ((struct fl_attrs){ (struct fl_attr[]){ __VA_ARGS__ },                                         \
                        sizeof((struct fl_attr[]){ __VA_ARGS__ }) / sizeof(struct fl_attr) })

/* A number or time, or FL_UNKNOWN. */
int64_t fl_attrs_number(struct fl_attrs attrs, const char *key);
/* Text, or `fallback`. */
const char *fl_attrs_text(struct fl_attrs attrs, const char *key, const char *fallback);

/* Something that lasts and is measured: a host, job, process, thread, cgroup and so on. */
struct fl_track {
    uint32_t id, parent; /* within the stream; 0 is none */
    const char *kind;
    struct fl_attrs attrs;           /* the latest value of each */
    const struct fl_open_span *open; /* as last seen, outermost first */
    size_t open_count;
    size_t stream; /* set by the reader: which stream of the run it came from */
    size_t index;  /* set by the reader: its place among all the run's tracks */
};

/* NULL, as the parent of a root, is of no kind. */
static inline bool fl_track_is(const struct fl_track *track, const char *kind)
{
    return track && strcmp(track->kind, kind) == 0;
}

/* One series. A value holds until the track's next row, and may be FL_UNKNOWN. */
struct fl_column {
    const char *name, *unit;
    bool counter; /* accumulates, and never falls */
    bool real;    /* its values are as from fl_real_to_number */
};

/* Series that are sampled together. */
struct fl_layout {
    const char *name;
    const struct fl_column *columns;
    size_t column_count;
};

/* Consecutive samples of one layout on one track. */
struct fl_rows {
    const struct fl_track *track;
    const struct fl_layout *layout;
    size_t count;
    const int64_t *times;
    const int64_t *cells;            /* column after column, `count` values each; or NULL, and */
    struct fl_column_reader *stored; /* each is decoded when one of these functions asks for it */
};

/* The values of the layout's column at `index`. */
const int64_t *fl_rows_values(const struct fl_rows *rows, size_t index);
/* The values of the named column, or NULL if the layout has none. */
const int64_t *fl_rows_column(const struct fl_rows *rows, const char *name);
/* Its value in one row, or FL_UNKNOWN. */
int64_t fl_rows_cell(const struct fl_rows *rows, const char *name, size_t row);
/* Its last value, or FL_UNKNOWN. */
int64_t fl_rows_latest(const struct fl_rows *rows, const char *name);
/* The most in it, or `so_far` if that is more. */
int64_t fl_rows_highest(const struct fl_rows *rows, const char *name, int64_t so_far);

/* Stands in for the scopes that there is no room to tell apart. */
extern const struct fl_scope fl_other_scopes;

/* Spans of one track, in the order in which they ended. */
struct fl_spans {
    const struct fl_track *track;
    const struct fl_span *items;
    size_t count;
    const struct fl_scope *scopes; /* by fl_span.scope */
    size_t scope_count;
    const struct fl_span_attrs {
        size_t span; /* its index; ascending */
        struct fl_attrs attrs;
    } * attrs;
    size_t attrs_count;
};

/* Something that happened at one moment. */
struct fl_mark {
    const struct fl_track *track;
    int64_t time;
    const char *name;
    struct fl_attrs attrs;
};

/* One line of output, without its newline. It holds no NUL but may be invalid UTF-8. */
struct fl_line {
    const struct fl_track *track;
    int64_t time;
    const char *text;
};
#endif
