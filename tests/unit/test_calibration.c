/* Ticks become times that follow the monotonic clock, on simulated counters. */
#include "recording_fixture.h"

#include <math.h>

#include "recorder/intake/calibration.h"
#include "recorder/intake/memory_trail.h"

#define HOUR (3600 * FL_SECOND)

struct machine {
    struct fl_calibration calibration;
    uint64_t ticks, seed;
    int64_t time;
    double ticks_per_ns;
};

static struct fl_tick_point read_clocks(struct machine *machine)
{
    int64_t jitter = (int64_t)(next_random(&machine->seed) % 21) - 10;
    return (struct fl_tick_point){ machine->ticks, machine->time + jitter };
}

static void boot(struct machine *machine)
{
    *machine = (struct machine){ .ticks = UINT64_C(1) << 55, .ticks_per_ns = 2.4999, .seed = 1 };
    fl_calibration_start(&machine->calibration, read_clocks(machine));
}

static void pass(struct machine *machine, int64_t time)
{
    machine->time += time;
    machine->ticks += (uint64_t)llround((double)time * machine->ticks_per_ns);
    fl_calibration_update(&machine->calibration, read_clocks(machine));
}

static int64_t time_of(const struct machine *machine, uint64_t ticks)
{
    return fl_calibration_time(&machine->calibration, ticks);
}

static void assert_near(int64_t value, int64_t expected, int64_t tolerance)
{
    if (llabs(value - expected) > tolerance)
        fail_msg("%" PRId64 " is not within %" PRId64 " of %" PRId64, value, tolerance, expected);
}

static void assert_in_step(struct machine *machine)
{
    for (int i = 0; i < 3; i++)
        pass(machine, TICK);
    uint64_t begin = machine->ticks;
    pass(machine, TICK);
    assert_near(time_of(machine, machine->ticks), machine->time, FL_MICROSECOND);
    assert_near(time_of(machine, machine->ticks) - time_of(machine, begin), TICK, TICK / 100000);
}

static void a_job_of_five_milliseconds(void **state)
{
    (void)state;
    struct machine machine;
    boot(&machine);
    uint64_t begin = machine.ticks;
    pass(&machine, 5 * FL_MILLISECOND);
    assert_near(time_of(&machine, machine.ticks) - time_of(&machine, begin), machine.time, 50);
    assert_true(time_of(&machine, begin - 1) == FL_UNKNOWN);
}

static void days_of_a_wandering_rate(void **state)
{
    (void)state;
    struct machine machine;
    boot(&machine);
    struct fl_tick_point hours[48];
    for (size_t hour = 0; hour < FL_COUNT(hours); hour++) {
        for (int64_t time = 0; time < HOUR; time += 5 * TICK) {
            if (time % (64 * FL_SECOND) == 0) /* as NTP does */
                machine.ticks_per_ns *=
                    1 + ((double)(next_random(&machine.seed) % 201) - 100) / 1e8;
            uint64_t earlier = machine.ticks;
            int64_t converted = time_of(&machine, earlier);
            pass(&machine, 5 * TICK);
            assert_near(time_of(&machine, machine.ticks), machine.time, 5 * FL_MICROSECOND);
            assert_true(time == 0 || time_of(&machine, earlier) == converted);
        }
        hours[hour] = (struct fl_tick_point){ machine.ticks, machine.time };
    }
    for (size_t hour = 0; hour < FL_COUNT(hours); hour++)
        assert_near(time_of(&machine, hours[hour].ticks), hours[hour].time,
                    (machine.time - hours[hour].time) / 100000 + 5 * FL_MICROSECOND);
    const struct fl_calibration *calibration = &machine.calibration;
    for (size_t i = 1; i < calibration->count; i++)
        assert_true(time_of(&machine, calibration->knots[i].ticks - 1) <=
                    calibration->knots[i].time);
}

static void a_sleep_during_which_the_counter_runs_on(void **state)
{
    (void)state;
    struct machine machine;
    boot(&machine);
    assert_in_step(&machine);
    struct fl_tick_point before = { machine.ticks, machine.time };
    machine.ticks += 8 * HOUR;
    assert_in_step(&machine);
    assert_near(time_of(&machine, before.ticks), before.time, FL_MICROSECOND);
}

static void a_counter_that_is_reset_or_changes_its_rate(void **state)
{
    (void)state;
    struct machine machine;
    boot(&machine);
    assert_in_step(&machine);
    machine.ticks = 1000;
    assert_in_step(&machine);
    machine.ticks_per_ns = 3.1;
    assert_in_step(&machine);
}

static void the_trail_never_overstates_a_peak_and_knows_those_of_recent_spans(void **state)
{
    (void)state;
    static int64_t bytes[5000];
    struct fl_memory_trail trail = { 0 };
    uint64_t seed = 5;
    for (int64_t now = 0; now < (int64_t)FL_COUNT(bytes); now++) {
        bytes[now] = (int64_t)(next_random(&seed) % 100000);
        fl_memory_trail_add(&trail, (struct fl_memory_level){ now, now + 1, bytes[now] });
        int64_t begin = (int64_t)(next_random(&seed) % (uint64_t)(now + 1));
        int64_t end = now + 1 - (int64_t)(next_random(&seed) % 100), peak = FL_UNKNOWN;
        for (int64_t time = begin; time < end; time++)
            peak = fl_max(peak, bytes[time]);
        int64_t found = fl_memory_trail_peak(&trail, begin, end);
        assert_true(now - end < 60 ? found == peak : found <= peak);
    }
    assert_true(trail.capacity <= 512);
    fl_memory_trail_free(&trail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_of_five_milliseconds),
        cmocka_unit_test(days_of_a_wandering_rate),
        cmocka_unit_test(a_sleep_during_which_the_counter_runs_on),
        cmocka_unit_test(a_counter_that_is_reset_or_changes_its_rate),
        cmocka_unit_test(the_trail_never_overstates_a_peak_and_knows_those_of_recent_spans),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
