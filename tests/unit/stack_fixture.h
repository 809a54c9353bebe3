/* A synthetic job with a heap and samples, each a function of the seed, and a check of what a
 * reader makes of it. */
#ifndef STACK_FIXTURE_H
#define STACK_FIXTURE_H
#include "damage_fixture.h"

enum {
    PROCESSES = 3,
    MOST_SITES = 600,
    LEAK = 0, /* the sites that are not noise */
    SAWTOOTH,
    SPIKE,
    TOOTH_TICKS = 50,
    NAMING_DELAY = 3,
};

struct heap_job {
    struct job job;
    uint64_t seed;
    int site_count;
    int64_t spike_tick;
    uint32_t tracks[PROCESSES];
    int64_t written[PROCESSES][MOST_SITES];
    struct unnamed {
        uint32_t frame;
        int64_t due;
    } unnamed[MOST_SITES];
};

static inline int64_t bytes_at(const struct heap_job *job, int process, int site, int64_t tick)
{
    if (site == LEAK)
        return (tick + 1) * (process + 1) * 64 * FL_KIB;
    if (site == SAWTOOTH)
        return FL_GIB + tick % TOOTH_TICKS * 16 * FL_MIB;
    if (site == SPIKE)
        return tick == job->spike_tick ? 1024 * FL_GIB : 0;
    uint64_t nature = scramble(job->seed + (uint64_t)(site * PROCESSES + process));
    int64_t period = INT64_C(1) << nature % 12;
    return (int64_t)(scramble(nature + (uint64_t)(tick / period)) % 4) * 8 * FL_KIB;
}

static inline struct fl_holding holding_of(int64_t bytes)
{
    return (struct fl_holding){ bytes, bytes % 3 * 4096, bytes / 512 };
}

static inline size_t depth_of(int site)
{
    return 2 + (size_t)site % 9;
}

/* A native frame at offset `site`, under Python frames whose lines count up from `site`. */
static inline uint32_t stack_for(struct heap_job *job, int site)
{
    struct fl_writer *writer = job->job.writer;
    uint32_t frames[16];
    frames[0] =
        fl_writer_native_frame(writer, &(struct fl_module){ "/lib/a.so", "ab12" }, (uint64_t)site);
    for (size_t i = 1; i < depth_of(site); i++)
        frames[i] = fl_writer_python_frame(
            writer, &(struct fl_location){ "step", "train.py", (uint32_t)((size_t)site + i) });
    if (job->unnamed[site].frame != frames[0])
        job->unnamed[site] = (struct unnamed){ frames[0], job->job.ticks + NAMING_DELAY };
    return fl_writer_stack(writer, frames, depth_of(site));
}

static inline void name_frames(struct heap_job *job, bool all)
{
    for (int site = 0; site < job->site_count; site++) {
        char name[32];
        snprintf(name, sizeof name, "grow_%d", site);
        struct fl_location locations[] = { { "inlined", "a.h", 7 }, { name, "a.c", 9 } };
        if (all || job->unnamed[site].due == job->job.ticks)
            fl_writer_symbols(job->job.writer, job->unnamed[site].frame, locations, 2);
    }
}

static inline void start_heap_job(struct heap_job *job, uint64_t seed, int sites, int64_t max_size)
{
    memset(job, 0, sizeof *job);
    start_job(&job->job, PATH, max_size);
    job->seed = seed;
    job->site_count = sites;
    job->spike_tick = 20 + (int64_t)(scramble(seed) % 100);
    for (int i = 0; i < PROCESSES; i++)
        job->tracks[i] = fl_writer_track(job->job.writer, "process", job->job.track,
                                         FL_ATTRS(FL_NUMBER("pid", i)));
}

static inline void write_heap(struct heap_job *job, int process)
{
    static const struct fl_scope data = { "data", "", "", 0, FL_ORIGIN_PHASE };
    struct fl_site_update updates[MOST_SITES];
    size_t count = 0;
    for (int site = 0; site < job->site_count; site++) {
        int64_t bytes = bytes_at(job, process, site, job->job.ticks);
        if (bytes != job->written[process][site])
            updates[count++] =
                (struct fl_site_update){ stack_for(job, site),
                                         site % 2 ? fl_writer_scope(job->job.writer, &data)
                                                  : FL_NO_SCOPE,
                                         (enum fl_heap_kind)(site % 3), holding_of(bytes) };
        job->written[process][site] = bytes;
    }
    fl_writer_heap(job->job.writer, job->tracks[process], job->job.ticks * TICK, updates, count);
}

static inline int sampled_site(const struct heap_job *job, int64_t tick)
{
    return tick % 2 ? LEAK : (int)(scramble(job->seed ^ (uint64_t)tick) % 8);
}

static inline void run_heap_ticks(struct heap_job *job, int64_t count)
{
    while (count--) {
        int64_t tick = job->job.ticks;
        int site = sampled_site(job, tick);
        for (int process = 0; process < PROCESSES; process++) {
            write_heap(job, process);
            struct fl_sample sample = { .time = tick * TICK, .tid = process, .weight = TICK };
            sample.faults = site;
            sample.state = site ? FL_STATE_LOCKED : FL_STATE_RUNNING;
            fl_writer_sample(job->job.writer, job->tracks[process], &sample, stack_for(job, site));
        }
        name_frames(job, false);
        run_ticks(&job->job, 1);
    }
}

static inline int finish_heap_job(struct heap_job *job)
{
    name_frames(job, true);
    return finish_job(&job->job);
}

/* What can be read of such a job. All that is delivered is checked to be true. */
struct heap_seen {
    const struct heap_job *job;
    int64_t thinned_until;
    int64_t bytes[PROCESSES][MOST_SITES];
    const struct fl_site *sites[PROCESSES][MOST_SITES];
    int64_t time[PROCESSES];
    int64_t changes, samples, weight, unnamed;
    int64_t weight_by_site[MOST_SITES];
    int sites_by_reason[FL_SAMPLE_CRASH + 1];
    uint64_t lost;
    size_t damage_count;
    void (*after_moment)(struct heap_seen *seen, int process);
};

static inline int check_stack(struct heap_seen *seen, const struct fl_stack *stack)
{
    const struct fl_frame *native = stack->frame;
    int site = (int)native->offset;
    assert_string_equal(native->module->path, "/lib/a.so");
    assert_string_equal(native->module->build_id, "ab12");
    seen->unnamed += !native->location_count;
    if (native->location_count) {
        assert_int_equal(native->location_count, 2);
        assert_string_equal(native->locations[0].file, "a.h");
        assert_int_equal(strtol(native->locations[1].function + strlen("grow_"), NULL, 10), site);
    }
    size_t depth = 1;
    for (stack = stack->caller; stack; stack = stack->caller) {
        assert_null(stack->frame->module);
        assert_string_equal(stack->frame->locations->function, "step");
        assert_int_equal(stack->frame->locations->line, (size_t)site + depth++);
    }
    assert_int_equal(depth, depth_of(site));
    return site;
}

static inline void see_heap(void *context, const struct fl_heap_changes *changes)
{
    struct heap_seen *seen = context;
    int process = (int)fl_attrs_number(changes->track->attrs, "pid");
    assert_true(changes->time >= seen->time[process]);
    seen->time[process] = changes->time;
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site_change *change = &changes->items[i];
        int site = check_stack(seen, change->site->stack);
        assert_ptr_equal(change->site->track, changes->track);
        assert_int_equal(change->site->kind, site % 3);
        assert_string_equal(change->site->scope ? change->site->scope->name : "",
                            site % 2 ? "data" : "");
        assert_true(!seen->sites[process][site] || seen->sites[process][site] == change->site);
        struct fl_holding expected = holding_of(change->holding.bytes);
        assert_memory_equal(&change->holding, &expected, sizeof expected);
        /* A moment that is too large for one fold comes in two halves. */
        int64_t tick = changes->time / TICK;
        if (changes->time > seen->thinned_until &&
            expected.bytes != bytes_at(seen->job, process, site, tick - 1))
            assert_int_equal(expected.bytes, bytes_at(seen->job, process, site, tick));
        seen->sites[process][site] = change->site;
        seen->bytes[process][site] = expected.bytes;
        seen->changes++;
    }
    if (seen->after_moment)
        seen->after_moment(seen, process);
}

static inline void see_sample(void *context, const struct fl_track *process,
                              const struct fl_sample *sample, const struct fl_stack *stack)
{
    struct heap_seen *seen = context;
    if (sample->reason != FL_SAMPLE_PERIODIC) {
        seen->sites_by_reason[sample->reason] = check_stack(seen, stack);
        return;
    }
    assert_int_equal(sample->tid, fl_attrs_number(process->attrs, "pid"));
    seen->samples++;
    seen->weight += sample->weight;
    if (!stack)
        return;
    int site = check_stack(seen, stack);
    assert_int_equal(site, sampled_site(seen->job, sample->time / TICK));
    assert_int_equal(sample->state, site ? FL_STATE_LOCKED : FL_STATE_RUNNING);
    assert_int_equal(sample->faults, sample->weight / TICK * site);
    seen->weight_by_site[site] += sample->weight;
}

static inline void read_heap_job(struct heap_seen *seen, const struct heap_job *job,
                                 void (*after_moment)(struct heap_seen *, int))
{
    struct fl_reader *reader = open_run(PATH);
    const struct fl_run_info *info = fl_reader_info(reader);
    *seen = (struct heap_seen){ .job = job, .after_moment = after_moment };
    seen->thinned_until = info->streams[0].thinned_until;
    struct fl_visitor visitor = { .sample = see_sample, .heap = see_heap, .context = seen };
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    seen->lost = info->lost_events;
    seen->damage_count = info->damage_count;
    fl_reader_close(reader);
}

static inline bool ends_right(const struct heap_seen *seen, int sites)
{
    for (int process = 0; process < PROCESSES; process++)
        if (memcmp(seen->bytes[process], seen->job->written[process],
                   (size_t)sites * sizeof(int64_t)) != 0)
            return false;
    return true;
}
#endif
