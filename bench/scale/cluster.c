/* Records a made-up job with the real writer. Usage: cluster FOLDER [NAME=NUMBER...]
 *   streams, ranks (in each), streams_per_host, seconds, max_size
 *   gpus, imports   1 or 0
 *   probed          0 leaves out phases, steps, stacks and heaps, as `run --outside` does
 *   leaker          a rank that leaks until it is OOM-killed, after which all others are stopped
 *   grower          one that grows likewise, but only half as much, and lives
 *   gpu_leaker      one that does so on its GPU
 *   spiker          one that takes 3 GiB more for one sample, at 19/20 of the run
 *   straggler       one whose forward passes are slow, and for which the others wait
 *   staller         one whose recorder writes nothing for 1/200 of the run, from 39/40 of it
 *   step_ms         the length of a step, which has four spans
 *   sparse_seconds  are written at 1/40 of the rate, which is quick. For what will be thinned
 * anyway Prints the true peak of the sum over all streams. */
#include "cluster.h"

#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/lanes.h"
#include "recording/names.h"

#define SPIKE (3 * FL_GIB)
#define RANK_MEMORY (3 * FL_GIB)
#define ROOM (4 * FL_GIB) /* between a stream's usual memory and its limit */
#define CARD (80 * FL_GIB)
#define CLEAN_UP (2 * FL_SECOND)
#define PAGE 4096

static int folder;
static _Atomic int64_t *totals; /* by tick */

static void add_gpu(struct recorder *recorder, struct process *process, int index)
{
    char uuid[48];
    snprintf(uuid, sizeof uuid, "GPU-%08x-0000-4000-8000-000000000000", process->rank);
    process->device =
        fl_writer_track(recorder->writer, "device", recorder->host,
                        FL_ATTRS(FL_TEXT("uuid", uuid), FL_TEXT("vendor", "nvidia"),
                                 FL_NUMBER("index", index), FL_TEXT("name", "NVIDIA H100"),
                                 FL_NUMBER("total", CARD), FL_NUMBER("max_core_clock", 1980)));
    process->use = fl_writer_track(recorder->writer, "device_use", process->track,
                                   FL_ATTRS(FL_TEXT("uuid", uuid)));
    process->allocator = fl_writer_track(
        recorder->writer, "allocator", process->track,
        FL_ATTRS(FL_TEXT("framework", "torch"), FL_TEXT("platform", "cuda"),
                 FL_TEXT("backend", "native"), FL_NUMBER("ordinal", index), FL_TEXT("uuid", uuid),
                 FL_TEXT("name", "NVIDIA H100"), FL_NUMBER("total", CARD)));
}

/* A stream of one rank has no launcher in it. */
static int process_count(const struct plan *plan)
{
    return plan->ranks + (plan->ranks > 1);
}

static void add_process(struct recorder *recorder, int index)
{
    const struct plan *plan = recorder->plan;
    struct fl_writer *writer = recorder->writer;
    struct process *process = &recorder->processes[index];
    int local = index - (plan->ranks > 1);
    int on_host = recorder->number % plan->streams_per_host * plan->ranks + local;
    process->rank = local < 0 ? -1 : recorder->number * plan->ranks + local;
    process->pid = 4000 + recorder->number % plan->streams_per_host * 100 + index;
    process->end =
        plan->duration - (process->rank >= 0 && process->rank == plan->leaker ? CLEAN_UP : 0);
    process->track = fl_writer_track(
        writer, "process", recorder->job,
        FL_ATTRS(
            FL_NUMBER("pid", process->pid), FL_NUMBER("ppid", index ? process->pid - index : 9),
            FL_NUMBER("start_ticks", 77), FL_TIME("start", 0), FL_NUMBER("root", !index),
            FL_TEXT("command", local < 0 ? "torchrun train.py" : "python -u train.py"),
            FL_NUMBER("cgroup", recorder->cgroup), FL_NUMBER("forked", 0),
            FL_TEXT("heap", "sampled"), FL_TEXT("stacks", "sampled"), FL_NUMBER("python", 1),
            FL_NUMBER("probed", 1), FL_NUMBER("torch", 1), FL_NUMBER("descriptor_limit", 65536)));
    if (local < 0)
        return;
    fl_writer_annotate(writer, process->track,
                       FL_ATTRS(FL_NUMBER("rank", process->rank), FL_NUMBER("local_rank", on_host),
                                FL_NUMBER("world_size", (int64_t)plan->streams * plan->ranks)));
    process->thread =
        fl_writer_track(writer, "thread", process->track, FL_ATTRS(FL_NUMBER("tid", process->pid)));
    process->counter =
        fl_writer_track(writer, "counter", process->track, FL_ATTRS(FL_TEXT("name", "step")));
    process->step_begin = 3 * FL_SECOND;
    if (plan->gpus)
        add_gpu(recorder, process, on_host);
}

static void add_tracks(struct recorder *recorder)
{
    static const char *const phases[PHASES] = { "data", "forward", "backward", "optimizer" };
    struct fl_writer *writer = recorder->writer;
    char name[32];
    snprintf(name, sizeof name, "node%04d", recorder->number / recorder->plan->streams_per_host);
    recorder->limit = recorder->plan->ranks * RANK_MEMORY + ROOM;
    recorder->host =
        fl_writer_track(writer, "host", 0,
                        FL_ATTRS(FL_TEXT("name", name), FL_NUMBER("cpus", 128),
                                 FL_NUMBER("page_size", PAGE), FL_NUMBER("mapping_limit", 65530)));
    recorder->job = fl_writer_track(
        writer, "job", recorder->host,
        FL_ATTRS(FL_TEXT("mode", "run"), FL_TEXT("command", "torchrun train.py"),
                 FL_NUMBER("interval", TICK), FL_NUMBER("limit", recorder->limit),
                 FL_TEXT("limit_source", "cgroup"), FL_TEXT("injection", "on"),
                 FL_TEXT("heap", "on"), FL_TEXT("stacks", "python"), FL_TEXT("job_id", "812")));
    snprintf(name, sizeof name, "/job_812/task_%d", recorder->number);
    recorder->cgroup = fl_writer_track(
        writer, "cgroup", recorder->host,
        FL_ATTRS(FL_TEXT("path", name), FL_NUMBER("version", 2), FL_NUMBER("counts_kills", 1)));
    recorder->console =
        fl_writer_track(writer, "console", recorder->job, FL_ATTRS(FL_TEXT("name", "output")));
    for (size_t i = 0; i < PHASES; i++)
        recorder->phases[i] = fl_writer_scope(
            writer, &(struct fl_scope){ phases[i], phases[i], "", 0, FL_ORIGIN_PHASE });
    for (int i = 0; i < process_count(recorder->plan); i++)
        add_process(recorder, i);
}

static bool is_rank(const struct process *process, int rank)
{
    return rank >= 0 && process->rank == rank;
}

/* Steadily, from a third of its life on. */
static int64_t grown(const struct process *process, int64_t time, int64_t most)
{
    int64_t onset = process->end / 3;
    return most / PAGE * (fl_max(time - onset, 0) / TICK) /
           fl_max((process->end - onset) / TICK, 1) * PAGE;
}

static void write_process(struct recorder *recorder, struct process *process, int64_t time)
{
    uint64_t *random = &recorder->random;
    int64_t *row = process->row;
    const struct plan *plan = recorder->plan;
    if (is_rank(process, plan->leaker) || is_rank(process, plan->grower))
        process->leaked = grown(process, time, is_rank(process, plan->leaker) ? ROOM : ROOM / 2);
    int64_t anon = process->rank < 0 ? 32 * FL_MIB : RANK_MEMORY - 32 * FL_MIB;
    anon = anon / PAGE * fl_min(time / TICK, 30) / 30 * PAGE + process->leaked;
    if (is_rank(process, plan->spiker) && time / TICK == plan->duration / TICK * 19 / 20)
        anon += SPIKE;
    if (process->rank >= 0) {
        anon += draw(random, 6000) * PAGE;
        int64_t tenth = (is_sparse(plan, time) ? SPARSE_TICK : TICK) / 10;
        row[FL_PROCESS_CPU_USER] += (7 + draw(random, 5)) * tenth;
        row[FL_PROCESS_CPU_SYSTEM] += draw(random, 3) * tenth;
        row[FL_PROCESS_MINOR_FAULTS] += draw(random, 3000);
        row[FL_PROCESS_READ] += draw(random, 8) ? 0 : draw(random, 4000) * FL_KIB;
    } else if (time > 30 * TICK && time % (4 * FL_SECOND)) {
        return;
    }
    row[FL_PROCESS_ANON] = row[FL_PROCESS_OWN] = anon;
    row[FL_PROCESS_FILE] = 400 * FL_MIB;
    row[FL_PROCESS_RSS] = anon + row[FL_PROCESS_FILE];
    row[FL_PROCESS_HWM] = fl_max(row[FL_PROCESS_HWM], row[FL_PROCESS_RSS]);
    row[FL_PROCESS_PAGE_TABLES] = anon / 512 / PAGE * PAGE;
    row[FL_PROCESS_THREADS] = 12;
    row[FL_PROCESS_DESCRIPTORS] = 90;
    row[FL_PROCESS_MAPPINGS] = 1500;
    fl_writer_row(recorder->writer, process->track, &fl_process_layout, time, row);
}

static void write_gpu(struct recorder *recorder, struct process *process, int64_t time)
{
    uint64_t *random = &recorder->random;
    int64_t *torch = process->torch, *gpu = process->gpu;
    int64_t kept =
        is_rank(process, recorder->plan->gpu_leaker) ? grown(process, time, 4 * ROOM) : 0;
    int64_t reserved = 60 * FL_GIB + kept / FL_GIB * FL_GIB, used = reserved + 900 * FL_MIB;
    /* Between two steps no activations are held. */
    int64_t allocated =
        30 * FL_GIB + kept + (time % recorder->plan->step ? draw(random, 10000) * 2 * FL_MIB : 0);
    torch[FL_ALLOCATOR_HIGH] = fl_max(allocated, torch[FL_ALLOCATOR_ALLOCATED]);
    torch[FL_ALLOCATOR_ALLOCATED] = torch[FL_ALLOCATOR_ACTIVE] = allocated;
    torch[FL_ALLOCATOR_REQUESTED] = allocated - draw(random, 64) * 512;
    torch[FL_ALLOCATOR_RESERVED] = reserved;
    torch[FL_ALLOCATOR_INACTIVE] = draw(random, 500) * 2 * FL_MIB;
    torch[FL_ALLOCATOR_PEAK] = fl_max(torch[FL_ALLOCATOR_PEAK], allocated);
    /* The job's own thread reads these, so their times are not the recorder's. */
    fl_writer_row(recorder->writer, process->allocator, &fl_allocator_layout,
                  time - draw(random, 400000), torch);
    if (used != gpu[FL_DEVICE_USED])
        fl_writer_row(recorder->writer, process->use, &fl_device_use_layout, time, &used);
    gpu[FL_DEVICE_USED] = gpu[FL_DEVICE_JOB] = used;
    gpu[FL_DEVICE_FREE] = CARD - used;
    gpu[FL_DEVICE_PROCESSES] = 1;
    gpu[FL_DEVICE_BUSY] = 85 + draw(random, 16);
    gpu[FL_DEVICE_MEMORY_BUSY] = 30 + draw(random, 30);
    if (time / TICK % 5 == 1 || is_sparse(recorder->plan, time)) {
        gpu[FL_DEVICE_TEMPERATURE] = 66 + draw(random, 4);
        gpu[FL_DEVICE_POWER] = 500000 + draw(random, 150000);
        gpu[FL_DEVICE_POWER_LIMIT] = 700000;
        gpu[FL_DEVICE_CORE_CLOCK] = 1980;
        gpu[FL_DEVICE_MEMORY_CLOCK] = 2619;
        gpu[FL_DEVICE_PCIE_RECEIVED] = draw(random, 500000) * FL_KIB;
        gpu[FL_DEVICE_PCIE_SENT] = draw(random, 100000) * FL_KIB;
    }
    fl_writer_row(recorder->writer, process->device, &fl_device_layout, time, gpu);
}

static void write_step(struct recorder *recorder, struct process *process)
{
    static const int64_t shares[][PHASES] = { { 4, 30, 54, 8 }, { 4, 60, 24, 8 } };
    const int64_t *percent = shares[is_rank(process, recorder->plan->straggler)];
    int64_t at = process->step_begin, step = recorder->plan->step;
    for (size_t i = 0; i < PHASES; i++) {
        int64_t length = step / 100 * percent[i] + draw(&recorder->random, step / 200);
        struct fl_span span = { at, length, length, length, recorder->phases[i], 0, 0 };
        int64_t kept = i == 1 ? 18 * FL_GIB : i == 2 ? -18 * FL_GIB : 0;
        bool gpu = recorder->plan->gpus, sampled = length > TICK;
        int64_t retained = (draw(&recorder->random, 6001) - 3000) * PAGE;
        fl_writer_span_with(
            recorder->writer, process->thread, &span,
            FL_ATTRS(FL_NUMBER("retained", sampled ? retained : FL_UNKNOWN),
                     FL_NUMBER("peak", sampled ? process->row[FL_PROCESS_RSS] : FL_UNKNOWN),
                     FL_NUMBER("gpu_retained", gpu ? kept : FL_UNKNOWN),
                     FL_NUMBER("gpu_peak", gpu ? process->torch[FL_ALLOCATOR_HIGH] : FL_UNKNOWN)));
        at += length + draw(&recorder->random, step / 500);
    }
    process->step_begin += step;
    fl_writer_row(recorder->writer, process->counter, &fl_counter_layout, at,
                  (int64_t[]){ fl_real_to_number((double)++process->steps) });
    if (process->rank && process->steps % 100)
        return;
    char line[96];
    int len = snprintf(line, sizeof line, "[rank %d] step %" PRId64 " loss 2.%06d", process->rank,
                       process->steps, (int)draw(&recorder->random, 1000000));
    fl_writer_line(recorder->writer, recorder->console, at, line, (size_t)len, false);
}

static void end_process(struct recorder *recorder, const struct process *process)
{
    int leaker = recorder->plan->leaker;
    bool killed = leaker >= 0 && process->rank == leaker,
         signalled = leaker >= 0 && process->rank >= 0;
    fl_writer_annotate(
        recorder->writer, process->track,
        FL_ATTRS(FL_TIME("end", process->end), FL_TIME("dying", process->end),
                 FL_NUMBER("signal", signalled ? (killed ? SIGKILL : SIGTERM) : FL_UNKNOWN),
                 FL_NUMBER("exit_code", signalled ? FL_UNKNOWN : leaker >= 0)));
    if (process == recorder->processes)
        fl_writer_annotate(
            recorder->writer, recorder->job,
            FL_ATTRS(FL_TIME("end", process->end),
                     FL_NUMBER("signal", signalled ? (killed ? SIGKILL : SIGTERM) : FL_UNKNOWN),
                     FL_NUMBER("exit_code", signalled ? FL_UNKNOWN : leaker >= 0)));
    if (killed)
        fl_writer_mark(recorder->writer, recorder->cgroup, process->end, "oom_counter",
                       FL_ATTRS(FL_NUMBER("kills", 1), FL_TIME("since", process->end - TICK)));
}

static void write_sums(struct recorder *recorder, int64_t time, int64_t memory, int64_t alive)
{
    struct fl_writer *writer = recorder->writer;
    int64_t cpu = 0, noise = draw(&recorder->random, 1000) * PAGE, total = 2048 * FL_GIB;
    for (int i = 0; i < process_count(recorder->plan); i++)
        cpu += recorder->processes[i].row[FL_PROCESS_CPU_USER] +
               recorder->processes[i].row[FL_PROCESS_CPU_SYSTEM];
    recorder->peak = fl_max(recorder->peak, memory);
    totals[time / TICK] += memory;
    fl_writer_row(writer, recorder->job, &fl_job_layout, time,
                  (int64_t[]){ memory, memory, recorder->peak, 0, cpu, alive, 0 });
    if (time / TICK % 5)
        return;
    int64_t usage = fl_min(memory + noise, recorder->limit);
    fl_writer_row(
        writer, recorder->cgroup, &fl_cgroup_layout, time,
        (int64_t[]){ recorder->limit, usage, recorder->peak, usage, memory, 0, noise, 0, 0, 0, 0 });
    fl_writer_row(writer, recorder->host, &fl_host_layout, time,
                  (int64_t[]){ cpu, 0, 128 * time - cpu, total, total - memory - noise, 0, 0,
                               total / 2, cpu / 1000, 0, 0, 0, 0, 0 });
}

static void write_tick(struct recorder *recorder, int64_t time)
{
    int64_t memory = 0, alive = 0, step = recorder->plan->step;
    for (int i = 0; i < process_count(recorder->plan); i++) {
        struct process *process = &recorder->processes[i];
        if (time == process->end)
            end_process(recorder, process);
        if (time >= process->end)
            continue;
        write_process(recorder, process, time);
        if (recorder->plan->probed) {
            write_imports(recorder, process, time);
            write_heap_and_samples(recorder, process, time);
        }
        if (process->device)
            write_gpu(recorder, process, time);
        /* Passing over the steps of sparse times and stalls. */
        for (; time >= process->step_begin + 2 * step + TICK; process->steps++)
            process->step_begin += step;
        if (recorder->plan->probed && process->thread && time >= process->step_begin + step)
            write_step(recorder, process);
        memory += process->row[FL_PROCESS_OWN];
        alive++;
    }
    write_sums(recorder, time, memory, alive);
}

static bool is_stalled(const struct recorder *recorder, int64_t time)
{
    const struct plan *plan = recorder->plan;
    int64_t since = time - plan->duration / 40 * 39;
    return plan->staller >= 0 && plan->staller / plan->ranks == recorder->number && since > 0 &&
           since < plan->duration / 200;
}

/* Time runs too fast here for thinning to keep up, and sparse data must not stay whole. */
static void await_thinning(const struct plan *plan, const char *stream)
{
    for (int64_t size = INT64_MAX; size > plan->max_size / 2 + FL_MIB; usleep(1000)) {
        DIR *listing = fl_list_folder(folder);
        struct stat status;
        size = 0;
        for (struct fl_file_id id; listing && fl_next_stream_file(listing, &id);)
            if (id.kind == FL_FILE_SEGMENT && strcmp(id.stream, stream) == 0 &&
                fstatat(folder, fl_file_name(stream, id.kind, id.index).text, &status, 0) == 0)
                size += status.st_size;
        if (listing)
            closedir(listing);
    }
}

static int record(void *context, size_t number)
{
    const struct plan *plan = context;
    char name[64];
    snprintf(name, sizeof name, "node%04zu-%zu", number / (size_t)plan->streams_per_host, number);
    struct recorder recorder = { .plan = plan, .number = (int)number, .random = number * 7777 + 1 };
    recorder.writer = fl_writer_open(&(struct fl_writer_options){
        folder, name, plan->max_size, INT64_C(1800000000) * FL_SECOND, NULL, NULL });
    if (!recorder.writer)
        errx(1, "no writer");
    add_tracks(&recorder);
    name_busy_stacks(&recorder);
    for (int64_t time = TICK; time <= recorder.processes[0].end; time += TICK) {
        bool sparse = is_sparse(plan, time);
        if ((sparse && time % SPARSE_TICK) || is_stalled(&recorder, time))
            continue;
        write_tick(&recorder, time);
        if (time % ((sparse ? 400 : 10) * FL_SECOND))
            continue;
        while (fl_writer_backlogged(recorder.writer))
            usleep(1000);
        fl_writer_commit(recorder.writer, time);
        if (plan->sparse_until > 0 && time % (600 * FL_SECOND) == 0)
            await_thinning(plan, name);
        name_busy_stacks(&recorder);
    }
    return fl_writer_close(recorder.writer, plan->duration, 60 * FL_SECOND);
}

static int64_t option(char **words, const char *name, int64_t usual)
{
    for (size_t len = strlen(name); *words; words++)
        if (strncmp(*words, name, len) == 0 && (*words)[len] == '=')
            return strtoll(*words + len + 1, NULL, 10);
    return usual;
}

int main(int argc, char **argv)
{
    struct plan plan = { .streams = (int)option(argv, "streams", 2),
                         .ranks = (int)option(argv, "ranks", 8),
                         .streams_per_host = (int)option(argv, "streams_per_host", 1),
                         .leaker = (int)option(argv, "leaker", -1),
                         .grower = (int)option(argv, "grower", -1),
                         .gpu_leaker = (int)option(argv, "gpu_leaker", -1),
                         .spiker = (int)option(argv, "spiker", -1),
                         .straggler = (int)option(argv, "straggler", -1),
                         .staller = (int)option(argv, "staller", -1),
                         .step = option(argv, "step_ms", 500) * FL_MILLISECOND,
                         .sparse_until = option(argv, "sparse_seconds", 0) * FL_SECOND,
                         .gpus = option(argv, "gpus", 1),
                         .probed = option(argv, "probed", 1),
                         .imports = option(argv, "imports", 1),
                         .duration = option(argv, "seconds", 60) * FL_SECOND,
                         .max_size = option(argv, "max_size", 512 * FL_MIB) };
    if (argc < 2 || plan.ranks > MOST_RANKS)
        errx(2, "usage: cluster FOLDER [NAME=NUMBER...]");
    char run[4096];
    snprintf(run, sizeof run, "%s/20270115-080000-000000", argv[1]);
    if (mkdir(argv[1], 0700) || mkdir(run, 0700) || (folder = open(run, O_RDONLY)) < 0)
        err(1, "%s", run);
    int64_t ticks = plan.duration / TICK + 1, peak = 0;
    totals = calloc((size_t)ticks, sizeof *totals);
    if (!totals || fl_in_lanes(FL_MAX_LANES, (size_t)plan.streams, record, &plan))
        errx(1, "cannot write %s", run);
    for (int64_t i = 0; i < ticks; i++)
        peak = fl_max(peak, totals[i]);
    printf("%" PRId64 "\n", peak);
    return 0;
}
