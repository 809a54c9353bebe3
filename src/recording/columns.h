/* A table of numbers, stored column by column. recording/column_reader.h reads it. */
#ifndef FL_COLUMNS_H
#define FL_COLUMNS_H
#include "recording/wire.h"

enum {
    FL_WIDEST_PACKED = 56
};

enum fl_column_mode {
    FL_COLUMN_UNKNOWN,
    FL_COLUMN_CONSTANT,
    FL_COLUMN_DELTAS,
    FL_COLUMN_PACKED,
    FL_COLUMN_RELATIVE,
};

/* `cells` holds row after row. There is at least one. */
void fl_put_columns(struct fl_buffer *out, const int64_t *cells, size_t rows, size_t width);
/* Several times as fast, and not as small. */
void fl_put_columns_hastily(struct fl_buffer *out, const int64_t *cells, size_t rows, size_t width);
#endif
