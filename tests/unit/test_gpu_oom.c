/* The finding "gpu_oom": a recording for each cause and outcome. */
#include "gpu_memory_fixture.h"
#include "views/verdict_forms.h"

#define FATAL                                                                                      \
    .exit_code = 1, .exception = "torch.OutOfMemoryError", .message = "CUDA out of memory."
#define CUBLAS                                                                                     \
    .exit_code = 1, .exception = "RuntimeError",                                                   \
    .message = "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"
#define TORCH "/env/site-packages/torch/"

static const struct {
    const char *cause, *advised, *not_advised;
    struct scene scene;
} cases[] = {
    { "too_large",
      "checkpoint",
      "expandable",
      { FATAL, .tensors = { 78000 }, .cached = { 300 }, .request = 2000, .scope = "forward" } },
    /* The cache and the context would each have held it, and neither is to blame. */
    { "too_large",
      "bfloat16",
      "expandable",
      { FATAL, .tensors = { 79200 }, .cached = { 290 }, .request = 20 } },
    { "too_large",
      "smaller batch",
      "bfloat16",
      { FATAL, .tensors = { 78000 }, .request = 2000, .tensor = "bfloat16[9, 9]" } },
    { "too_large",
      "smaller batch",
      "checkpoint",
      { FATAL, .tensors = { 78000 }, .request = 2000, .scope = "backward",
        .callee = TORCH "utils/checkpoint.py" } },
    { "too_large",
      "8-bit Adam",
      "accumulation",
      { FATAL, .tensors = { 78000 }, .request = 2000, .scope = "optimizer" } },
    { "too_large",
      "weights",
      "--native-history",
      { FATAL, .tensors = { 0, 78000 }, .no_steps = true, .history = true, .request = 2000,
        .callee = TORCH "serialization.py" } },
    { "too_large",
      "smaller batch",
      "expandable",
      { FATAL, .tensors = { 70000 }, .cached = { 9000 }, .private_cache = 8900, .request = 2000 } },
    { "too_large",
      "smaller batch",
      "expandable",
      { FATAL, .tensors = { 60000 }, .cached = { 6000 }, .request = 30000 } },
    { "too_large",
      "smaller batch",
      "nvidia-smi",
      { FATAL, .tensors = { 78000 }, .request = 2000, .container = true } },
    { "too_large",
      "pool",
      "checkpoint",
      { FATAL, .tensors = { 78000 }, .pool = 70000, .request = 2000, .scope = "forward" } },
    { "too_large",
      "gpu_memory_utilization",
      "checkpoint",
      { FATAL, .tensors = { 78000 }, .request = 2000, .scope = "forward",
        .callee = "/env/site-packages/vllm/worker.py" } },
    { "huge_request",
      "shapes",
      "batch",
      { FATAL, .tensors = { 100 }, .foreign = { 30000 }, .request = 900000 } },
    { "huge_request", "shapes", "batch", { FATAL, .tensors = { 20000 }, .request = 70000 } },
    { "fragmentation",
      "expandable_segments:True",
      "batch",
      { FATAL, .tensors = { 55000 }, .cached = { 24000 }, .request = 2000 } },
    { "fragmentation",
      "same from step to step",
      "expandable",
      { FATAL, .tensors = { 55000 }, .cached = { 24000 }, .request = 2000,
        .settings = "expandable_segments:True" } },
    { "fragmentation",
      "expandable",
      "fraction",
      { FATAL, .tensors = { 500 }, .cached = { 450 }, .limit = 1000, .request = 200 } },
    { "cache", "empty_cache", "expandable", { CUBLAS, .tensors = { 40000 }, .cached = { 39490 } } },
    { "leak",
      ".item()",
      "batch",
      { FATAL, .tensors = { 9000, 50000 }, .activations = 20000, .request = 2000,
        .scope = "forward" } },
    { "leak",
      "cudaMalloc",
      ".item()",
      { FATAL, .tensors = { 9000 }, .outside = { 0, 70000 }, .request = 2000 } },
    { "other_process",
      "nvidia-smi",
      "batch",
      { FATAL, .tensors = { 20000 }, .foreign = { 0, 59000 }, .request = 2000 } },
    { "other_process",
      "nvidia-smi",
      "batch",
      { FATAL, .tensors = { 20000 }, .foreign = { 59000 }, .request = 2000, .container = true } },
    { "other_process",
      "nvidia-smi",
      "batch",
      { CUBLAS, .no_allocator = true, .foreign = { 79490 } } },
    { "unattributed",
      "nvidia-smi",
      "batch",
      { FATAL, .tensors = { 20000 }, .foreign = { 59000 }, .request = 2000, .no_driver = true } },
    { "outside_allocator",
      "cudaMalloc",
      "batch",
      { FATAL, .tensors = { 19000 }, .outside = { 60000 }, .request = 2000 } },
    { "outside_allocator",
      "cudaMalloc",
      "batch",
      { FATAL, .tensors = { 19000 }, .outside = { 60000 }, .request = 2000, .container = true } },
    { "fraction_limit",
      "set_per_process_memory_fraction",
      "batch",
      { FATAL, .tensors = { 39000 }, .foreign = { 20000 }, .limit = 40000, .request = 2000 } },
    { "shared_gpu",
      "set_device",
      "batch",
      { FATAL, .ranks = 4, .one_gpu = true, .tensors = { 19400 }, .request = 2000 } },
    { "shared_gpu",
      "set_device",
      "batch",
      { FATAL, .ranks = 4, .one_gpu = true, .tensors = { 19400 }, .request = 2000,
        .no_driver = true } },
    { "stray_contexts",
      "set_device",
      "batch",
      { FATAL, .ranks = 8, .stray = 600, .tensors = { 75000 }, .request = 2000 } },
    { "unknown", "nvidia-smi", "expandable", { CUBLAS, .no_allocator = true, .no_driver = true } },
};

static void assert_adds_up(const struct fl_finding *finding)
{
    static const char *const parts[] = { "allocated_bytes",         "cached_bytes",
                                         "outside_allocator_bytes", "undivided_bytes",
                                         "job_processes_bytes",     "other_processes_bytes",
                                         "unattributed_bytes",      "free_bytes" };
    int64_t sum = 0;
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        sum += fl_or(figure(finding, parts[i]), 0);
    assert_int_equal(sum, fl_or(figure(finding, "total_bytes"), 0));
}

static void each_cause_is_named_with_its_own_advice(void **state)
{
    (void)state;
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct verdict verdict;
        const struct fl_finding *finding = judge(&verdict, cases[i].scene);
        const char *advice = fl_buffer_text(&finding->advice);
        if (strcmp(word(finding, "cause"), cases[i].cause) != 0 ||
            !strstr(advice, cases[i].advised) || strstr(advice, cases[i].not_advised))
            fail_msg("case %zu: %s\n%s", i, fl_buffer_text(&finding->summary), advice);
        assert_string_equal(word(finding, "outcome"), "ended_job");
        assert_adds_up(finding);
        bool leaks = strcmp(cases[i].cause, "leak") == 0;
        bool strays = cases[i].scene.stray > 0;
        bool drifts = cases[i].scene.outside.rise > 0;
        assert_int_equal(verdict.analysis.finding_count,
                         fl_max(cases[i].scene.ranks, 1) + leaks + strays + drifts);
        assert_true(!drifts || finding[2].told);
        assert_string_equal(finding[leaks].kind, leaks ? "leak" : "gpu_oom");
        forget(&verdict);
    }
}

static void the_parts_are_right_and_unknown_is_not_zero(void **state)
{
    (void)state;
    struct verdict verdict;
    struct scene scene = { FATAL,
                           .ranks = 3,
                           .stray = 400,
                           .tensors = { 50000 },
                           .cached = { 3000 },
                           .outside = { 1000 },
                           .foreign = { 24000 },
                           .request = 2000,
                           .scope = "backward" };
    const struct fl_finding *finding = judge(&verdict, scene);
    assert_int_equal(finding->bytes, mib(2000));
    assert_int_equal(finding->place.location.line, 40);
    assert_string_equal(finding->scope, "backward");
    assert_int_equal(figure(finding, "allocated_bytes"), mib(50000));
    assert_int_equal(figure(finding, "cached_bytes"), mib(3000));
    assert_int_equal(figure(finding, "outside_allocator_bytes"), mib(1000 + CONTEXT));
    assert_int_equal(figure(finding, "job_processes_bytes"), mib(800));
    assert_int_equal(figure(finding, "other_processes_bytes"), mib(24000));
    assert_int_equal(figure(finding, "unattributed_bytes"), 0);
    assert_int_equal(figure(finding, "stray_contexts"), 2);
    assert_string_equal(word(finding, "largest"), "3 x 1.0 GiB");
    forget(&verdict);

    scene.ranks = 1;
    scene.no_driver = scene.history = true;
    finding = judge(&verdict, scene);
    assert_int_equal(figure(finding, "outside_allocator_bytes"), FL_UNKNOWN);
    assert_int_equal(figure(finding, "job_processes_bytes"), FL_UNKNOWN);
    assert_int_equal(figure(finding, "other_processes_bytes"), FL_UNKNOWN);
    assert_int_equal(figure(finding, "unattributed_bytes"), mib(25000 + CONTEXT));
    assert_string_equal(word(finding, "largest"), "48.8 GiB from train.py:10 in call");
    forget(&verdict);
}

static void one_has_a_neighbour(struct scene *scene, int rank)
{
    if (rank == 41) {
        scene->tensors.level = 18000;
        scene->foreign.level = 60000;
    }
}

static void many_ranks_are_told_once_and_the_odd_one_is_not_lost(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *findings =
        judge(&verdict, (struct scene){ FATAL, .ranks = 64, .steps = 2, .tensors = { 78000 },
                                        .request = 2000, .vary = one_has_a_neighbour });
    assert_int_equal(verdict.analysis.finding_count, 2);
    assert_int_equal(verdict.analysis.gpu_oom_count, 64);
    assert_contains(findings[0].summary.data, "62 more alike (ranks 1-40, 42-63)");
    assert_int_equal(findings[1].process->rank, 41);
    assert_string_equal(word(&findings[1], "cause"), "other_process");
    struct fl_buffer text = { 0 };
    fl_verdict_text(&verdict.analysis, true, &text);
    assert_in_range(text.len, 1, 2000);
    fl_buffer_free(&text);
    forget(&verdict);
}

static void one_that_was_caught_is_minor_however_the_job_ends(void **state)
{
    (void)state;
    struct scene scene = { .duration = FL_SECOND,
                           .tensors = { 60000 },
                           .activations = 18000,
                           .request = 2000,
                           .oom_at = 0.5 };
    for (int ending = 0; ending < 3; ending++) {
        struct verdict verdict;
        scene.exit_code = ending > 0;
        scene.exception = ending == 2 ? "ValueError" : NULL;
        scene.message = "bad batch size";
        const struct fl_finding *findings = judge(&verdict, scene), *oom = &findings[ending == 2];
        assert_int_equal(verdict.analysis.finding_count, 1 + (ending == 2));
        assert_string_equal(findings->kind, ending == 2 ? "crash" : "gpu_oom");
        assert_string_equal(word(oom, "outcome"), "caught");
        assert_true(oom->minor && !oom->headline.len);
        struct fl_buffer text = { 0 };
        fl_verdict_text(&verdict.analysis, true, &text);
        assert_contains(text.data, "the job caught the error");
        fl_buffer_free(&text);
        forget(&verdict);
    }
}

static void a_search_that_gives_up_was_ended_by_its_last(void **state)
{
    (void)state;
    struct scene scene = { .tensors = { 78000 },
                           .request = 2000,
                           .exit_code = 1,
                           .exception = "RuntimeError",
                           .message = "No executable batch size found, reached zero." };
    struct verdict verdict;
    const struct fl_finding *finding = judge(&verdict, scene);
    assert_int_equal(verdict.analysis.finding_count, 1);
    assert_string_equal(word(finding, "outcome"), "ended_job");
    assert_string_equal(word(finding, "raised_as"), "RuntimeError");
    forget(&verdict);
    scene.message = "no such data set";
    assert_string_equal(judge(&verdict, scene)->kind, "crash");
    forget(&verdict);
}

static double at_the_very_end(double x)
{
    return fmax(x - 0.99, 0) * 100;
}

static void an_evaluation_that_keeps_its_outputs_is_a_leak(void **state)
{
    (void)state;
    struct scene scene = { FATAL,
                           .steps = 1000,
                           .no_steps = true,
                           .trained_steps = 990,
                           .forwards = 1,
                           .tensors = { 9000, 70000, at_the_very_end },
                           .request = 2000,
                           .scope = "forward" };
    struct verdict verdict;
    const struct fl_finding *findings = judge(&verdict, scene);
    assert_string_equal(word(findings, "cause"), "leak");
    assert_contains(findings->advice.data, "An evaluation");
    assert_in_range(figure(&findings[1], "bytes_per_step"), mib(6990), mib(7010));
    forget(&verdict);
    /* An unrolled RNN's sequence is twice as long as usual. */
    scene.forwards = 5;
    assert_null(strstr(judge(&verdict, scene)->advice.data, "An evaluation"));
    forget(&verdict);
}

static void only_the_last_runs_out(struct scene *scene, int rank)
{
    scene->request *= rank == scene->ranks - 1;
}

static void a_hang_is_laid_to_the_oom_that_was_caught_before_it(void **state)
{
    (void)state;
    static const struct {
        const char *outcome, *advised;
        struct scene scene;
    } hangs[] = {
        { "stalled", "pass the error on", { .oom_at = 0.8, .no_steps = true } },
        { "stalled",
          "skip together",
          { .oom_at = 0.8, .ranks = 2, .vary = only_the_last_runs_out } },
        { "caught", "searching", { .oom_at = 0.8, .ranks = 2 } },
        { "caught", "searching", { .oom_at = 0.8 } },
        { "caught", "searching", { .oom_at = 0.2, .ranks = 2, .vary = only_the_last_runs_out } },
    };
    for (size_t i = 0; i < FL_COUNT(hangs); i++) {
        struct scene scene = hangs[i].scene;
        scene.tensors.level = 78000;
        scene.request = 2000;
        scene.hangs_at = 0.85;
        scene.exit_code = 124;
        struct verdict verdict;
        const struct fl_finding *findings = judge(&verdict, scene);
        bool stalled = strcmp(hangs[i].outcome, "stalled") == 0;
        assert_string_equal(findings[stalled].kind, "hang");
        assert_string_equal(word(&findings[!stalled], "outcome"), hangs[i].outcome);
        assert_contains(findings[!stalled].advice.data, hangs[i].advised);
        forget(&verdict);
    }
}

static void a_neighbour_is_named_only_by_a_pid_of_our_namespace(void **state)
{
    (void)state;
#define LISTED                                                                                     \
    "CUDA out of memory. Process 7 has 1.00 GiB memory in use. Process 8 has 56.62 GiB memory in " \
    "use. "
    struct scene scene = {
        .exit_code = 1,
        .exception = "torch.OutOfMemoryError",
        .message = LISTED "Including non-PyTorch memory, this process has 20.02 GiB memory in use.",
        .tensors = { 20000 },
        .foreign = { 59000 },
        .request = 2000
    };
    struct verdict verdict;
    assert_contains(judge(&verdict, scene)->summary.data, "(see pid 8)");
    forget(&verdict);
    scene.message = LISTED;
    assert_int_equal(figure(judge(&verdict, scene), "other_pid"), FL_UNKNOWN);
    forget(&verdict);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(each_cause_is_named_with_its_own_advice),
        IN_SCRATCH(the_parts_are_right_and_unknown_is_not_zero),
        IN_SCRATCH(many_ranks_are_told_once_and_the_odd_one_is_not_lost),
        IN_SCRATCH(one_that_was_caught_is_minor_however_the_job_ends),
        IN_SCRATCH(a_search_that_gives_up_was_ended_by_its_last),
        IN_SCRATCH(an_evaluation_that_keeps_its_outputs_is_a_leak),
        IN_SCRATCH(a_hang_is_laid_to_the_oom_that_was_caught_before_it),
        IN_SCRATCH(a_neighbour_is_named_only_by_a_pid_of_our_namespace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
