#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "recording/column_reader.h"
#include "recording/columns.h"

#include <cmocka.h>

enum {
    ROWS = 100,
    WIDTH = 6
};

static uint64_t random_bits(unsigned width)
{
    uint64_t bits = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ (uint64_t)random();
    return width ? bits >> (64 - width) : 0;
}

static size_t round_trip(const int64_t *cells, size_t rows)
{
    struct fl_buffer bytes = { 0 };
    int64_t read[ROWS * WIDTH];
    fl_put_columns(&bytes, cells, rows, WIDTH);
    struct fl_cursor in = fl_cursor_over(&bytes);
    fl_get_columns(&in, read, rows, WIDTH);
    assert_false(in.failed || in.left);
    for (size_t i = 0; i < rows * WIDTH; i++)
        assert_int_equal(read[i % WIDTH * rows + i / WIDTH], cells[i]);
    size_t len = bytes.len;
    in = (struct fl_cursor){ bytes.data, (size_t)random() % len, false };
    fl_get_columns(&in, read, rows, WIDTH);
    assert_true(in.failed);
    fl_buffer_free(&bytes);
    return len;
}

static void any_table_reads_back(void **state)
{
    (void)state;
    srandom(1);
    for (int trial = 0; trial < 3000; trial++) {
        uint64_t cells[ROWS * WIDTH];
        size_t rows = 1 + (size_t)random() % ROWS;
        for (size_t column = 0; column < WIDTH; column++) {
            unsigned width = (unsigned)random() % 65;
            uint64_t step = random() % 2 ? 4096 : 1, offset = (uint64_t)(random() % 2) << 63;
            bool follows = column && random() % 2;
            for (size_t at = column; at < rows * WIDTH; at += WIDTH)
                cells[at] =
                    offset + (follows && random() % 9 ? cells[at - 1] : random_bits(width) * step);
        }
        round_trip((const int64_t *)cells, rows);
    }
}

static void noise_costs_its_bits_and_its_followers_nothing(void **state)
{
    (void)state;
    int64_t cells[ROWS * WIDTH];
    for (size_t at = 0; at < (size_t)ROWS * WIDTH; at++)
        cells[at] = at % WIDTH ? cells[at - 1] + 77 : (int64_t)random_bits(8) * 4096;
    assert_in_range(round_trip(cells, ROWS), ROWS, ROWS * 9 / 8 + 40);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_table_reads_back),
        cmocka_unit_test(noise_costs_its_bits_and_its_followers_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
