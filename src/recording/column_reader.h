/* Reads what recording/columns.h stores, each column only when it is asked for. */
#ifndef FL_COLUMN_READER_H
#define FL_COLUMN_READER_H
#include "recording/wire.h"

struct fl_stored_column {
    struct fl_cursor differences;
    uint64_t first, step, least;
    uint32_t base; /* the column that this one is added to; or its own index */
    uint8_t mode, width;
    bool decoded;
};

struct fl_column_reader {
    int64_t *cells; /* column after column */
    size_t rows;
    bool failed; /* a column proved malformed, and has meaningless values */
    struct fl_stored_column columns[FL_MAX_COLUMNS + 1];
};

/* Passes over `width` columns of `rows` values, at least one, and notes where each is. `cells` has
 * room for all. The reader is of no use if `in` has failed. */
void fl_columns_locate(struct fl_column_reader *reader, struct fl_cursor *in, int64_t *cells,
                       size_t rows, size_t width);
const int64_t *fl_columns_get(struct fl_column_reader *reader, size_t index);
/* True, with the value, if a column is stored as one that does not change. */
bool fl_columns_constant(const struct fl_column_reader *reader, size_t index, int64_t *value);

/* All at once, without a reader. */
void fl_get_columns(struct fl_cursor *in, int64_t *cells, size_t rows, size_t width);
#endif
