#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/traceback.h"

#define HEADING FL_TRACEBACK_HEADING "\n"
#define CALL(function, line) "  File \"a.py\", line " #line ", in " function "\n    source\n"

/* "origin < last: function:line ...", with a * if it is remote. */
static void expect(const char *text, const char *wanted)
{
    char *copy = strdup(text);
    struct fl_traceback traceback;
    struct fl_buffer got = { 0 };
    if (fl_parse_traceback(copy, &traceback)) {
        fl_buffer_printf(&got, "%s(%s) < %s%s:", traceback.origin.type, traceback.origin.message,
                         traceback.last.type, traceback.remote ? "*" : "");
        for (size_t i = 0; i < traceback.call_count; i++)
            fl_buffer_printf(&got, " %s:%u", traceback.calls[i].function, traceback.calls[i].line);
    }
    assert_string_equal(fl_buffer_text(&got), wanted);
    fl_buffer_free(&got);
    free(copy);
}

// clang-format off
static const char cause[] =
    HEADING CALL("load", 5) CALL("parse", 2) "KeyError: 'a'\n"
    "\n" FL_TRACEBACK_CAUSE "\n\n"
    HEADING CALL("<module>", 9) CALL("load", 7) "app.Bad\n";

static const char from_a_worker[] =
    HEADING CALL("<module>", 9) CALL("reraise", 8) "OSError: Caught OSError in DataLoader worker.\n"
    "Original " HEADING CALL("item", 3) "KeyError: 1\n"
    "\n" FL_TRACEBACK_CONTEXT "\n\n"
    HEADING CALL("loop", 1) CALL("item", 4) "OSError: gone\n";

static const char interrupted[] =
    HEADING CALL("<module>", 9) "step 3, loss: 0.5\n" CALL("f", 2)
    "  [Previous line repeated 9 more times]\n" "ValueError: \n" "\n" "on the next line\n";
// clang-format on

static void the_origin_is_found(void **state)
{
    (void)state;
    expect(cause, "KeyError('a') < app.Bad: parse:2 load:5 <module>:9");
    expect(from_a_worker, "OSError(gone) < OSError*: item:4 loop:1 reraise:8 <module>:9");
    expect(interrupted, "ValueError(on the next line) < ValueError: f:2 <module>:9");
    expect(HEADING "  File \"a.py\", line 4\nSyntaxError: no\n",
           "SyntaxError(no) < SyntaxError: <module>:4");
    expect(HEADING CALL("<module>", 9), "");
    expect("ValueError: no traceback\n", "");
}

static void a_deep_stack_keeps_both_ends(void **state)
{
    (void)state;
    struct fl_buffer text = { 0 };
    fl_buffer_puts(&text, HEADING);
    for (int line = 1; line <= 1000; line++)
        fl_buffer_printf(&text, "  File \"a.py\", line %d, in f\n", line);
    fl_buffer_puts(&text, "RecursionError\n");
    struct fl_traceback traceback;
    assert_true(fl_parse_traceback(text.data, &traceback));
    assert_int_equal(traceback.call_count, FL_TRACEBACK_CALLS);
    assert_int_equal(traceback.calls[0].line, 1000);
    assert_int_equal(traceback.calls[FL_TRACEBACK_CALLS - 1].line, 1);
    fl_buffer_free(&text);
}

static void any_mixture_points_into_its_text(void **state)
{
    (void)state;
    static const char *const pieces[] = {
        HEADING,    CALL("f", 1), CALL("g", 2), "Error: x\n", "Error\n", FL_TRACEBACK_CAUSE "\n",
        "\"\"\"\n", "  | ",       "File \"",    "\n",         "\xff",    FL_TRACEBACK_CONTEXT "\n",
    };
    srandom(1);
    int parsed = 0;
    for (int round = 0; round < 2000; round++) {
        struct fl_buffer text = { 0 };
        for (long i = 1 + random() % 600; i--;)
            fl_buffer_puts(&text, pieces[random() % (round % 2 ? FL_COUNT(pieces) : 6)]);
        struct fl_traceback traceback;
        if (fl_parse_traceback(text.data, &traceback)) {
            parsed++;
            uintptr_t start = (uintptr_t)text.data, end = start + text.len;
            assert_in_range((uintptr_t)traceback.origin.message, start, end);
            assert_in_range((uintptr_t)traceback.last.type, start, end);
            for (size_t i = 0; i < traceback.call_count; i++)
                assert_in_range((uintptr_t)traceback.calls[i].file, start, end);
        }
        fl_buffer_free(&text);
    }
    assert_true(parsed > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_origin_is_found),
        cmocka_unit_test(a_deep_stack_keeps_both_ends),
        cmocka_unit_test(any_mixture_points_into_its_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
