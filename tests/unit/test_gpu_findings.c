/* GPUs' facts and findings, on recordings that the real writer makes from a model of a job. */
#include <math.h>

#include "analysis/analysis.h"
#include "recorder/alerts/gpu_trend.h"
#include "recording/schema.h"
#include "recording_fixture.h"
#include "views/verdict.h"

#define HOUR (3600 * FL_SECOND)
#define HERE_PID 100
enum {
    MAX_GPUS = 8,
    ROWS = 400,
    STEPS = 40
};

/* Changes the reading of a busy, sound GPU when the part `x` of the run has passed. */
typedef void reading(int gpu, double x, int64_t *row);

struct model {
    int64_t duration, max_size;
    int gpus, ranks; /* rank N is listed on GPU N */
    reading *read;
    const char *visible;
    struct pass {
        const char *name;
        double share;
        enum fl_thread_state state;
    } passes[3];     /* of each step, on lines 10, 11 and 12 */
    double loop_end; /* the part of the run after which there are no steps; 0 for none */
    double loop_begin;
    bool phases;
    int64_t exit_code;
    void (*more)(struct job *job, const uint32_t *devices, const uint32_t *processes);
};

static struct fl_reader *reader;
static struct fl_analysis analysis;
static uint64_t seed;

static struct fl_label uuid_of(int gpu)
{
    struct fl_label uuid;
    snprintf(uuid.text, sizeof uuid.text, "GPU-%02dab-cdef", 11 * gpu);
    return uuid;
}

static void hold(struct job *job, uint32_t process, const char *uuid, int64_t bytes)
{
    uint32_t use =
        fl_writer_track(job->writer, "device_use", process, FL_ATTRS(FL_TEXT("uuid", uuid)));
    fl_writer_row(job->writer, use, &fl_device_use_layout, 0, &bytes);
}

static void allocate(struct job *job, uint32_t process, const char *uuid, int64_t bytes)
{
    uint32_t track = fl_writer_track(
        job->writer, "allocator", process,
        FL_ATTRS(FL_TEXT("uuid", uuid), FL_NUMBER("ordinal", 0), FL_NUMBER("total", 24 * FL_GIB)));
    int64_t row[FL_ALLOCATOR_COLUMNS] = { bytes / 2, bytes / 2, bytes };
    fl_writer_row(job->writer, track, &fl_allocator_layout, 0, row);
}

static void write_steps(struct job *job, const struct model *model, uint32_t process, int64_t pid)
{
    uint32_t thread =
        fl_writer_track(job->writer, "thread", process, FL_ATTRS(FL_NUMBER("tid", pid)));
    double length_of_loop = (model->loop_end ? model->loop_end : 1) - model->loop_begin;
    double step = (double)model->duration * length_of_loop / STEPS;
    int64_t time = (int64_t)((double)model->duration * model->loop_begin);
    for (int i = 0; i < STEPS * 3; i++) {
        const struct pass *pass = &model->passes[i % 3];
        int64_t length = (int64_t)(step * pass->share);
        if (!length)
            continue;
        if (pass->name) {
            struct fl_scope scope = { pass->name, "", "", 0,
                                      model->phases ? FL_ORIGIN_PHASE : FL_ORIGIN_API };
            struct fl_span span = {
                time, length, length, length, fl_writer_scope(job->writer, &scope), 0, 0
            };
            fl_writer_spans(job->writer, thread, &span, 1);
        }
        uint32_t frame = fl_writer_python_frame(
            job->writer, &(struct fl_location){ "main", "/job/a.py", 10 + (uint32_t)i % 3 });
        time += length;
        struct fl_sample sample = { .time = time,
                                    .tid = pid,
                                    .weight = length,
                                    .state = pass->state ? pass->state : FL_STATE_RUNNING };
        fl_writer_sample(job->writer, process, &sample, fl_writer_stack(job->writer, &frame, 1));
    }
}

static void write_reading(struct job *job, const struct model *model, uint32_t track, int gpu,
                          int64_t time)
{
    int64_t row[FL_DEVICE_COLUMNS] = { 0 };
    bool ours = gpu < model->ranks;
    row[FL_DEVICE_USED] = row[FL_DEVICE_JOB] = ours ? 10 * FL_GIB : 0;
    row[FL_DEVICE_PROCESSES] = ours;
    row[FL_DEVICE_BUSY] = ours ? 90 + (int64_t)(next_random(&seed) % 11) : 0;
    row[FL_DEVICE_CORE_CLOCK] = 1980;
    row[FL_DEVICE_PCIE_SENT] = (int64_t)(next_random(&seed) >> 30);
    if (model->read)
        model->read(gpu, (double)time / (double)model->duration, row);
    fl_writer_row(job->writer, track, &fl_device_layout, time, row);
}

static void record(struct model model)
{
    struct job job;
    uint32_t devices[MAX_GPUS] = { 0 }, processes[MAX_GPUS] = { 0 };
    model.duration = model.duration ? model.duration : HOUR;
    start_job(&job, PATH, model.max_size ? model.max_size : FL_GIB);
    for (int i = 0; i < model.gpus; i++)
        devices[i] =
            fl_writer_track(job.writer, "device", 0,
                            FL_ATTRS(FL_TEXT("uuid", uuid_of(i).text), FL_NUMBER("index", i),
                                     FL_TEXT("name", "H100"), FL_NUMBER("total", 80 * FL_GIB),
                                     FL_NUMBER("max_core_clock", 1980)));
    for (int i = 0; i < fl_max(model.ranks, 1); i++) {
        processes[i] = fl_writer_track(job.writer, "process", job.track,
                                       FL_ATTRS(FL_NUMBER("pid", HERE_PID + i),
                                                FL_NUMBER("rank", i), FL_NUMBER("root", !i),
                                                FL_NUMBER("probed", 1), FL_TIME("start", 0)));
        if (i < model.ranks)
            hold(&job, processes[i], uuid_of(i).text, 10 * FL_GIB);
        write_steps(&job, &model, processes[i], HERE_PID + i);
    }
    if (model.more)
        model.more(&job, devices, processes);
    int64_t rows = model.max_size ? 50 * ROWS : ROWS;
    for (int64_t i = 0; i <= rows; i++) {
        int64_t time = model.duration / rows * i;
        for (int gpu = 0; gpu < model.gpus; gpu++)
            write_reading(&job, &model, devices[gpu], gpu, time);
        job.ticks = time / TICK;
        if (i % 100 == 0)
            commit(&job);
    }
    fl_writer_annotate(job.writer, job.track,
                       FL_ATTRS(FL_NUMBER("interval", model.duration / rows),
                                FL_TIME("end", model.duration),
                                FL_NUMBER("exit_code", model.exit_code),
                                FL_TEXT("env.CUDA_VISIBLE_DEVICES", model.visible)));
    assert_int_equal(fl_writer_close(job.writer, model.duration, PATIENCE), 0);
    fl_close(&job.folder.fd);
}

static void forget(void)
{
    if (!reader)
        return;
    fl_analysis_free(&analysis);
    fl_reader_close(reader);
    reader = NULL;
    remove_tree(PATH);
}

/* The first finding, of which there must be so many. */
#define JUDGE(findings, ...) judge(findings, __LINE__, (struct model){ __VA_ARGS__ })
static const struct fl_finding *judge(size_t findings, int line, struct model model)
{
    struct fl_error error;
    forget();
    seed = (uint64_t)line;
    record(model);
    assert_int_equal(fl_reader_open(PATH, NULL, &reader, &error), 0);
    assert_int_equal(fl_analyze(&analysis, reader), 0);
    struct fl_buffer text = { 0 };
    assert_int_equal(fl_verdict(reader, FL_VERDICT_JSON, &text), 0);
    fl_buffer_clear(&text);
    assert_int_equal(fl_verdict(reader, FL_VERDICT_FULL, &text), 0);
    if (analysis.finding_count != findings)
        fail_msg("line %d expects %zu findings:\n%s", line, findings, fl_buffer_text(&text));
    fl_buffer_free(&text);
    return analysis.findings;
}

static void assert_says(const struct fl_buffer *text, const char *words)
{
    if (!strstr(fl_buffer_text(text), words))
        fail_msg("\"%s\" is not in: %s", words, fl_buffer_text(text));
}

static const struct fl_gpu *gpu_at(size_t index)
{
    assert_true(index < analysis.facts.gpus.count);
    return &analysis.facts.gpus.items[index];
}

static void allocators_elsewhere(struct job *job, const uint32_t *devices,
                                 const uint32_t *processes)
{
    (void)devices;
    allocate(job, processes[0], "22AB-cdef", 3 * FL_GIB);
    allocate(job, processes[0], "GPU-unlisted", 5 * FL_GIB);
}

static void instances(struct job *job, const uint32_t *devices, const uint32_t *processes)
{
    fl_writer_track(job->writer, "device", devices[0], FL_ATTRS(FL_TEXT("uuid", "MIG-a")));
    fl_writer_track(job->writer, "device", devices[0], FL_ATTRS(FL_TEXT("uuid", "MIG-b")));
    hold(job, processes[0], "MIG-b", 2 * FL_GIB);
    allocate(job, processes[0], uuid_of(0).text, FL_GIB);
}

static void allocator_with_only_an_address(struct job *job, const uint32_t *devices,
                                           const uint32_t *processes)
{
    fl_writer_annotate(job->writer, devices[1], FL_ATTRS(FL_TEXT("pci", "0000:3b:00.0")));
    fl_writer_track(job->writer, "allocator", processes[0],
                    FL_ATTRS(FL_TEXT("pci", "0000:3B:00.0"), FL_NUMBER("ordinal", 0)));
}

static void tracks_are_joined_by_uuid(void **state)
{
    (void)state;
    JUDGE(0, .gpus = 3, .more = allocators_elsewhere);
    assert_int_equal(analysis.facts.gpus.count, 4);
    assert_int_equal(gpu_at(0)->use, FL_GPU_NOT_USED);
    assert_int_equal(gpu_at(2)->use, FL_GPU_SURELY);
    assert_int_equal(gpu_at(3)->use, FL_GPU_SURELY);
    assert_int_equal(gpu_at(3)->peak_used, 5 * FL_GIB);
    assert_int_equal(gpu_at(3)->total, 24 * FL_GIB);
    assert_true(gpu_at(3)->index == FL_UNKNOWN && gpu_at(3)->peak_busy == FL_UNKNOWN);

    JUDGE(0, .gpus = 3, .more = allocator_with_only_an_address);
    assert_ptr_equal(analysis.facts.gpus.holders->gpu, gpu_at(1));

    JUDGE(0, .gpus = 1, .more = instances);
    assert_int_equal(analysis.facts.gpus.holder_count, 1);
    assert_ptr_equal(analysis.facts.gpus.holders->gpu, gpu_at(2));
    assert_int_equal(gpu_at(1)->use, FL_GPU_NOT_USED);
    struct fl_buffer text = { 0 };
    assert_int_equal(fl_verdict(reader, FL_VERDICT_BRIEF, &text), 0);
    assert_says(&text, "gpu      GPU 0 (MIG-b): peak 2.0 GiB");
    fl_buffer_free(&text);
    forget();
}

/* In a container: a neighbour's all along, the job's, one that a neighbour takes, and a free one.
 */
static void unattributed(int gpu, double x, int64_t *row)
{
    bool held = gpu == 0 || (gpu == 1 && x > 0.1 && x < 1) || (gpu == 2 && x > 0.5);
    row[FL_DEVICE_JOB] = row[FL_DEVICE_OTHERS] = FL_UNKNOWN;
    row[FL_DEVICE_USED] = row[FL_DEVICE_UNATTRIBUTED] = held ? 9 * FL_GIB : 0;
    row[FL_DEVICE_PROCESSES] = held;
    row[FL_DEVICE_BUSY] = held ? 95 : 0;
}

static void use_is_guessed_where_pids_say_nothing(void **state)
{
    (void)state;
    static const struct {
        const char *visible;
        enum fl_gpu_use uses[4];
    } cases[] = {
        { NULL, { FL_GPU_NOT_USED, FL_GPU_PERHAPS, FL_GPU_NO_SIGN, FL_GPU_NO_SIGN } },
        { "0", { FL_GPU_NOT_USED, FL_GPU_PERHAPS, FL_GPU_NO_SIGN, FL_GPU_NO_SIGN } },
        { "GPU-00a,GPU-22", { FL_GPU_PERHAPS, FL_GPU_NOT_USED, FL_GPU_PERHAPS, FL_GPU_NOT_USED } },
        { "", { 0 } },
        { "-1", { 0 } },
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        JUDGE(0, .gpus = 4, .read = unattributed, .visible = cases[i].visible);
        for (size_t gpu = 0; gpu < 4; gpu++)
            assert_int_equal(gpu_at(gpu)->use, cases[i].uses[gpu]);
    }
    forget();
}

#define READING(name, condition, changes)                                                          \
    static void name(int gpu, double x, int64_t *row)                                              \
    {                                                                                              \
        (void)gpu, (void)x;                                                                        \
        if (condition) {                                                                           \
            changes;                                                                               \
        }                                                                                          \
    }
#define BUSY(percent) row[FL_DEVICE_BUSY] = (percent)
#define HELD_TO(reasons, clock)                                                                    \
    row[FL_DEVICE_THROTTLE] = (reasons), row[FL_DEVICE_CORE_CLOCK] = (clock)

READING(starved, true, BUSY(10 + (int64_t)(next_random(&seed) % 21)))
READING(unknown, true, BUSY(FL_UNKNOWN))
READING(asleep, x > 0.02, BUSY(0))
READING(starts_late, x < 0.7, BUSY(3))
READING(one_pause, x > 0.2 && x < 0.8, BUSY(0))
READING(second_unused, gpu == 1, BUSY(0))

static void a_starved_gpu_names_its_scope_and_line(void **state)
{
    (void)state;
    /* The line that takes the most time is not in the scope. */
    const struct fl_finding *found =
        JUDGE(1, .gpus = 8, .ranks = 8, .read = starved, .phases = true,
              .passes = { { "backward", 0.55, 0 }, { "data", 0.45, FL_STATE_LISTENING } });
    assert_string_equal(found->kind, "gpu_idle");
    assert_string_equal(found->scope, "data");
    assert_int_equal(found->place.location.line, 11);
    assert_int_equal(found->confidence, FL_HIGH);
    assert_says(&found->summary, "and 7 more");
    assert_says(&found->summary, "46% of that time");

    found = JUDGE(1, .gpus = 1, .ranks = 1, .read = starved, .duration = 5 * FL_SECOND,
                  .passes = { { "solve", 0.2, 0 }, { "assemble", 0.8, 0 } });
    assert_string_equal(found->scope, "assemble");
    found =
        JUDGE(1, .gpus = 1, .ranks = 1, .read = starved, .phases = true,
              .passes = { { "data", 0.05, 0 }, { "forward", 0.35, 0 }, { "backward", 0.6, 0 } });
    assert_says(&found->advice, "larger batches");
    found = JUDGE(1, .gpus = 1, .ranks = 1, .read = starved, .phases = true, .loop_begin = 0.8,
                  .passes = { { "data", 0.9, 0 }, { "backward", 0.1, 0 } });
    assert_string_equal(found->scope, "data");
    found = JUDGE(1, .gpus = 1, .ranks = 1, .read = starved, .duration = 120 * HOUR,
                  .passes = { { NULL, 0.1, 0 }, { NULL, 0.9, 0 } });
    assert_null(found->scope);
    assert_int_equal(found->place.location.line, 11);
    forget();
}

static void a_gpu_may_rest_for_good_reason(void **state)
{
    (void)state;
#define LOADING .gpus = 1, .ranks = 1, .passes = { { "data", 0.8, 0 }, { "model", 0.2, 0 } }
    JUDGE(1, LOADING, .read = starved);
    JUDGE(0, LOADING);
    JUDGE(0, LOADING, .read = unknown);
    JUDGE(0, LOADING, .read = starved, .duration = 2 * FL_SECOND);
    JUDGE(0, LOADING, .read = starts_late, .loop_end = 0.7);
    JUDGE(0, .gpus = 1, .ranks = 1, .read = starts_late, .passes = { { NULL, 1, 0 } });
    JUDGE(0, .gpus = 1, .ranks = 1, .read = one_pause, .passes = { { NULL, 1, 0 } });
    JUDGE(0, .gpus = 1, .ranks = 1, .read = asleep, .passes = { { NULL, 1, 0 } });
    JUDGE(0, .gpus = 1, .ranks = 1, .read = starved,
          .passes = { { "request", 0.2, 0 }, { NULL, 0.8, FL_STATE_LISTENING } });
    JUDGE(0, .gpus = 1, .ranks = 1, .read = starved,
          .passes = { { "request", 0.2, 0 }, { "wait", 0.8, FL_STATE_LOCKED } });
    JUDGE(0, .gpus = 1, .read = starved, .passes = { { "data", 0.8, 0 } }); /* a desktop's */
    forget();
}

static void strays(struct job *job, const uint32_t *devices, const uint32_t *processes)
{
    (void)devices;
    for (int rank = 1; rank < 4; rank++)
        hold(job, processes[rank], uuid_of(0).text, 500 * FL_MIB);
}

static void memory_held_without_work_is_a_minor_finding(void **state)
{
    (void)state;
    const struct fl_finding *found = JUDGE(1, .gpus = 4, .ranks = 4, .more = strays);
    assert_true(found->minor && found->bytes == 1500 * FL_MIB && found->process->rank == 1);
    found = JUDGE(1, .gpus = 2, .ranks = 2, .read = second_unused);
    assert_true(found->minor);
    assert_says(&found->summary, "GPU 1 stayed idle");
    forget();
}

READING(hot, gpu == 1 && x >= 0.75, HELD_TO(FL_THROTTLE_THERMAL | FL_THROTTLE_HARDWARE, 990))
READING(braked, true, HELD_TO(FL_THROTTLE_POWER_BRAKE | FL_THROTTLE_HARDWARE, 495))
READING(hot_once, x > 0.5 && x < 0.52, HELD_TO(FL_THROTTLE_THERMAL, 990))
READING(slowed_at_rest, x > 0.7, (HELD_TO(FL_THROTTLE_HARDWARE, 345), BUSY(0)))
READING(full_load, true, HELD_TO(FL_THROTTLE_POWER_CAP, 1400 + 10 * gpu))
READING(low_cap, true, HELD_TO(FL_THROTTLE_POWER_CAP, 900))
READING(one_lags, true, HELD_TO(FL_THROTTLE_POWER_CAP, gpu == 2 ? 1350 : 1800))
READING(set_lower, true, HELD_TO(FL_THROTTLE_SETTING, 900))

static void throttling_is_told_with_its_share_and_cost(void **state)
{
    (void)state;
    const struct fl_finding *found = JUDGE(1, .gpus = 2, .ranks = 2, .read = hot);
    assert_string_equal(found->kind, "throttling");
    assert_int_equal(found->process->rank, 1);
    assert_says(&found->summary, "GPU 1 was throttled by heat (thermal slowdown) for 25%");
    assert_says(&found->summary, "990 MHz, 50% below");
    assert_says(&JUDGE(1, .gpus = 1, .ranks = 1, .read = braked)->summary, "brake for 100%");
    assert_says(&JUDGE(1, .gpus = 1, .ranks = 1, .read = low_cap)->summary, "55% below its 1980");
    assert_says(&JUDGE(1, .gpus = 4, .ranks = 4, .read = one_lags)->summary,
                "25% below its peers'");
    JUDGE(0, .gpus = 2, .ranks = 1, .read = hot);
    JUDGE(0, .gpus = 1, .ranks = 1, .read = hot_once);
    JUDGE(0, .gpus = 1, .ranks = 1, .read = slowed_at_rest);
    JUDGE(0, .gpus = 8, .ranks = 8, .read = full_load);
    JUDGE(0, .gpus = 1, .ranks = 1, .read = set_lower);
    forget();
}

READING(rare_dips, next_random(&seed) % 25 == 0, (HELD_TO(FL_THROTTLE_THERMAL, 990), BUSY(15)))

static void thinned_extremes_are_not_taken_for_readings(void **state)
{
    (void)state;
    JUDGE(0, .gpus = 1, .ranks = 1, .read = rare_dips, .max_size = FL_MIN_MAX_SIZE);
    assert_true(analysis.node->stream->thinned_until > HOUR / 2);
    assert_in_range(fl_mean_of(fl_gpu_overall(gpu_at(0)).busy), 88, 95);
    forget();
}

static struct {
    int gpu;
    int64_t xids[3], before; /* the end */
    const char *exception, *message;
} incident;

static void faults(struct job *job, const uint32_t *devices, const uint32_t *processes)
{
    for (size_t i = 0; i < FL_COUNT(incident.xids) && incident.xids[i]; i++)
        fl_writer_mark(
            job->writer, devices[incident.gpu], HOUR - incident.before + (int64_t)i, "gpu_fault",
            incident.xids[i] == FL_GPU_LOST ? FL_ATTRS(FL_NUMBER("lost", 1))
                                            : FL_ATTRS(FL_NUMBER("xid", incident.xids[i])));
    if (!incident.exception)
        return;
    fl_writer_mark(job->writer, processes[0], HOUR, "crash",
                   FL_ATTRS(FL_NUMBER("tid", HERE_PID), FL_TEXT("exception", incident.exception),
                            FL_TEXT("message", incident.message)));
    fl_writer_annotate(job->writer, processes[0],
                       FL_ATTRS(FL_TIME("end", HOUR), FL_NUMBER("exit_code", 1)));
}

READING(shared, true, row[FL_DEVICE_OTHERS] = FL_GIB)

static void a_fault_explains_only_what_came_of_it(void **state)
{
    (void)state;
#define INCIDENT(...) incident = (__typeof__(incident)){ __VA_ARGS__ }
#define FAULTY .gpus = 3, .ranks = 2, .more = faults
    INCIDENT(1, { FL_GPU_LOST, 79, 45 }, 600 * FL_SECOND, "DistBackendError", "NCCL timeout");
    const struct fl_finding *found = JUDGE(2, FAULTY, .exit_code = 1);
    assert_true(fl_explains_ending(found) && found->process->rank == 1);
    assert_says(&found->summary, "Xid 79 (the GPU has fallen off the bus); also GPU lost, Xid 45");
    assert_says(&found->advice, "not at fault");

    INCIDENT(0, { 31, 43 }, FL_SECOND, "RuntimeError", "CUDA error: an illegal memory access");
    found = JUDGE(2, FAULTY, .exit_code = 1, .read = shared);
    assert_says(&found->advice, "CUDA_LAUNCH_BLOCKING");
    assert_int_equal(found->confidence, FL_HIGH);

    INCIDENT(0, { 48 }, FL_SECOND, "KeyError", "'label'");
    assert_string_equal(JUDGE(2, FAULTY, .exit_code = 1)->kind, "crash");
    INCIDENT(0, { 4242 }, FL_SECOND, NULL, NULL);
    assert_true(fl_explains_ending(JUDGE(1, FAULTY, .exit_code = 3)));
    assert_false(fl_explains_ending(JUDGE(1, FAULTY)));
    assert_false(fl_explains_ending(JUDGE(1, .gpus = 1, .more = faults, .exit_code = 3)));
    INCIDENT(2, { 79 }, FL_SECOND, NULL, NULL);
    JUDGE(0, FAULTY, .exit_code = 1);
    INCIDENT(0, { 31 }, HOUR / 2, NULL, NULL);
    JUDGE(0, FAULTY, .read = shared);
    assert_says(analysis.notes, "another program's");
    INCIDENT(0, { 63 }, FL_SECOND, NULL, NULL);
    JUDGE(0, FAULTY, .exit_code = 1);
    assert_says(analysis.notes, "Xid 63");
    forget();
}

/* When the forecast comes for 80 GiB that fill from one share to another in `rise`; or 0. */
static int64_t warned_at(double from, double to, int64_t rise, int64_t busy, int64_t *left)
{
    struct fl_gpu_trend trend = { 0 };
    struct fl_forecast forecast;
    for (int64_t time = 0; time < (to < 1 ? 3 * rise : rise); time += FL_SECOND / 4) {
        double share = from + (to - from) * fmin((double)time / (double)rise, 1);
        int64_t used = (int64_t)(share * 80 * FL_GIB) - (int64_t)(next_random(&seed) % FL_MIB);
        if (fl_gpu_trend_add(&trend, HOUR + time, used, 80 * FL_GIB - used, busy, &forecast)) {
            *left = forecast.time_left;
            return time;
        }
    }
    return 0;
}

static void a_leak_is_foretold_and_a_pool_is_not(void **state)
{
    (void)state;
    const int64_t leaks[][2] = { { 20 * FL_SECOND, 90 },
                                 { 300 * FL_SECOND, FL_UNKNOWN },
                                 { 9 * HOUR, 5 } };
    int64_t left = 0;
    for (size_t i = 0; i < FL_COUNT(leaks); i++) {
        int64_t time = warned_at(0.3, 1, leaks[i][0], leaks[i][1], &left);
        assert_in_range(time, leaks[i][0] / 3, leaks[i][0] / 10 * 8);
        assert_in_range(time + left, leaks[i][0] / 10 * 9, leaks[i][0] / 10 * 11);
    }
    for (int percent = 90; percent <= 97; percent++) {
        double full = percent / 100.0;
        assert_int_equal(warned_at(full, full, 600 * FL_SECOND, 100, &left), 0);
        assert_int_equal(warned_at(0.01, full, (percent - 89) * FL_SECOND * 3 / 4, 100, &left), 0);
        assert_int_equal(warned_at(0.01, full, 300 * FL_SECOND, 4, &left), 0);
        assert_int_equal(warned_at(0.01, full, 60 * FL_SECOND, FL_UNKNOWN, &left), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(tracks_are_joined_by_uuid),
        IN_SCRATCH(use_is_guessed_where_pids_say_nothing),
        IN_SCRATCH(a_starved_gpu_names_its_scope_and_line),
        IN_SCRATCH(a_gpu_may_rest_for_good_reason),
        IN_SCRATCH(memory_held_without_work_is_a_minor_finding),
        IN_SCRATCH(throttling_is_told_with_its_share_and_cost),
        IN_SCRATCH(thinned_extremes_are_not_taken_for_readings),
        IN_SCRATCH(a_fault_explains_only_what_came_of_it),
        cmocka_unit_test(a_leak_is_foretold_and_a_pool_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
