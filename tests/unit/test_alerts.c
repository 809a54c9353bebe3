/* The trend, the pulses and the patience, on simulated jobs of seconds and of days. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/units.h"
#include "recorder/alerts/patience.h"
#include "recorder/alerts/pulses.h"
#include "recorder/alerts/trend.h"

#define LIMIT (64 * FL_GIB)
#define HOUR (3600 * FL_SECOND)
#define TICK (100 * FL_MILLISECOND)
#define LOOK (500 * FL_MILLISECOND)

static const int64_t lives[] = { 10 * FL_SECOND, 90 * FL_SECOND, HOUR, 120 * HOUR };

/* The share of the limit that is used, by the share of the life that has passed. */
typedef double shape(double age);

static double tooth(double age, double teeth)
{
    return fmod(age * teeth, 1);
}

static double leak(double age)
{
    return 0.1 + 0.9 * age;
}

static double late_leak(double age)
{
    return 0.3 + 1.4 * fmax(age - 0.5, 0);
}

static double leak_under_sawtooth(double age)
{
    return 0.1 + 0.7 * age + 0.2 * tooth(age, 40);
}

static double leak_in_steps(double age)
{
    return 0.1 + 0.9 * floor(age * 20) / 20;
}

static double warm_up(double age)
{
    return 0.4 * fmin(age * 50, 1);
}

static double long_load(double age)
{
    return 0.02 + 0.68 * fmin(age * 1.5, 1);
}

static double bounded_cache(double age)
{
    return 0.05 + 0.7 * (1 - exp(-8 * age));
}

static double sawtooth(double age)
{
    return 0.3 + 0.12 * tooth(age, 12);
}

static double one_jump(double age)
{
    return age < 0.4 ? 0.1 : 0.75;
}

static double harmless_drift(double age)
{
    return 0.5 + 0.02 * age;
}

/* The age at the warning, or -1. One sample in ten has a temporary on top. */
static double age_when_warned(shape *used, int64_t life, struct fl_forecast *forecast)
{
    static struct fl_memory_trend trend;
    memset(&trend, 0, sizeof trend);
    int64_t interval = fl_max(TICK, life / 20000);
    for (int64_t time = interval; time < life; time += interval) {
        double age = (double)time / (double)life;
        int64_t bytes = (int64_t)(used(age) * (double)LIMIT) + (rand() % 10 ? 0 : LIMIT / 50);
        fl_trend_add(&trend, time, bytes);
        if (fl_trend_forecast(&trend, LIMIT, LIMIT - bytes, forecast))
            return age;
    }
    return -1;
}

static void leaks_are_foreseen_in_time(void **state)
{
    (void)state;
    shape *const leaks[] = { leak, late_leak, leak_under_sawtooth, leak_in_steps };
    srand(1);
    for (size_t i = 0; i < FL_COUNT(leaks); i++) {
        for (size_t l = 0; l < FL_COUNT(lives); l++) {
            struct fl_forecast forecast = { 0 };
            double age = age_when_warned(leaks[i], lives[l], &forecast);
            double latest = leaks[i] == late_leak ? 0.9 : lives[l] >= HOUR ? 0.6 : 0.78;
            assert_in_range(lround(100 * age), 10, lround(100 * latest));
            double left = (1 - age) * (double)lives[l];
            assert_in_range(lround(100 * (double)forecast.time_left / left), 65, 135);
        }
    }
}

static void healthy_shapes_are_not(void **state)
{
    (void)state;
    shape *const healthy[] = { warm_up, bounded_cache, sawtooth, one_jump, harmless_drift };
    struct fl_forecast forecast;
    srand(2);
    for (size_t l = 0; l < FL_COUNT(lives); l++)
        for (size_t i = 0; i < FL_COUNT(healthy); i++)
            assert_true(age_when_warned(healthy[i], lives[l], &forecast) < 0);
    for (int64_t life = 3 * FL_SECOND; life < HOUR / 4; life *= 2)
        assert_true(age_when_warned(long_load, life, &forecast) < 0);
}

/* A large process takes seconds to end, and its cgroup holds what it no longer does. */
static void memory_that_is_being_given_back_is_not(void **state)
{
    (void)state;
    for (int64_t ticks = 20; ticks < 60; ticks++) {
        static struct fl_memory_trend trend;
        struct fl_forecast forecast;
        memset(&trend, 0, sizeof trend);
        int64_t held = LIMIT / 2;
        for (int64_t tick = 1; tick <= ticks; tick++) {
            held += LIMIT / 1000;
            fl_trend_add(&trend, tick * TICK, tick < ticks ? held : 0);
            assert_false(fl_trend_forecast(&trend, LIMIT, LIMIT - held, &forecast));
        }
    }
}

static void a_process_has_a_rate_over_any_span(void **state)
{
    (void)state;
    struct fl_growth_marks marks = { 0 };
    int64_t time = 0, bytes = FL_GIB;
    while ((time += FL_SECOND) <= 120 * HOUR)
        fl_growth_marks_add(&marks, time, bytes += time > 100 * HOUR ? 1000 : 0);
    assert_in_range(fl_growth_marks_rate(&marks, time, bytes, 20 * HOUR), 990, 1000);
    assert_in_range(fl_growth_marks_rate(&marks, time, bytes, 600 * FL_SECOND), 950, 1000);
}

static void one_allocation_is_no_lasting_growth(void **state)
{
    (void)state;
    struct fl_growth_marks marks = { 0 };
    int64_t time = 0, bytes = 0;
    while ((time += FL_SECOND / 10) < 29 * FL_SECOND)
        fl_growth_marks_add(&marks, time, bytes += FL_MIB / 10);
    fl_growth_marks_add(&marks, time, bytes += 300 * FL_MIB);
    fl_growth_marks_add(&marks, time += FL_SECOND / 2, bytes);
    for (int64_t span = 4 * FL_SECOND; span <= 16 * FL_SECOND; span *= 2) {
        assert_true(fl_growth_marks_rate(&marks, time, bytes, span) > 10 * FL_MIB);
        assert_in_range(fl_growth_marks_lasting_rate(&marks, time, span), FL_MIB * 9 / 10, FL_MIB);
    }
}

static void print(struct fl_pulses *pulses, const char *word, int64_t number, int64_t time)
{
    char line[64];
    int len = snprintf(line, sizeof line, "%s %lld", word, (long long)number);
    fl_pulses_line(pulses, line, (size_t)len, time);
}

static void a_heartbeat_is_no_progress_once_the_steps_have_stopped(void **state)
{
    (void)state;
    struct fl_pulses pulses = { 0 };
    int64_t time = 0;
    while (time < 120 * HOUR) {
        time += LOOK;
        print(&pulses, "step", time, time);
        if (time % (10 * FL_SECOND) == 0)
            print(&pulses, "alive", time, time);
        if (time % HOUR == 0) /* a burst of lines that come once */
            for (char word[2] = "A"; word[0] <= 'z'; word[0]++)
                print(&pulses, word, 0, time);
        assert_int_equal(fl_pulses_review(&pulses, time, time - LOOK, time), FL_HEARD_PROGRESS);
    }
    int64_t stuck = time, later = time + 10 * FL_SECOND;
    assert_int_equal(fl_pulses_rhythm(&pulses, stuck)->gap, LOOK);
    print(&pulses, "alive", later, later);
    assert_int_equal(fl_pulses_review(&pulses, later, stuck - LOOK, stuck), FL_HEARD_MURMUR);
    print(&pulses, "alive", later, later + LOOK);
    assert_int_equal(fl_pulses_review(&pulses, later + LOOK, stuck - LOOK, stuck), FL_HEARD_MURMUR);
    print(&pulses, "floodline: warning", 0, later + LOOK);
    assert_int_equal(fl_pulses_review(&pulses, later + LOOK, stuck - LOOK, stuck),
                     FL_HEARD_NOTHING);
    print(&pulses, "shard written", 1, later + LOOK);
    assert_int_equal(fl_pulses_review(&pulses, later + LOOK, stuck - LOOK, stuck),
                     FL_HEARD_PROGRESS);
}

static void patience_follows_the_rhythm(void **state)
{
    (void)state;
    struct fl_patience patience = { 0 };
    int64_t quick = 50 * FL_MILLISECOND;
    assert_true(fl_patience_deadlines(&patience, FL_STALL_CERTAIN, quick, 0).act <= 10 * FL_SECOND);
    for (enum fl_stall_grade grade = FL_STALL_UNCLEAR; grade < FL_STALL_GRADES; grade++) {
        struct fl_deadlines hourly = fl_patience_deadlines(&patience, grade, HOUR, 0);
        assert_true(hourly.warn > 2 * HOUR);
        assert_true(hourly.dump <= hourly.warn && hourly.act / 2 >= hourly.warn / 2);
        assert_true((hourly.act == INT64_MAX) == (grade != FL_STALL_CERTAIN));
    }
    assert_true(fl_patience_deadlines(&patience, FL_STALL_NONE, quick, 0).dump == INT64_MAX);
}

static void a_pause_that_recurs_is_learnt_and_one_that_does_not_is_forgotten(void **state)
{
    (void)state;
    struct fl_patience patience = { 0 };
    int64_t pause = 40 * FL_SECOND, time = 0;
    int warnings = 0;
    while ((time += HOUR) <= 120 * HOUR) {
        warnings += fl_patience_deadlines(&patience, FL_STALL_LIKELY, TICK, time).warn <= pause;
        fl_patience_learn(&patience, FL_STALL_LIKELY, pause, time);
    }
    assert_int_equal(warnings, 1);
    assert_true(fl_patience_deadlines(&patience, FL_STALL_CERTAIN, TICK, time).warn < pause);
    assert_true(fl_patience_deadlines(&patience, FL_STALL_LIKELY, TICK, time + 24 * HOUR).warn <
                pause);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(leaks_are_foreseen_in_time),
        cmocka_unit_test(healthy_shapes_are_not),
        cmocka_unit_test(memory_that_is_being_given_back_is_not),
        cmocka_unit_test(a_process_has_a_rate_over_any_span),
        cmocka_unit_test(one_allocation_is_no_lasting_growth),
        cmocka_unit_test(a_heartbeat_is_no_progress_once_the_steps_have_stopped),
        cmocka_unit_test(patience_follows_the_rhythm),
        cmocka_unit_test(a_pause_that_recurs_is_learnt_and_one_that_does_not_is_forgotten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
