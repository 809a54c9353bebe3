/* Reduces a table's rows to at most three for each stretch of time, keeping every extreme. */
#ifndef FL_BUCKET_H
#define FL_BUCKET_H
#include "recording/batch.h"

/* The start of the stretch that holds `time`. Its `width` is a power of two. */
static inline int64_t fl_bucket_start(int64_t time, int64_t width)
{
    return (int64_t)((uint64_t)time & -(uint64_t)width);
}

/* Takes one of `rows`, first flushing the table's bucket if it is for an earlier stretch. False
 * when out of memory. */
bool fl_bucket_add(struct fl_batch *batch, struct fl_table *table, const struct fl_rows *rows,
                   size_t row, int64_t width);
/* Moves what the table's bucket holds into the batch. False when out of memory. */
bool fl_bucket_flush(struct fl_batch *batch, struct fl_table *table);
#endif
