/* Python's frames in memory that holds what real interpreters seldom do: damage, and huge names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <stdlib.h>

#include "sources/python_locations.h"
#include "unwind/python_code.h"

/* Addresses. */
enum {
    BASE = 0x10000,
    FRAME = BASE,
    CODE = FRAME + 128,
    TYPE = CODE + 256,
    TYPE_NAME = TYPE + 32,
    LINES = TYPE_NAME + 8,
    NAME = LINES + 64,
    FILE_NAME = NAME + 128,
    CHARACTERS = FILE_NAME + 128,
    END = CHARACTERS + 8192,
};

static unsigned char memory[END - BASE];

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    if (address < BASE || address > END || size > END - address)
        return false;
    memcpy(out, memory + (address - BASE), size);
    return true;
}

static const struct fl_space space = { .read = read_memory };

static void put(int address, uint64_t value, size_t size)
{
    memcpy(memory + (address - BASE), &value, size);
}

static void put_text(const struct fl_python_layout *layout, int address, uint16_t repeated,
                     int count, uint16_t last)
{
    put(address + FL_LENGTH_OFFSET, count + 1, 8);
    put(address + FL_TEXT_STATE_OFFSET, FL_TEXT_COMPACT | 2 << FL_TEXT_WIDTH_SHIFT, 1);
    for (int i = 0; i <= count; i++)
        put(address + layout->text.other + 2 * i, i < count ? repeated : last, 2);
}

/* One frame at the start of a function on line 7. */
static struct fl_python_view build(const struct fl_python_layout *layout)
{
    memset(memory, 0, sizeof memory);
    put(FRAME + layout->frame.code, CODE, 8);
    if (layout->code.instructions >= 0)
        put(FRAME + layout->frame.instruction, CODE + layout->code.instructions, 8);
    put(CODE + FL_TYPE_OFFSET, TYPE, 8);
    put(TYPE + FL_TYPE_NAME_OFFSET, TYPE_NAME, 8);
    memcpy(memory + (TYPE_NAME - BASE), "code", sizeof "code");
    put(CODE + layout->code.first_line, 7, 4);
    put(CODE + layout->code.name, NAME, 8);
    put(CODE + layout->code.file, FILE_NAME, 8);
    put(CODE + layout->code.lines, LINES, 8);
    put(LINES + FL_LENGTH_OFFSET, 32, 8);
    put_text(layout, NAME, 'f', 1, 'n');
    put_text(layout, FILE_NAME, 'a', 1, 0xdcff);
    return (struct fl_python_view){ &space, layout };
}

static int read_first(struct fl_python_view view, struct fl_python_locations *locations,
                      struct fl_location *call)
{
    struct fl_python_walk walk = { .view = view, .next = FRAME };
    struct fl_python_frame frame;
    int result = fl_python_walk_next(&walk, &frame);
    return result > 0 ? fl_python_locations_find(locations, &frame, 1, call) : result;
}

static void a_long_path_keeps_its_end_in_whole_characters(void **state)
{
    (void)state;
    struct fl_python_view view = build(fl_python_layout_of(12));
    put_text(view.layout, FILE_NAME, 0x20ac, 3000, 'y');
    struct fl_python_locations *locations = fl_python_locations_open(view);
    struct fl_location call = { "", "", 0 };
    assert_int_equal(read_first(view, locations, &call), 1);
    size_t length = strlen(call.file);
    assert_in_range(length, 700, 1023);
    assert_memory_equal(call.file, "€", 3);
    assert_string_equal(call.file + length - 4, "€y");
    fl_python_locations_close(locations);
}

static void a_ring_of_frames_ends(void **state)
{
    (void)state;
    struct fl_python_walk walk = { .view = build(fl_python_layout_of(13)), .next = FRAME };
    put(FRAME + walk.view.layout->frame.previous, FRAME, 8);
    put(FRAME + walk.view.layout->frame.owner, FL_OWNED_BY_SHIM, 1);
    assert_int_equal(fl_python_walk_next(&walk, &(struct fl_python_frame){ 0 }), -E2BIG);
}

static void damage_is_survived_and_not_remembered(void **state)
{
    (void)state;
    unsigned seed = 1;
    for (size_t version = 0; version < FL_COUNT(fl_python_layouts); version++) {
        struct fl_python_view view = build(&fl_python_layouts[version]);
        struct fl_python_locations *locations = fl_python_locations_open(view);
        for (int round = 0; round < 2000; round++) {
            struct fl_location call = { "", "", 0 };
            build(view.layout);
            assert_int_equal(read_first(view, locations, &call), 1);
            assert_string_equal(call.function, "fn");
            assert_string_equal(call.file, "a\xff");
            assert_int_equal(call.line, 7);
            for (int i = rand_r(&seed) % 40; i >= 0; i--)
                memory[rand_r(&seed) % (CHARACTERS - BASE)] = (unsigned char)rand_r(&seed);
            if (read_first(view, locations, &call) > 0)
                assert_true(strlen(call.function) < 256 && strlen(call.file) < 1024);
        }
        fl_python_locations_close(locations);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_path_keeps_its_end_in_whole_characters),
        cmocka_unit_test(a_ring_of_frames_ends),
        cmocka_unit_test(damage_is_survived_and_not_remembered),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
