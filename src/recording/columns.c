#include "recording/columns.h"

enum {
    FEWEST_TO_COMPARE = 16,
};

/* Values that lie `stride` apart, less those of `base` if there is one. */
struct column {
    const int64_t *values, *base;
    size_t count, stride;
    uint64_t step;
};

/* Differences wrap around, so any two values have one. */
static uint64_t value_at(const struct column *column, size_t i)
{
    size_t at = i * column->stride;
    return (uint64_t)column->values[at] - (column->base ? (uint64_t)column->base[at] : 0);
}

static uint64_t delta_at(const struct column *column, size_t i)
{
    return value_at(column, i) - value_at(column, i - 1);
}

static uint64_t steps_at(const struct column *column, size_t i)
{
    uint64_t delta = delta_at(column, i);
    return delta >> 63 ? -(-delta / column->step) : delta / column->step;
}

static size_t count_changes(const struct column *column)
{
    size_t changes = 0;
    for (size_t i = 1; i < column->count; i++)
        changes += delta_at(column, i) != 0;
    return changes;
}

/* The greatest common divisor of the differences; 0 if there are none. */
static uint64_t common_step(const struct column *column)
{
    uint64_t step = 0;
    for (size_t i = 1; i < column->count && step != 1; i++) {
        uint64_t delta = delta_at(column, i);
        uint64_t other = delta >> 63 ? -delta : delta;
        while (other) {
            uint64_t rest = step % other;
            step = other;
            other = rest;
        }
    }
    return step;
}

static size_t store_packed(char *to, const struct column *column, uint64_t least, unsigned width)
{
    size_t len = fl_store_varint(to, fl_zigzag(least));
    len += fl_store_varint(to + len, width);
    uint64_t bits = 0;
    unsigned filled = 0;
    for (size_t i = 1; i < column->count; i++) {
        bits |= (steps_at(column, i) - least) << filled;
        for (filled += width; filled >= 8; filled -= 8, bits >>= 8)
            to[len++] = (char)bits;
    }
    if (filled)
        to[len++] = (char)bits;
    return len;
}

/* Noise of an even size packs tighter than a compressor can squeeze its varints. Mostly steady
 * values are better left to the compressor. */
static size_t store_deltas(char *to, const struct column *column, char *mode)
{
    int64_t least = INT64_MAX, most = INT64_MIN;
    size_t len = 0, zeros = 0;
    for (size_t i = 1; i < column->count; i++) {
        int64_t steps = (int64_t)steps_at(column, i);
        least = steps < least ? steps : least;
        most = steps > most ? steps : most;
        zeros += !steps;
        len += fl_store_varint(to + len, fl_zigzag((uint64_t)steps));
    }
    uint64_t range = (uint64_t)most - (uint64_t)least;
    unsigned width = range ? 64 - (unsigned)__builtin_clzll(range) : 0;
    size_t packed = (column->count * width + 7) / 8 + FL_VARINT_MAX + 1;
    if (width > FL_WIDEST_PACKED || packed >= len || (width > 2 && zeros > column->count / 2))
        return len;
    *mode = FL_COLUMN_PACKED;
    return store_packed(to, column, (uint64_t)least, width);
}

static void put_column(struct fl_buffer *out, struct column column)
{
    char *room = fl_buffer_room(out, (column.count + 2) * FL_VARINT_MAX);
    if (!room)
        return;
    uint64_t first = value_at(&column, 0);
    column.step = common_step(&column);
    enum fl_column_mode unchanging =
        (int64_t)first == FL_UNKNOWN ? FL_COLUMN_UNKNOWN : FL_COLUMN_CONSTANT;
    enum fl_column_mode mode = column.step ? FL_COLUMN_DELTAS : unchanging;
    size_t len = fl_store_varint(room, mode);
    if (mode != FL_COLUMN_UNKNOWN)
        len += fl_store_varint(room + len, fl_zigzag(first));
    if (column.step) {
        len += fl_store_varint(room + len, column.step);
        len += store_deltas(room + len, &column, room);
    }
    fl_buffer_advance(out, len);
}

/* The earlier column that this one mostly moves with, as RSS does with its largest part; or else
 * its own index. */
static size_t find_base(struct column column, const int64_t *cells, size_t index)
{
    size_t best = index;
    size_t fewest = column.count >= FEWEST_TO_COMPARE ? count_changes(&column) / 2 : 0;
    for (size_t i = 0; i < index && fewest > FEWEST_TO_COMPARE / 4; i++) {
        column.base = cells + i;
        size_t changes = count_changes(&column);
        if (changes < fewest) {
            fewest = changes;
            best = i;
        }
    }
    return best;
}

void fl_put_columns(struct fl_buffer *out, const int64_t *cells, size_t rows, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        struct column column = { .values = cells + i, .count = rows, .stride = width };
        size_t base = find_base(column, cells, i);
        if (base < i) {
            column.base = cells + base;
            fl_put_unsigned(out, FL_COLUMN_RELATIVE);
            fl_put_unsigned(out, base);
        }
        put_column(out, column);
    }
}

void fl_put_columns_hastily(struct fl_buffer *out, const int64_t *cells, size_t rows, size_t width)
{
    for (size_t i = 0; i < width; i++) {
        struct column column = { .values = cells + i, .count = rows, .stride = width };
        size_t steady = 1;
        while (steady < rows && !delta_at(&column, steady))
            steady++;
        if (steady == rows) {
            column.count = 1;
            put_column(out, column);
            continue;
        }
        fl_put_unsigned(out, FL_COLUMN_DELTAS);
        fl_put_signed(out, cells[i]);
        fl_put_unsigned(out, 1);
        char *room = fl_buffer_room(out, rows * FL_VARINT_MAX);
        if (!room)
            return;
        size_t len = 0;
        for (size_t row = 1; row < rows; row++)
            len += fl_store_varint(room + len, fl_zigzag(delta_at(&column, row)));
        fl_buffer_advance(out, len);
    }
}
