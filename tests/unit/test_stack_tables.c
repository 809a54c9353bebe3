#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heap/capture.h"

static struct fl_stack_tables tables;
static struct fl_capture capture;

static int start_empty(void **state)
{
    (void)state;
    memset(&tables, 0, sizeof tables);
    capture.native_count = capture.python_count = 0;
    fl_forget_stacks();
    srandom(1);
    return 0;
}

static void add_call(const char *file, int line)
{
    capture.python[capture.python_count++] =
        (struct fl_python_call){ .code = (uint64_t)file, .instruction = line };
}

static void random_capture(unsigned seed, size_t depth, int lines)
{
    static const char *const files[] = { "a.py", "b.py", "c.py" };
    capture.python_count = 0;
    while (capture.python_count < depth)
        add_call(files[rand_r(&seed) % 3], 1 + rand_r(&seed) % lines);
}

static const struct fl_page_frame *frame_of(uint32_t stack)
{
    return &tables.frames[tables.stacks[stack].frame];
}

static uint32_t innermost_line_in(uint32_t stack, const char *file)
{
    for (; stack; stack = tables.stacks[stack].caller)
        if (!frame_of(stack)->module && !strcmp(tables.texts + frame_of(stack)->file, file))
            return frame_of(stack)->line;
    return 0;
}

static void stacks_read_back_and_keep_their_ids(void **state)
{
    (void)state;
    enum {
        KEPT = 1500
    };
    static uint32_t ids[KEPT];
    for (unsigned i = 0; i < KEPT; i++) {
        random_capture(i, 1 + i % 30, 3000);
        uint32_t stack = ids[i] = fl_intern_capture(&tables, &capture);
        for (size_t j = 0; j < capture.python_count; j++) {
            assert_int_equal(frame_of(stack)->line, capture.python[j].instruction);
            assert_true(tables.stacks[stack].caller < stack);
            stack = tables.stacks[stack].caller;
        }
        assert_int_equal(stack, 0);
    }
    for (unsigned i = KEPT; i < 30000; i++) {
        random_capture(i, 20, 30000);
        fl_intern_capture(&tables, &capture);
    }
    assert_int_equal(tables.frame_count, FL_PAGE_FRAMES - 1);
    for (unsigned i = 0; i < KEPT; i++) {
        random_capture(i, 1 + i % 30, 3000);
        assert_int_equal(fl_intern_capture(&tables, &capture), ids[i]);
    }
}

static void assert_a_new_line_is_kept(void)
{
    capture.native_count = capture.python_count = 0;
    while (capture.native_count < 200) {
        capture.native[capture.native_count] =
            (uint64_t)cmocka_set_message_output + capture.native_count;
        capture.native_count++;
    }
    for (int i = 1; i < 100; i++)
        add_call("library.py", i);
    add_call("train.py", 88);
    for (int i = 1; i < 100; i++)
        add_call("train.py", 100 + i);
    assert_int_equal(innermost_line_in(fl_intern_capture(&tables, &capture), "train.py"), 88);
}

static void endless_recursion_leaves_room_for_a_late_leak(void **state)
{
    (void)state;
    static bool seen[FL_PAGE_STACKS];
    size_t distinct = 0;
    for (unsigned i = 0; i < 40000; i++) {
        random_capture(i, 1 + i % 40, 6);
        uint32_t stack = fl_intern_capture(&tables, &capture);
        assert_int_equal(frame_of(stack)->line, capture.python[0].instruction);
        assert_true(stack);
        distinct += !seen[stack];
        seen[stack] = true;
    }
    assert_in_range(distinct, 1000, FL_PAGE_SITES - 1);
    assert_a_new_line_is_kept();
}

static void generated_code_leaves_room_for_a_late_leak(void **state)
{
    (void)state;
    for (unsigned i = 0; i < 40000; i++) {
        char file[32];
        snprintf(file, sizeof file, "<eval_with_key>.%u", i);
        assert_true(fl_intern_location(&tables, &(struct fl_location){ "forward", file, 1 }));
    }
    assert_a_new_line_is_kept();
}

static void a_stack_is_no_deeper_than_the_limit(void **state)
{
    (void)state;
    assert_a_new_line_is_kept();
    assert_int_equal(tables.stack_count, FL_MAX_STACK_DEPTH);
    assert_int_equal(frame_of(1)->line, 199);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(stacks_read_back_and_keep_their_ids, start_empty),
        cmocka_unit_test_setup(endless_recursion_leaves_room_for_a_late_leak, start_empty),
        cmocka_unit_test_setup(generated_code_leaves_room_for_a_late_leak, start_empty),
        cmocka_unit_test_setup(a_stack_is_no_deeper_than_the_limit, start_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
