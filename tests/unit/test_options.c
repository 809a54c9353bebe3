/* The kinds of option that other tools' command lines need. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "cli/options.h"

static const struct fl_option delay = { .name = "delay", .type = FL_OPTION_SECONDS };
static const struct fl_option depth = { .name = "depth", .type = FL_OPTION_REAL };
static const struct fl_option format = { .name = "format",
                                         .type = FL_OPTION_CHOICE,
                                         .fallback = "csv",
                                         .choices =
                                             (const char *const[]){ "json", "csv", "txt", NULL } };
static const struct fl_option move = { .name = "move",
                                       .type = FL_OPTION_INTEGER,
                                       .placeholder = "X Y",
                                       .fallback = "7",
                                       .least = FL_ANY_NUMBER,
                                       .value_count = 2 };
static const struct fl_option plot = {
    .name = "plot", .type = FL_OPTION_TEXT, .placeholder = "FILE", .value_count = FL_ONE_OR_MORE
};
static const struct fl_option pid = { .name = "pid", .type = FL_OPTION_INTEGER };
static const struct fl_command command = {
    .name = "old",
    .options = { &delay, &depth, &format, &move, &plot, &pid },
    .last_old_option = &plot,
};

static struct fl_arguments arguments;

/* What is wrong with it, or "". */
static const char *parse(const char *line)
{
    static char letters[256], *words[32];
    static struct fl_error error;
    snprintf(letters, sizeof letters, "%s", line);
    for (size_t i = 0; (words[i] = strtok(i ? NULL : letters, " ")); i++)
        continue;
    return fl_parse_arguments(&command, words, &arguments, &error) ? error.text : "";
}

static void numbers_are_read_as_python_writes_them(void **state)
{
    (void)state;
    assert_string_equal(parse("--delay 1e-1 --depth -2.5"), "");
    assert_int_equal(fl_option_value(&arguments, &delay).number, 100 * FL_MILLISECOND);
    assert_true(fl_option_value(&arguments, &depth).real == -2.5);
    assert_string_equal(parse("--delay=1m"), "");
    assert_true(fl_option_value(&arguments, &delay).real == 60);
    assert_string_equal(parse("--delay 1e300"), "");
    assert_true(fl_option_value(&arguments, &delay).number > 0);
    assert_false(fl_option_value(&arguments, &format).given);
    assert_int_equal(fl_option_value(&arguments, &format).number, 1);
}

static void several_values_end_at_the_next_option_and_the_last_use_wins(void **state)
{
    (void)state;
    assert_string_equal(parse(""), "");
    assert_int_equal(fl_option_value_at(&arguments, &move, 1).number, 7);
    assert_string_equal(parse("--plot x y z --move -3 +4 --plot=a b --format txt"), "");
    assert_int_equal(fl_option_value_at(&arguments, &move, 0).number, -3);
    assert_int_equal(fl_option_value_at(&arguments, &move, 1).number, 4);
    assert_string_equal(fl_option_value_at(&arguments, &plot, 1).text, "b");
    assert_false(fl_option_value_at(&arguments, &plot, 2).given);
}

static void our_own_options_make_no_abbreviation_ambiguous(void **state)
{
    (void)state;
    assert_string_equal(parse("--p a --f=json --pid 4"), "");
    assert_string_equal(fl_option_value(&arguments, &plot).text, "a");
    assert_int_equal(fl_option_value(&arguments, &format).number, 0);
    assert_string_equal(parse("--he --nonsense"), "");
    assert_true(arguments.help);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        { "--de 1", "'--de' is ambiguous: it could be --delay or --depth" },
        { "--pi 1", "unknown option '--pi'" },
        { "--format xml", "--format takes 'json', 'csv' or 'txt', not 'xml'" },
        { "--move 1 --plot a", "--move needs 2 values: --move X Y" },
        { "--plot --move 1 2", "--plot needs a value" },
        { "--depth nan", "--depth takes a number, not 'nan'" },
        { "--delay -1", "--delay must be at least" },
        { "--pid -1", "--pid must be at least 0" },
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++)
        if (!strstr(parse(cases[i][0]), cases[i][1]))
            fail_msg("%s: %s", cases[i][0], parse(cases[i][0]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_as_python_writes_them),
        cmocka_unit_test(several_values_end_at_the_next_option_and_the_last_use_wins),
        cmocka_unit_test(our_own_options_make_no_abbreviation_ambiguous),
        cmocka_unit_test(mistakes_are_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
