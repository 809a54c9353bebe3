#include "recording/column_reader.h"

#include <endian.h>
#include <string.h>

#include "recording/columns.h"

#define HIGH_BITS UINT64_C(0x8080808080808080)

static inline uint64_t word_at(const char *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return le64toh(word);
}

/* `bytes` goes on past the column, so that all but the block's last bytes are read as words. */
static void get_packed(const struct fl_stored_column *column, int64_t *values, size_t count)
{
    struct fl_cursor bytes = column->differences;
    unsigned width = column->width;
    uint64_t value = column->first, step = column->step, least = column->least * step;
    uint64_t mask = (UINT64_C(1) << width) - 1;
    size_t i = 1, bit = 0;
    if (((count - 1) * width + 7) / 8 + sizeof(uint64_t) <= bytes.left) {
        for (; i < count; i++, bit += width) {
            value += least + (word_at(bytes.at + bit / 8) >> bit % 8 & mask) * step;
            values[i] = (int64_t)value;
        }
    }
    for (; i < count; i++, bit += width) {
        char padded[sizeof(uint64_t)] = { 0 };
        size_t rest = bytes.left - bit / 8;
        memcpy(padded, bytes.at + bit / 8, rest < sizeof padded ? rest : sizeof padded);
        value += least + (word_at(padded) >> bit % 8 & mask) * step;
        values[i] = (int64_t)value;
    }
}

/* Takes all the varints that end in a word from that word, so that few loads wait for a length. */
static void get_deltas(struct fl_cursor *in, uint64_t step, int64_t *values, size_t count)
{
    const char *at = in->at, *end = at + in->left;
    uint64_t value = (uint64_t)values[0];
    for (size_t i = 1; i < count;) {
        uint64_t word = end - at >= 8 ? word_at(at) : UINT64_MAX, ends = ~word & HIGH_BITS;
        if (ends == HIGH_BITS && count - i >= 8) {
#pragma GCC unroll 8
            for (size_t byte = 0; byte < 8; byte++, word >>= 8)
                values[i++] = (int64_t)(value += fl_unzigzag(word & 0x7f) * step);
            at += 8;
        } else if (ends) {
            unsigned begin = 0;
            for (; ends && i < count; ends &= ends - 1) {
                uint64_t number = fl_join_septets((word & (ends ^ (ends - 1))) >> begin);
                values[i++] = (int64_t)(value += fl_unzigzag(number) * step);
                begin = (unsigned)__builtin_ctzll(ends) + 1;
            }
            at += begin / 8;
        } else {
            *in = (struct fl_cursor){ at, (size_t)(end - at), in->failed };
            values[i++] = (int64_t)(value += fl_unzigzag(fl_get_unsigned(in)) * step);
            at = end - in->left;
        }
    }
    *in = (struct fl_cursor){ at, (size_t)(end - at), in->failed };
}

static void skip_varints(struct fl_cursor *in, size_t count)
{
    const char *at = in->at, *end = at + in->left;
    while (count && end - at >= 8) {
        /* Each byte of this has the number of varints that end in it or before it. */
        uint64_t sums = ((~word_at(at) & HIGH_BITS) >> 7) * (HIGH_BITS >> 7);
        if (sums >> 56 < count) {
            count -= sums >> 56;
            at += 8;
        } else {
            at += __builtin_ctzll(((sums | HIGH_BITS) - count * (HIGH_BITS >> 7)) & HIGH_BITS) / 8;
            at++;
            count = 0;
        }
    }
    for (; count && at < end; at++)
        count -= !(*at & 0x80);
    *in = (struct fl_cursor){ at, (size_t)(end - at), in->failed };
    if (count)
        fl_cursor_fail(in);
}

/* Leaves `in` after a packed column, but at the differences of any other. */
static inline void get_head(struct fl_cursor *in, struct fl_stored_column *column, size_t index,
                            size_t rows)
{
    uint32_t mode = fl_get_at_most(in, index ? FL_COLUMN_RELATIVE : FL_COLUMN_PACKED);
    column->base = (uint32_t)index;
    if (mode == FL_COLUMN_RELATIVE) {
        column->base = fl_get_at_most(in, (uint32_t)index - 1);
        mode = fl_get_at_most(in, FL_COLUMN_PACKED);
    }
    column->mode = (uint8_t)mode;
    column->decoded = false;
    column->first =
        mode == FL_COLUMN_UNKNOWN ? (uint64_t)FL_UNKNOWN : fl_unzigzag(fl_get_unsigned(in));
    if (mode < FL_COLUMN_DELTAS)
        return;
    column->step = fl_get_unsigned(in);
    if (mode == FL_COLUMN_PACKED) {
        column->least = fl_unzigzag(fl_get_unsigned(in));
        column->width = (uint8_t)fl_get_at_most(in, FL_WIDEST_PACKED);
    }
    column->differences = *in;
    if (mode == FL_COLUMN_PACKED)
        fl_get_bytes(in, ((rows - 1) * column->width + 7) / 8);
}

/* `deltas` is where a column of that mode goes on. Its base, if any, is decoded. */
static inline void decode(const struct fl_stored_column *column, struct fl_cursor *deltas,
                          int64_t *cells, size_t rows, size_t index)
{
    int64_t *values = cells + index * rows;
    const int64_t *base = cells + column->base * rows;
    uint64_t first = column->first;
    if (column->mode < FL_COLUMN_DELTAS) {
        for (size_t i = 0; i < rows; i++)
            values[i] = (int64_t)(base == values ? first : first + (uint64_t)base[i]);
        return;
    }
    values[0] = (int64_t)first;
    if (column->mode == FL_COLUMN_PACKED)
        get_packed(column, values, rows);
    else
        get_deltas(deltas, column->step, values, rows);
    for (size_t i = 0; base != values && i < rows; i++)
        values[i] = (int64_t)((uint64_t)values[i] + (uint64_t)base[i]);
}

void fl_columns_locate(struct fl_column_reader *reader, struct fl_cursor *in, int64_t *cells,
                       size_t rows, size_t width)
{
    reader->cells = cells;
    reader->rows = rows;
    reader->failed = false;
    for (size_t i = 0; i < width && !in->failed; i++) {
        get_head(in, &reader->columns[i], i, rows);
        if (reader->columns[i].mode == FL_COLUMN_DELTAS)
            skip_varints(in, rows - 1);
    }
}

const int64_t *fl_columns_get(struct fl_column_reader *reader, size_t index)
{
    while (!reader->columns[index].decoded) {
        size_t at = index;
        while (reader->columns[at].base != at && !reader->columns[reader->columns[at].base].decoded)
            at = reader->columns[at].base;
        struct fl_stored_column *column = &reader->columns[at];
        decode(column, &column->differences, reader->cells, reader->rows, at);
        reader->failed |= column->mode == FL_COLUMN_DELTAS && column->differences.failed;
        column->decoded = true;
    }
    return reader->cells + index * reader->rows;
}

bool fl_columns_constant(const struct fl_column_reader *reader, size_t index, int64_t *value)
{
    const struct fl_stored_column *column = &reader->columns[index];
    if (column->mode >= FL_COLUMN_DELTAS || column->base != index)
        return false;
    *value = (int64_t)column->first;
    return true;
}

void fl_get_columns(struct fl_cursor *in, int64_t *cells, size_t rows, size_t width)
{
    for (size_t i = 0; i < width && !in->failed; i++) {
        struct fl_stored_column column = { 0 };
        get_head(in, &column, i, rows);
        if (!in->failed)
            decode(&column, in, cells, rows, i);
    }
}
