#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <signal.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"

struct example {
    const char *text;
    int64_t value;
};

static void expect_parsed(bool (*parse)(const char *, int64_t *), const struct example *examples)
{
    for (; examples->text; examples++) {
        int64_t value = -1;
        if (!parse(examples->text, &value) || value != examples->value)
            fail_msg("\"%s\" gave %lld", examples->text, (long long)value);
    }
}

static void expect_refused(bool (*parse)(const char *, int64_t *), const char *const *texts)
{
    for (; *texts; texts++) {
        int64_t value = 7;
        if (parse(*texts, &value) || value != 7)
            fail_msg("\"%s\" was accepted", *texts);
    }
}

static void sizes_are_parsed(void **state)
{
    (void)state;
    expect_parsed(fl_parse_size, (struct example[]){ { "0", 0 },
                                                     { "4096", 4096 },
                                                     { "12B", 12 },
                                                     { "2G", 2 * FL_GIB },
                                                     { "1.5GiB", 1536 * FL_MIB },
                                                     { "512 mb", 512 * FL_MIB },
                                                     { "4Gi", 4 * FL_GIB },
                                                     { ".5k", 512 },
                                                     { "9223372036854775807", INT64_MAX },
                                                     { 0 } });
    expect_refused(fl_parse_size, (const char *[]){ "", "G", ".", "-1", "+1", "nan", "inf", "1e3",
                                                    "0x10", "1X", "1GG", "1G junk", "1.2.3",
                                                    "9223372036854775808", "8192P", NULL });
}

static void durations_are_parsed(void **state)
{
    (void)state;
    expect_parsed(fl_parse_duration, (struct example[]){ { "0.25", 250 * FL_MILLISECOND },
                                                         { "500ms", 500 * FL_MILLISECOND },
                                                         { "1h30m", 5400 * FL_SECOND },
                                                         { "0", 0 },
                                                         { "2d", 172800 * FL_SECOND },
                                                         { "5min", 300 * FL_SECOND },
                                                         { "0.1s", FL_SECOND / 10 },
                                                         { 0 } });
    expect_refused(fl_parse_duration,
                   (const char *[]){ "", "s", "-1s", "nan", "1x", "1h30", "1s1h", "1s1s", "1sec",
                                     "1h-5m", "106752d", "9223372037", NULL });
}

static void labels_are_short(void **state)
{
    (void)state;
    static const struct example sizes[] = { { "?", FL_UNKNOWN },
                                            { "0 B", 0 },
                                            { "1023 B", 1023 },
                                            { "412 MiB", 412 * FL_MIB },
                                            { "21.3 GiB", 21811 * FL_MIB },
                                            { "1.0 GiB", FL_GIB - 1 },
                                            { "100 KiB", 100 * FL_KIB - 1 },
                                            { "-2.0 KiB", -2048 },
                                            { "8.0 EiB", INT64_MAX } };
    static const struct example times[] = { { "?", FL_UNKNOWN },
                                            { "0s", 0 },
                                            { "40ms", 40 * FL_MILLISECOND },
                                            { "1.0s", FL_SECOND - 1 },
                                            { "3.1s", 3100 * FL_MILLISECOND },
                                            { "1m00s", 60 * FL_SECOND - 1 },
                                            { "2h14m", 8040 * FL_SECOND },
                                            { "106751d23h", INT64_MAX } };
    for (size_t i = 0; i < FL_COUNT(sizes); i++)
        assert_string_equal(fl_size(sizes[i].value).text, sizes[i].text);
    for (size_t i = 0; i < FL_COUNT(times); i++)
        assert_string_equal(fl_duration(times[i].value).text, times[i].text);
    assert_string_equal(fl_signal_name(SIGKILL).text, "SIGKILL");
    assert_string_equal(fl_signal_name(SIGRTMIN + 2).text, "SIGRTMIN+2");
    assert_string_equal(fl_signal_name(-3).text, "signal -3");
}

static void labels_parse_back_to_nearly_the_same(void **state)
{
    (void)state;
    srandom(1);
    for (int i = 0; i < 20000; i++) {
        int64_t value = (random() << 28) >> (random() % 59);
        int64_t size = 0;
        int64_t time = 0;
        assert_true(fl_parse_size(fl_size(value).text, &size));
        assert_true(llabs(size - value) <= value / 20);
        assert_true(fl_parse_duration(fl_duration(value).text, &time));
        assert_true(llabs(time - value) <= value / (value < FL_SECOND ? 2 : 20));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_parsed),
        cmocka_unit_test(durations_are_parsed),
        cmocka_unit_test(labels_are_short),
        cmocka_unit_test(labels_parse_back_to_nearly_the_same),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
