#include "recording/bucket.h"

#include <stdlib.h>

#include "recording/wire.h"

enum {
    FIRST,
    MIDDLE,
    LAST,
    KEPT_ROWS
};

struct summary {
    int64_t values[KEPT_ROWS];
    int64_t low, high; /* FL_UNKNOWN if every value was */
    bool high_is_later;
};

struct fl_bucket {
    size_t rows;
    int64_t times[KEPT_ROWS];
    struct summary columns[];
};

static void note_value(struct summary *summary, int64_t value)
{
    summary->values[LAST] = value;
    if (value == FL_UNKNOWN)
        return;
    if (summary->low == FL_UNKNOWN || value < summary->low) {
        summary->low = value;
        summary->high_is_later = false;
    }
    if (value > summary->high) {
        summary->high = value;
        summary->high_is_later = true;
    }
}

bool fl_bucket_add(struct fl_batch *batch, struct fl_table *table, const struct fl_rows *rows,
                   size_t row, int64_t width)
{
    size_t columns = table->width - 1;
    if (!table->bucket)
        table->bucket = calloc(1, sizeof(struct fl_bucket) + columns * sizeof(struct summary));
    struct fl_bucket *bucket = table->bucket;
    int64_t time = rows->times[row], start = fl_bucket_start(time, width);
    if (!bucket || (bucket->times[FIRST] < start && !fl_bucket_flush(batch, table)))
        return false;
    /* The middle row is the latest of the first half, but neither the first nor the last. */
    bool new_middle = bucket->rows <= 2 || bucket->times[LAST] <= start + width / 2;
    if (!bucket->rows)
        bucket->times[FIRST] = time;
    if (new_middle)
        bucket->times[MIDDLE] = bucket->times[LAST];
    bucket->times[LAST] = time;
    for (size_t i = 0; i < columns; i++) {
        struct summary *summary = &bucket->columns[i];
        int64_t value = fl_rows_values(rows, i)[row];
        if (!bucket->rows)
            *summary = (struct summary){ { value }, FL_UNKNOWN, FL_UNKNOWN, false };
        if (new_middle)
            summary->values[MIDDLE] = summary->values[LAST];
        note_value(summary, value);
    }
    bucket->rows++;
    return true;
}

static void replace_by_extremes(struct summary *summary, bool counter)
{
    /* A counter's ends are its extremes already, and its true middle keeps its rate true. */
    if (counter && summary->values[FIRST] == summary->low && summary->values[LAST] == summary->high)
        return;
    summary->values[FIRST] = summary->high_is_later ? summary->low : summary->high;
    summary->values[MIDDLE] = summary->high_is_later ? summary->high : summary->low;
}

bool fl_bucket_flush(struct fl_batch *batch, struct fl_table *table)
{
    struct fl_bucket *bucket = table->bucket;
    if (!bucket)
        return true;
    const struct fl_layout *layout = fl_catalog_layout(&batch->catalog, table->layout_id);
    size_t rows = bucket->rows;
    bucket->rows = 0;
    for (size_t i = 0; rows > KEPT_ROWS && i < layout->column_count; i++)
        replace_by_extremes(&bucket->columns[i], layout->columns[i].counter);
    const bool wanted[KEPT_ROWS] = { [FIRST] = rows > 1, [MIDDLE] = rows > 2, [LAST] = rows > 0 };
    for (size_t kept = 0; kept < KEPT_ROWS; kept++) {
        int64_t values[FL_MAX_COLUMNS];
        for (size_t i = 0; i < layout->column_count; i++)
            values[i] = bucket->columns[i].values[kept];
        if (wanted[kept] && !fl_batch_row(batch, table, bucket->times[kept], values))
            return false;
    }
    return true;
}
