/* A chapter's rows, as their extremes and as an overview. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "recording/decode.h"
#include "recording/schema.h"
#include "recording/summary_input.h"
#include "recording/totals.h"

#define LONGEST_MEAN (10 * FL_SECOND)

enum {
    KEPT = 3, /* of a bucket's last rows */
    FLUSH_CELLS = 64 << 10,
};

/* Of one column in a bucket. The times count as a column. */
struct course {
    int64_t first, recent[KEPT], low, high;
    bool high_is_later;
};

struct bucket {
    size_t rows;
    int64_t end;
    int64_t written; /* the time of the table's latest row in the summary, or FL_UNKNOWN */
    struct course columns[];
};

struct drafter {
    struct fl_batch *batch;
    struct fl_decoder decoder;
    struct fl_buffer *drafts;
    int64_t origin, width;
    bool with_means, failed;
    uint64_t rows_read;
};

static void flush_batch(struct drafter *drafter)
{
    fl_batch_draft(drafter->batch, FL_BATCH_ALL, drafter->drafts);
    fl_batch_clear(drafter->batch);
}

static void put_row(struct drafter *drafter, struct fl_table *table, int64_t time,
                    const int64_t *values)
{
    drafter->failed |= !fl_batch_row(drafter->batch, table, time, values);
    if (drafter->batch->cells >= FLUSH_CELLS)
        flush_batch(drafter);
}

static void follow(struct course *course, const int64_t *values, size_t count, bool fresh)
{
    if (fresh)
        *course = (struct course){ .first = values[0], .low = INT64_MAX, .high = FL_UNKNOWN };
    for (size_t i = 0; i < count; i++) {
        if (values[i] < course->low && values[i] != FL_UNKNOWN) {
            course->low = values[i];
            course->high_is_later = false;
        }
        if (values[i] > course->high) {
            course->high = values[i];
            course->high_is_later = true;
        }
    }
    for (size_t i = 0; i < KEPT; i++)
        course->recent[i] = i + count < KEPT ? course->recent[i + count] : values[i + count - KEPT];
}

/* The extremes go just before the last row. What holds for most of the time is then a true sample,
 * and rare spikes are not taken for the usual level. */
static void flush_bucket(struct drafter *drafter, struct fl_table *table, struct bucket *bucket)
{
    const struct fl_layout *layout = fl_catalog_layout(&drafter->batch->catalog, table->layout_id);
    const struct course *times = bucket->columns;
    int64_t values[FL_MAX_COLUMNS];
    for (size_t i = 0; bucket->rows > KEPT && i < layout->column_count; i++) {
        struct course *course = &bucket->columns[i + 1];
        values[i] = course->first;
        bool only_rose = layout->columns[i].counter && course->first == course->low &&
                         course->recent[KEPT - 1] == course->high;
        if (only_rose || course->high == FL_UNKNOWN)
            continue;
        course->recent[0] = course->high_is_later ? course->low : course->high;
        course->recent[1] = course->high_is_later ? course->high : course->low;
    }
    if (bucket->rows > KEPT && bucket->written < times->recent[0] - drafter->width)
        put_row(drafter, table, times->first, values);
    for (size_t row = bucket->rows < KEPT ? KEPT - bucket->rows : 0; row < KEPT; row++) {
        for (size_t i = 0; i < layout->column_count; i++)
            values[i] = bucket->columns[i + 1].recent[row];
        put_row(drafter, table, bucket->written = times->recent[row], values);
    }
    bucket->rows = 0;
}

static void take_extremes(void *context, struct fl_table *table, const struct fl_rows *rows)
{
    struct drafter *drafter = context;
    struct bucket *bucket = table->bucket;
    if (!bucket && (bucket = calloc(1, sizeof *bucket + table->width * sizeof(struct course))))
        *bucket = (struct bucket){ 0, FL_UNKNOWN, FL_UNKNOWN };
    table->bucket = bucket;
    drafter->rows_read += bucket ? rows->count : 0;
    for (size_t first = 0, end = 0; bucket && first < rows->count; first = end) {
        int64_t time = rows->times[first];
        if (time >= bucket->end) {
            flush_bucket(drafter, table, bucket);
            bucket->end = time + drafter->width - (time - drafter->origin) % drafter->width;
        }
        while (end < rows->count && rows->times[end] < bucket->end)
            end++;
        for (size_t i = 0; i < table->width; i++)
            follow(&bucket->columns[i], (i ? fl_rows_values(rows, i - 1) : rows->times) + first,
                   end - first, !bucket->rows);
        bucket->rows += end - first;
    }
}

static int decode(void *context, const struct fl_block *block, struct fl_cursor payload)
{
    struct drafter *drafter = context;
    drafter->rows_read = 0;
    int result = fl_decode(&drafter->decoder, block->kind, payload);
    /* The decoder passes over tracks that the catalog lacks. */
    return result || drafter->rows_read == block->events ? result : -EBADMSG;
}

static int draft(struct drafter *drafter, struct fl_summary_input *input,
                 const struct fl_buffer *finer,
                 void (*take)(void *, struct fl_table *, const struct fl_rows *))
{
    struct fl_catalog *catalog = &input->batch.catalog;
    drafter->batch = &input->batch;
    drafter->decoder = (struct fl_decoder){ .catalog = catalog, .rows = take, .context = drafter };
    int result =
        finer ? 0 : fl_summary_read_chapter(input, fl_kind_bit(FL_BLOCK_ROWS), decode, drafter);
    struct fl_cursor in = finer ? fl_cursor_over(finer) : (struct fl_cursor){ 0 };
    struct fl_block block;
    for (const char *payload; !result && fl_draft_next(&in, &block, &payload);)
        result = decode(drafter, &block, (struct fl_cursor){ payload, block.raw_size, false });
    for (size_t i = 0; i < catalog->count; i++)
        for (struct fl_table *table = catalog->entries[i]->tables; table; table = table->next)
            if (table->bucket)
                flush_bucket(drafter, table, table->bucket);
    flush_batch(drafter);
    fl_catalog_rewind(catalog);
    fl_decoder_free(&drafter->decoder);
    return drafter->failed || drafter->drafts->failed ? -ENOMEM : result;
}

int fl_draft_extremes(struct fl_summary_input *input, const struct fl_buffer *finer, int64_t origin,
                      int64_t width, struct fl_buffer *drafts)
{
    struct drafter drafter = { .drafts = drafts, .origin = origin, .width = width };
    return draft(&drafter, input, finer, take_extremes);
}

static void put_memory(struct drafter *drafter, struct fl_table *table, const struct fl_rows *rows)
{
    const int64_t *kept[FL_MAX_COLUMNS];
    int64_t values[FL_MAX_COLUMNS];
    size_t count = rows->layout->column_count;
    for (size_t i = 0; i < count; i++) {
        const char *name = rows->layout->columns[i].name;
        bool wanted = !strcmp(name, "memory") || !strcmp(name, "high") || !strcmp(name, "peak");
        kept[i] = wanted ? fl_rows_values(rows, i) : NULL;
    }
    for (size_t row = 0; row < rows->count; row++) {
        for (size_t i = 0; i < count; i++)
            values[i] = kept[i] ? kept[i][row] : FL_UNKNOWN;
        put_row(drafter, table, rows->times[row], values);
    }
}

struct readings {
    const int64_t *times, *columns[FL_MAX_COLUMNS], *busy, *throttle;
    size_t column_count;
};

/* Only readings of a GPU in one state are averaged, so that the time in each state stays true. */
static bool are_alike(const struct readings *readings, size_t a, size_t b)
{
    for (size_t i = 0; i < readings->column_count; i++)
        if ((readings->columns[i][a] < 0) != (readings->columns[i][b] < 0))
            return false;
    const int64_t *busy = readings->busy;
    return (!readings->throttle || readings->throttle[a] == readings->throttle[b]) &&
           (!busy || (busy[a] < FL_WORKING_PERCENT) == (busy[b] < FL_WORKING_PERCENT));
}

/* Puts the mean of the rows from `first` to before `last` that are like the first, and returns how
 * long they held. Returns 0 if it is not the first of them since `begin`. */
static int64_t put_mean(struct drafter *drafter, struct fl_table *table,
                        const struct readings *readings, const size_t bounds[3], int64_t time)
{
    size_t begin = bounds[0], first = bounds[1], last = bounds[2];
    for (size_t row = first; row-- > begin;)
        if (are_alike(readings, row, first))
            return 0;
    double excess[FL_MAX_COLUMNS] = { 0 };
    int64_t values[FL_MAX_COLUMNS], held = 0;
    for (size_t row = first; row < last; row++) {
        int64_t length = readings->times[row + 1] - readings->times[row];
        if (!are_alike(readings, row, first))
            continue;
        held += length;
        for (size_t i = 0; i < readings->column_count; i++)
            if (readings->columns[i][first] >= 0)
                excess[i] += (double)(readings->columns[i][row] - readings->columns[i][first]) *
                             (double)length;
    }
    for (size_t i = 0; held && i < readings->column_count; i++)
        values[i] = fl_saturated_sum(readings->columns[i][first], llrint(excess[i] / (double)held));
    if (held)
        put_row(drafter, table, time, values);
    return held;
}

/* Each stretch ends with its true last row, so that a pause after it reads as it did. */
static void put_means(struct drafter *drafter, struct fl_table *table, const struct fl_rows *rows)
{
    struct readings readings = { .times = rows->times,
                                 .busy = fl_rows_column(rows, "busy"),
                                 .throttle = fl_rows_column(rows, "throttle"),
                                 .column_count = rows->layout->column_count };
    for (size_t i = 0; i < readings.column_count; i++)
        readings.columns[i] = fl_rows_values(rows, i);
    for (size_t begin = 0, last = 0; begin < rows->count; begin = ++last) {
        int64_t time = rows->times[begin], values[FL_MAX_COLUMNS];
        while (last + 1 < rows->count && rows->times[last + 1] - time <= LONGEST_MEAN)
            last++;
        for (size_t first = begin; first < last; first++)
            time += put_mean(drafter, table, &readings, (size_t[]){ begin, first, last }, time);
        for (size_t i = 0; i < readings.column_count; i++)
            values[i] = readings.columns[i][last];
        put_row(drafter, table, time, values);
    }
}

static void take_overview(void *context, struct fl_table *table, const struct fl_rows *rows)
{
    struct drafter *drafter = context;
    drafter->rows_read += rows->count;
    if (strcmp(rows->layout->name, fl_job_layout.name) == 0)
        put_memory(drafter, table, rows);
    else if (drafter->with_means && strcmp(rows->layout->name, fl_device_layout.name) == 0)
        put_means(drafter, table, rows);
}

int fl_draft_overview(struct fl_summary_input *input, bool with_means, struct fl_buffer *drafts)
{
    struct drafter drafter = { .drafts = drafts, .with_means = with_means };
    return draft(&drafter, input, NULL, take_overview);
}
