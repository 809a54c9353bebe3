/* Findings on recordings that no test has the time to make: of days, thinned, and of thousands of
 * processes. Each is written by the real writer, from a model of what its lines hold. */
#include <math.h>

#include "analysis/analysis.h"
#include "analysis/heap.h"
#include "recording/schema.h"
#include "recording_fixture.h"

#define DAYS_5 (FL_SECOND * 5 * 24 * 3600)
#define LIMIT (64 * FL_GIB)
enum {
    MAX_LINES = 5,
    STEPS = 100000
};

/* The MiB that a line holds when the part `x` of its process's life has passed. */
typedef double holding(double x);

struct model {
    int64_t duration, rows, max_size;
    int processes; /* each is a rank */
    bool without_heap;
    holding *every[MAX_LINES]; /* lines 10, 11 and so on, in every process */
    holding *odd;              /* line 99, in the last process alone, through two stacks */
};

static double ballast(double x)
{
    return 4000 * fmin(x / 0.02, 1);
}
static double epochs(double x)
{
    return 1500 * fmod(x * 7.8, 1);
}
/* A cache that turns over slowly, as sampling sees it. */
static double wandering(double x)
{
    return 900 * fmin(x / 0.1, 1) + 25 * sin(x * 5 - 3) + 6 * sin(x * 300);
}
static double slow_leak(double x)
{
    return 400 * x;
}
static double last_hour(double x)
{
    return 8000 * fmax(x * 120 - 119, 0);
}
static double one_spike(double x)
{
    return fabs(x - 0.4) < 0.0002 ? 20000 : 0;
}
static double daily_spikes(double x)
{
    return fabs(fmod(x * 5, 1) - 0.5) < 0.001 ? 20000 : 0;
}
static double draining(double x)
{
    return 400 * (1 - x);
}
static double small_leak(double x)
{
    return 30 * x;
}

static struct fl_site_update site(struct job *job, uint32_t line, uint32_t caller, double mib)
{
    uint32_t frames[] = {
        fl_writer_python_frame(job->writer, &(struct fl_location){ "work", "/job/a.py", line }),
        fl_writer_python_frame(job->writer, &(struct fl_location){ "main", "/job/a.py", caller }),
    };
    return (struct fl_site_update){ fl_writer_stack(job->writer, frames, 2),
                                    FL_NO_SCOPE,
                                    FL_HEAP_MALLOC,
                                    { (int64_t)(mib * 2) * FL_MIB / 2, 0, 1 } };
}

static int64_t write_process(struct job *job, const struct model *model, uint32_t track, bool odd,
                             int64_t time)
{
    double x = (double)time / (double)model->duration;
    struct fl_site_update sites[MAX_LINES + 2];
    size_t count = 0;
    for (; count < MAX_LINES && model->every[count]; count++)
        sites[count] = site(job, 10 + (uint32_t)count, 1, model->every[count](x));
    for (uint32_t caller = 1; odd && model->odd && caller <= 2; caller++)
        sites[count++] = site(job, 99, caller, model->odd(x) / 2);
    int64_t row[FL_PROCESS_COLUMNS] = { 0 }, held = 8 * FL_MIB;
    for (size_t i = 0; i < count; i++)
        held += sites[i].holding.bytes;
    row[FL_PROCESS_RSS] = row[FL_PROCESS_ANON] = row[FL_PROCESS_OWN] = held;
    fl_writer_row(job->writer, track, &fl_process_layout, time, row);
    if (!model->without_heap)
        fl_writer_heap(job->writer, track, time, sites, count);
    return held;
}

static void record(const struct model *model)
{
    struct job job;
    start_job(&job, PATH, model->max_size ? model->max_size : FL_GIB);
    uint32_t *tracks = calloc((size_t)model->processes, sizeof *tracks);
    for (int i = 0; i < model->processes; i++)
        tracks[i] = fl_writer_track(job.writer, "process", job.track,
                                    FL_ATTRS(FL_NUMBER("pid", 100 + i), FL_NUMBER("rank", i),
                                             FL_TEXT("command", "train"), FL_TIME("start", 0)));
    uint32_t counter = fl_writer_track(job.writer, "counter", tracks[model->processes - 1],
                                       FL_ATTRS(FL_TEXT("name", "step")));
    int64_t row[FL_JOB_COLUMNS] = { 0 };
    for (int64_t i = 0; i <= model->rows; i++) {
        int64_t time = model->duration / model->rows * i, memory = 0;
        for (int p = 0; p < model->processes; p++)
            memory += write_process(&job, model, tracks[p], p == model->processes - 1, time);
        row[FL_JOB_MEMORY] = row[FL_JOB_HIGH] = memory;
        row[FL_JOB_PEAK] = fl_max(row[FL_JOB_PEAK], memory);
        fl_writer_row(job.writer, job.track, &fl_job_layout, time, row);
        int64_t step = fl_real_to_number(floor((double)(STEPS * i) / (double)model->rows));
        fl_writer_row(job.writer, counter, &fl_counter_layout, time, &step);
        job.ticks = time / TICK;
        if (i % 8 == 0 || model->processes > 100)
            commit(&job);
    }
    fl_writer_annotate(job.writer, job.track,
                       FL_ATTRS(FL_NUMBER("limit", LIMIT), FL_NUMBER("interval", TICK),
                                FL_TIME("end", model->duration)));
    assert_int_equal(finish_job(&job), 0);
    free(tracks);
}

struct verdict {
    struct fl_reader *reader;
    struct fl_analysis analysis;
};

static const struct fl_finding *judge(struct verdict *verdict, struct model model, size_t findings)
{
    struct fl_error error;
    record(&model);
    assert_int_equal(fl_reader_open(PATH, NULL, &verdict->reader, &error), 0);
    assert_int_equal(fl_analyze(&verdict->analysis, verdict->reader), 0);
    /* The comparison of ranks comes last, and only beside a leak that one rank alone has. */
    if (findings && model.odd && model.odd != one_spike) {
        assert_true(verdict->analysis.finding_count > findings);
        const struct fl_finding *cause = &verdict->analysis.findings[findings++];
        assert_string_equal(cause->kind, "first_cause");
        assert_int_equal(cause->process->rank, model.processes - 1);
    }
    for (size_t i = findings; i < verdict->analysis.finding_count; i++)
        print_error("%s\n", fl_buffer_text(&verdict->analysis.findings[i].summary));
    assert_int_equal(verdict->analysis.finding_count, findings);
    if (model.max_size)
        assert_true(verdict->analysis.node->stream->thinned_until > model.duration / 2);
    return verdict->analysis.findings;
}

static void forget(struct verdict *verdict)
{
    fl_analysis_free(&verdict->analysis);
    fl_reader_close(verdict->reader);
    assert_int_equal(remove_tree(PATH), 0);
}

static int64_t evidence(const struct fl_finding *finding, const char *key)
{
    return fl_attrs_number((struct fl_attrs){ finding->evidence, finding->evidence_count }, key);
}

#define assert_near(value, expected)                                                               \
    assert_in_range(value, (expected) / 100 * 85, (expected) / 100 * 115)

static struct model five_days(holding *odd)
{
    return (struct model){ DAYS_5, 4000, FL_MIN_MAX_SIZE, 3, false, { ballast, epochs, wandering },
                           odd };
}

static void a_slow_leak_is_named_in_five_days_as_in_five_seconds(void **state)
{
    (void)state;
    struct model models[] = { five_days(slow_leak), five_days(slow_leak) };
    models[1].duration = 5 * FL_SECOND;
    models[1].rows = 50;
    models[1].max_size = 0;
    for (size_t i = 0; i < FL_COUNT(models); i++) {
        struct verdict verdict;
        const struct fl_finding *leak = judge(&verdict, models[i], 1);
        assert_string_equal(leak->kind, "leak");
        assert_int_equal(leak->process->rank, 2);
        assert_int_equal(leak->place.location.line, 99);
        assert_near(leak->bytes, 400 * FL_MIB);
        assert_near(leak->bytes_per_s, 400 * FL_MIB / (models[i].duration / FL_SECOND));
        assert_near(evidence(leak, "bytes_per_step"), 400 * FL_MIB / STEPS);
        if (i == 1)
            assert_near(evidence(leak, "time_to_limit_s"),
                        (LIMIT - verdict.analysis.peak) / FL_MIB * models[i].duration / 400);
        forget(&verdict);
    }
}

static void five_healthy_days_have_no_finding(void **state)
{
    (void)state;
    struct model models[] = { five_days(NULL), five_days(NULL), five_days(daily_spikes),
                              five_days(NULL) };
    models[1].without_heap = true;
    /* In all ranks: one that alone kept what it moved would outgrow the others. */
    models[3].every[3] = draining;
    models[3].every[4] = slow_leak;
    for (size_t i = 0; i < FL_COUNT(models); i++) {
        struct verdict verdict;
        judge(&verdict, models[i], 0);
        forget(&verdict);
    }
}

static void a_leak_in_the_last_hour_shows_with_or_without_the_heap(void **state)
{
    (void)state;
    for (int without_heap = 0; without_heap <= 1; without_heap++) {
        struct verdict verdict;
        struct model model = five_days(last_hour);
        model.without_heap = without_heap;
        const struct fl_finding *leak = judge(&verdict, model, 1);
        assert_int_equal(leak->process->rank, 2);
        assert_int_equal(leak->place.location.line, without_heap ? 0 : 99);
        assert_near(leak->bytes_per_s, 8000 * FL_MIB / 3600);
        forget(&verdict);
    }
}

static void a_spike_days_ago_keeps_its_line(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *spike = judge(&verdict, five_days(one_spike), 1);
    assert_string_equal(spike->kind, "spike");
    assert_int_equal(spike->process->rank, 2);
    assert_int_equal(spike->place.location.line, 99);
    struct fl_heap heap;
    assert_int_equal(fl_heap_at_peak(&heap, &verdict.analysis.facts), 0);
    assert_int_equal(heap.lines[0].place.location.line, 99);
    assert_int_equal(heap.lines[0].holding.bytes, 20000 * FL_MIB);
    fl_heap_free(&heap);
    assert_int_equal(fl_heap_at_end(&heap, &verdict.analysis.facts), 0);
    assert_int_equal(heap.lines[0].place.location.line, 10);
    assert_int_equal(heap.lines[0].processes, 3);
    assert_int_equal(heap.lines[0].holding.bytes, FL_MIB * 3 * 4000);
    fl_heap_free(&heap);
    forget(&verdict);
}

static void a_thousand_ranks_with_one_line_are_folded(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *leaks = judge(
        &verdict, (struct model){ 60 * FL_SECOND, 30, 0, 1000, false, { small_leak }, NULL }, 1);
    assert_int_equal(evidence(leaks, "alike"), 999);
    assert_near(evidence(leaks, "total_bytes"), FL_MIB * 1000 * 30);
    forget(&verdict);
}

static void leaks_are_listed_by_what_they_keep(void **state)
{
    (void)state;
    struct verdict verdict;
    const struct fl_finding *leaks = judge(
        &verdict, (struct model){ 60 * FL_SECOND, 600, 0, 2, false, { small_leak }, slow_leak }, 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(leaks[i].place.location.line, i ? 10 : 99);
    assert_int_not_equal(leaks[1].process->rank, leaks[2].process->rank);
    forget(&verdict);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_slow_leak_is_named_in_five_days_as_in_five_seconds),
        IN_SCRATCH(five_healthy_days_have_no_finding),
        IN_SCRATCH(a_leak_in_the_last_hour_shows_with_or_without_the_heap),
        IN_SCRATCH(a_spike_days_ago_keeps_its_line),
        IN_SCRATCH(a_thousand_ranks_with_one_line_are_folded),
        IN_SCRATCH(leaks_are_listed_by_what_they_keep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
