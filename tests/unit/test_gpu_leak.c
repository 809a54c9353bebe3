/* The finding "leak" on a GPU, on seeded shapes whose truth is known. */
#include "analysis/gate.h"
#include "gpu_memory_fixture.h"

enum {
    ROUNDS = 60
};

static double warm_up(double x)
{
    return fmin(x / 0.1, 1);
}
static double filling(double x)
{
    return 1 - exp(-8 * x);
}
static double sawtooth(double x)
{
    return fmod(x * 4.7, 1);
}
static double one_step_up(double x)
{
    return x > 0.6;
}
static double wandering(double x)
{
    return (double)(scramble((uint64_t)(x * 1e6)) % 1000) / 1000;
}
static double late(double x)
{
    return fmax(x * 2 - 1, 0);
}
static double stairs(double x)
{
    return floor(x * 12) / 12;
}

static double between(uint64_t *seed, double least, double most)
{
    return least * pow(most / least, (double)(next_random(seed) % 1001) / 1000);
}

static struct scene random_job(uint64_t *seed)
{
    struct scene scene = { .steps = (int)between(seed, 40, 200) };
    scene.duration = (int64_t)(between(seed, 5, 400000) * FL_SECOND);
    scene.tensors.level = between(seed, 100, 20000);
    scene.activations = between(seed, 10, 8000);
    scene.history = next_random(seed) % 2;
    scene.no_steps = next_random(seed) % 4 == 0;
    scene.container = next_random(seed) % 4 == 0;
    return scene;
}

static void healthy_shapes_get_no_finding(void **state)
{
    (void)state;
    double (*const shapes[])(double) = { warm_up, filling, sawtooth, one_step_up, wandering };
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct scene scene = random_job(&seed);
        struct curve curve = { 0, between(&seed, 100, 10000), shapes[round % FL_COUNT(shapes)] };
        scene.tensors.rise = round % 2 ? curve.rise : 0;
        scene.tensors.shape = curve.shape;
        scene.outside = round % 2 ? (struct curve){ 0 } : curve;
        scene.no_allocator = round % 3 == 0;
        scene.cached.rise = scene.no_allocator ? 0 : between(&seed, 1, 20000);
        scene.foreign = (struct curve){ next_random(&seed) % 2, 0, NULL };
        scene.foreign.rise = scene.foreign.level * between(&seed, 100, 15000);
        struct verdict verdict;
        const struct fl_finding *finding = judge(&verdict, scene);
        if (verdict.analysis.finding_count)
            fail_msg("round %" PRIu64 ": %s", round, finding->summary.data);
        forget(&verdict);
    }
}

static void leaks_are_found_with_their_pace_and_line(void **state)
{
    (void)state;
    double (*const shapes[])(double) = { NULL, late, stairs, NULL };
    static const char *const sources[] = { "allocator", "outside_allocator", "driver" };
    for (uint64_t round = 0; round < ROUNDS; round++) {
        uint64_t seed = round;
        struct scene scene = random_job(&seed);
        size_t source = round % FL_COUNT(sources);
        struct curve *curve = source == 1 ? &scene.outside : &scene.tensors;
        curve->rise = fmax(between(&seed, 500, 20000), scene.activations * 2.5);
        curve->shape = shapes[round % FL_COUNT(shapes)];
        scene.no_allocator = source == 2;
        scene.container &= source != 2;
        struct verdict verdict;
        const struct fl_finding *leak = judge(&verdict, scene);
        bool drifts = verdict.analysis.finding_count == 2 && source == 1 && leak[1].told;
        if (verdict.analysis.finding_count - drifts != 1)
            fail_msg("round %" PRIu64 ": %zu findings", round, verdict.analysis.finding_count);
        assert_string_equal(word(leak, "source"), sources[source]);
        double pace =
            (double)mib(curve->rise) * (curve->shape == late ? 2 : 1) / fl_seconds(scene.duration);
        assert_in_range(leak->bytes_per_s, pace * 0.75, pace * 1.25);
        assert_int_equal(leak->place.location.line, scene.history && !source ? 20 : 0);
        double left = (double)mib(CARD - used_by(&scene, 1)) / pace * FL_SECOND;
        if (left < 200.0 * 24 * 3600 * FL_SECOND)
            assert_in_range(figure(leak, "time_to_limit_s"), left * 0.7, left * 1.4);
        forget(&verdict);
    }
}

static void a_small_leak_shows_under_large_activations(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *leak =
        judge(&verdict,
              (struct scene){
                  .steps = 200, .tensors = { 10000, 800 }, .activations = 30000, .history = true });
    assert_int_equal(verdict.analysis.finding_count, 1);
    assert_int_equal(leak->place.location.line, 20);
    assert_in_range(figure(leak, "bytes_per_step"), mib(3.6), mib(4.4));
    forget(&verdict);
}

static void the_phase_is_named_though_few_passes_were_measured(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *leak =
        judge(&verdict,
              (struct scene){
                  .steps = 100, .trained_steps = 100, .forwards = 1, .tensors = { 1000, 9000 } });
    assert_non_null(leak->scope);
    assert_string_equal(leak->scope, "forward");
    forget(&verdict);
}

static void many_ranks_leak_as_one_and_fail_the_check(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *leak =
        judge(&verdict, (struct scene){ .ranks = 40, .tensors = { 1000, 9000 } });
    assert_int_equal(verdict.analysis.finding_count, 1);
    assert_int_equal(figure(leak, "alike"), 39);
    struct fl_buffer text = { 0 };
    assert_int_equal(fl_gate_check(&(struct fl_gate){ .no_leaks = true }, &verdict.analysis, &text),
                     1);
    fl_buffer_free(&text);
    forget(&verdict);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(healthy_shapes_get_no_finding),
        IN_SCRATCH(leaks_are_found_with_their_pace_and_line),
        IN_SCRATCH(a_small_leak_shows_under_large_activations),
        IN_SCRATCH(the_phase_is_named_though_few_passes_were_measured),
        IN_SCRATCH(many_ranks_leak_as_one_and_fail_the_check),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
