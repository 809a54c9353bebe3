/* Stacks, samples and the heap, from the writer to the reader. */
#include "stack_fixture.h"

#include <sys/resource.h>

#include "recording/thin.h"

static struct heap_job job;
static struct heap_seen seen;

static void assert_moment_true(struct heap_seen *so_far, int process)
{
    for (int site = 0; site < job.site_count; site++)
        assert_int_equal(so_far->bytes[process][site],
                         bytes_at(&job, process, site, so_far->time[process] / TICK));
}

static void every_moment_comes_back(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        start_heap_job(&job, seed, 8 + (int)(scramble(seed) % 200), FL_GIB);
        run_heap_ticks(&job, 1 + (int64_t)(scramble(~seed) % 400));
        assert_int_equal(finish_heap_job(&job), 0);
        read_heap_job(&seen, &job, assert_moment_true);
        assert_true(ends_right(&seen, job.site_count));
        assert_int_equal(seen.samples, PROCESSES * job.job.ticks);
        assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
        assert_int_equal(remove_tree(PATH), 0);
    }
}

static void a_commit_is_enough(void **state)
{
    (void)state;
    start_heap_job(&job, 7, 100, FL_GIB);
    for (int round = 0; round < 12; round++) {
        run_heap_ticks(&job, 22);
        name_frames(&job, true);
        run_ticks(&job.job, 2);
        await_tick(job.job.ticks - 1);
        read_heap_job(&seen, &job, assert_moment_true);
        assert_true(ends_right(&seen, job.site_count));
        assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
    }
    assert_int_equal(finish_heap_job(&job), 0);
}

static void keep_stack(void *context, const struct fl_track *process,
                       const struct fl_sample *sample, const struct fl_stack *stack)
{
    (void)process, (void)sample;
    *(const struct fl_stack **)context = stack;
}

static const struct fl_stack *last_sampled_stack(struct fl_reader *reader)
{
    const struct fl_stack *stack = NULL;
    struct fl_visitor visitor = { .sample = keep_stack, .context = &stack };
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    return stack;
}

static uint32_t line_frame(uint32_t line)
{
    return fl_writer_python_frame(job.job.writer, &(struct fl_location){ "f", "deep.py", line });
}

static void a_deep_stack_loses_its_middle(void **state)
{
    (void)state;
    uint32_t frames[1000];
    start_heap_job(&job, 1, 0, FL_GIB);
    for (uint32_t i = 0; i < FL_COUNT(frames); i++)
        frames[i] = line_frame(i + 1);
    fl_writer_sample(job.job.writer, job.tracks[0], &(struct fl_sample){ 0 },
                     fl_writer_stack(job.job.writer, frames, FL_COUNT(frames)));
    assert_int_equal(finish_heap_job(&job), 0);
    struct fl_reader *reader = open_run(PATH);
    const struct fl_stack *stack = last_sampled_stack(reader);
    assert_int_equal(stack->frame->locations->line, 1);
    size_t depth = 1;
    for (; stack->caller; stack = stack->caller)
        depth++;
    assert_int_equal(depth, FL_MAX_STACK_DEPTH);
    assert_int_equal(stack->frame->locations->line, FL_COUNT(frames));
    fl_reader_close(reader);
}

/* Gives the writer far more stacks than it may hold at once. */
static void pass_stacks(uint32_t count)
{
    static uint32_t line;
    while (count--) {
        uint32_t frames[64];
        for (size_t i = 0; i < FL_COUNT(frames); i++)
            frames[i] = line_frame(i == FL_COUNT(frames) - 1 ? ++line : (uint32_t)i);
        assert_true(fl_writer_stack(job.job.writer, frames, FL_COUNT(frames)));
        if (count % 100 == 0)
            commit(&job.job);
    }
}

static void ids_never_run_out(void **state)
{
    (void)state;
    start_heap_job(&job, 3, 40, FL_GIB);
    run_heap_ticks(&job, 10);
    uint32_t held = stack_for(&job, LEAK), passing = line_frame(UINT32_MAX);
    pass_stacks(7500);
    assert_true(fl_writer_knows(job.job.writer, held));
    assert_false(fl_writer_knows(job.job.writer, passing));
    job.site_count = 80;
    run_heap_ticks(&job, 300);
    pass_stacks(1500);
    run_heap_ticks(&job, 10);
    assert_int_equal(finish_heap_job(&job), 0);
    read_heap_job(&seen, &job, NULL);
    assert_true(ends_right(&seen, job.site_count));
    assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
}

static void a_segment_stands_alone(void **state)
{
    (void)state;
    start_heap_job(&job, 4, 100, FL_MIB);
    while (size_of(file_of(&job.job, FL_FILE_SEGMENT, 3).text) <= 0)
        run_heap_ticks(&job, 20);
    assert_int_equal(finish_heap_job(&job), 0);
    for (uint32_t i = 1; size_of(file_of(&job.job, FL_FILE_SEGMENT, i + 1).text) > 0; i++)
        assert_int_equal(unlink(file_of(&job.job, FL_FILE_SEGMENT, i).text), 0);
    read_heap_job(&seen, &job, assert_moment_true);
    assert_true(ends_right(&seen, job.site_count));
    assert_int_equal(seen.unnamed, 0);
}

static void no_block_is_the_only_place_of_the_heap(void **state)
{
    (void)state;
    start_heap_job(&job, 5, 60, FL_GIB);
    run_heap_ticks(&job, 450);
    assert_int_equal(finish_heap_job(&job), 0);
    struct path path = file_of(&job.job, FL_FILE_SEGMENT, 1);
    struct fl_buffer bytes = contents_of(path.text);
    struct fl_block block;
    for (size_t at = 0; at < bytes.len; at += FL_BLOCK_HEADER_SIZE + block.stored_size) {
        assert_true(fl_block_parse(bytes.data + at, &block));
        bytes.data[at + FL_BLOCK_HEADER_SIZE] ^= 1;
        rewrite(path.text, bytes.data, bytes.len);
        bytes.data[at + FL_BLOCK_HEADER_SIZE] ^= 1;
        read_heap_job(&seen, &job, NULL);
        assert_int_equal(seen.damage_count, 1);
        assert_true(ends_right(&seen, job.site_count));
        assert_int_equal(seen.unnamed, 0);
        assert_int_equal(seen.samples + (block.kind == FL_BLOCK_SAMPLES ? block.events : 0),
                         PROCESSES * job.job.ticks);
    }
    fl_buffer_free(&bytes);
}

static void walk_stack(size_t *letters, const struct fl_stack *stack)
{
    for (size_t depth = 0; stack; stack = stack->caller) {
        const struct fl_frame *frame = stack->frame;
        assert_true(++depth <= FL_MAX_STACK_DEPTH && frame->location_count <= FL_MAX_INLINED);
        assert_true(frame->module || frame->location_count == 1);
        *letters += frame->module ? strlen(frame->module->path) : 0;
        for (size_t i = 0; i < frame->location_count; i++)
            *letters += strlen(frame->locations[i].function) + strlen(frame->locations[i].file);
    }
}

static void walk_sample(void *context, const struct fl_track *process,
                        const struct fl_sample *sample, const struct fl_stack *stack)
{
    assert_true(process && sample->weight >= 0 && sample->state < FL_STATES);
    walk_stack(context, stack);
}

static void walk_heap(void *context, const struct fl_heap_changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const struct fl_site *site = changes->items[i].site;
        assert_true(changes->items[i].holding.bytes >= 0 && site->kind < FL_HEAP_KINDS);
        assert_ptr_equal(site->track, changes->track);
        walk_stack(context, site->stack);
    }
}

static void thin_first_segment(void)
{
    atomic_bool cancelled = false;
    _Atomic int64_t progress;
    struct fl_thinning thinning = { .head = { .version = FL_FORMAT_VERSION, .index = 1 },
                                    .budget = 16 * FL_KIB,
                                    .totals_budget = FL_KIB,
                                    .cancelled = &cancelled,
                                    .progress = &progress };
    struct path segment = file_of(&job.job, FL_FILE_SEGMENT, 1), folder = segment;
    *strrchr(folder.text, '/') = '\0';
    thinning.folder = open(folder.text, O_RDONLY | O_DIRECTORY);
    snprintf(thinning.head.stream, sizeof thinning.head.stream, "%s", job.job.folder.stream);
    assert_int_equal(fl_thin(&thinning), 0);
    close(thinning.folder);
    assert_int_equal(rename(file_of(&job.job, FL_FILE_ARCHIVE, 1).text, segment.text), 0);
}

static void malformed_blocks_are_harmless(void **state)
{
    (void)state;
    start_heap_job(&job, 6, 30, FL_GIB);
    run_heap_ticks(&job, 130);
    assert_int_equal(finish_heap_job(&job), 0);
    struct path path = file_of(&job.job, FL_FILE_SEGMENT, 1);
    struct fl_buffer bytes = contents_of(path.text);
    size_t letters = 0;
    for (uint64_t round = 0, seed = 6; round < 300; round++) {
        reseal(path.text, &bytes, 1 + (int)(round % 5), &seed);
        if (round % 10 == 0)
            thin_first_segment();
        struct fl_reader *reader = open_run(PATH);
        struct fl_visitor visitor = { .sample = walk_sample,
                                      .heap = walk_heap,
                                      .context = &letters };
        assert_int_equal(fl_reader_scan(reader, &visitor), 0);
        fl_reader_close(reader);
    }
    assert_true(letters > 0);
    fl_buffer_free(&bytes);
}

static struct {
    int64_t leak, spikes, floors;
} thinned[PROCESSES];

static void watch_thinned(struct heap_seen *so_far, int process)
{
    const int64_t *bytes = so_far->bytes[process];
    assert_true(bytes[LEAK] >= thinned[process].leak);
    thinned[process].leak = bytes[LEAK];
    if (so_far->time[process] > so_far->thinned_until)
        return;
    thinned[process].floors += bytes[SAWTOOTH] == FL_GIB;
    if (!bytes[SPIKE])
        return;
    thinned[process].spikes++;
    assert_int_equal(so_far->time[process], job.spike_tick * TICK);
    for (int site = LEAK; site <= SPIKE; site++)
        assert_int_equal(bytes[site], bytes_at(&job, process, site, job.spike_tick));
}

static void write_event(enum fl_sample_reason reason, int site)
{
    struct fl_sample sample = { .time = job.job.ticks * TICK, .tid = 99, .reason = reason };
    fl_writer_sample(job.job.writer, job.tracks[0], &sample, stack_for(&job, site));
}

static void thinning_keeps_floors_peaks_and_time(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 2; seed++) {
        int64_t max_size = (seed ? 192 : 128) * FL_KIB;
        start_heap_job(&job, seed, 24, max_size);
        run_heap_ticks(&job, 10);
        write_event(FL_SAMPLE_DUMP, 20);
        write_event(FL_SAMPLE_CRASH, 21);
        name_frames(&job, true);
        run_heap_ticks(&job, 6000);
        assert_int_equal(finish_heap_job(&job), 0);
        memset(thinned, 0, sizeof thinned);
        read_heap_job(&seen, &job, watch_thinned);
        assert_true(seen.thinned_until > job.job.ticks * TICK / 2);
        assert_true(ends_right(&seen, job.site_count));
        for (int process = 0; process < PROCESSES; process++) {
            assert_int_equal(thinned[process].spikes, 1);
            assert_true(thinned[process].floors >= 12);
        }
        assert_int_equal(seen.weight, PROCESSES * job.job.ticks * TICK);
        assert_true(seen.weight_by_site[LEAK] > seen.weight / 2);
        assert_int_equal(seen.sites_by_reason[FL_SAMPLE_DUMP], 20);
        assert_int_equal(seen.sites_by_reason[FL_SAMPLE_CRASH], 21);
        assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
        assert_int_equal(remove_tree(PATH), 0);
    }
}

static void the_smallest_size_keeps_the_largest_sites(void **state)
{
    (void)state;
    start_heap_job(&job, 8, MOST_SITES, FL_MIN_MAX_SIZE);
    run_heap_ticks(&job, 150);
    assert_int_equal(finish_heap_job(&job), 0);
    assert_int_equal(job.job.warnings, 0);
    read_heap_job(&seen, &job, NULL);
    assert_true(ends_right(&seen, SPIKE + 1));
    struct tally tally = read_job(PATH);
    assert_whole(tally);
    assert_int_equal(tally.last_tick, job.job.ticks - 1);
}

static void the_heap_is_whole_again_after_a_failed_write(void **state)
{
    (void)state;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    start_heap_job(&job, 9, 100, FL_GIB);
    run_heap_ticks(&job, 110);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4 * FL_KIB, limit.rlim_max });
    while (!job.job.warnings)
        run_heap_ticks(&job, 50);
    run_heap_ticks(&job, 300);
    setrlimit(RLIMIT_FSIZE, &limit);
    for (int64_t end = job.job.ticks; read_job(PATH).last_tick < end + 200;)
        run_heap_ticks(&job, 20);
    assert_int_equal(finish_heap_job(&job), -EFBIG);
    read_heap_job(&seen, &job, NULL);
    assert_true(ends_right(&seen, job.site_count));
    assert_true(seen.lost > 0);
    assert_int_equal(seen.unnamed, 0);
}

int main(void)
{
    signal(SIGXFSZ, SIG_IGN);
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(every_moment_comes_back),
        IN_SCRATCH(a_commit_is_enough),
        IN_SCRATCH(a_deep_stack_loses_its_middle),
        IN_SCRATCH(ids_never_run_out),
        IN_SCRATCH(a_segment_stands_alone),
        IN_SCRATCH(no_block_is_the_only_place_of_the_heap),
        IN_SCRATCH(malformed_blocks_are_harmless),
        IN_SCRATCH(thinning_keeps_floors_peaks_and_time),
        IN_SCRATCH(the_smallest_size_keeps_the_largest_sites),
        IN_SCRATCH(the_heap_is_whole_again_after_a_failed_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
