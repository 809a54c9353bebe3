/* Summaries tell what the blocks that they stand for tell, and losing them loses nothing. */
#include "recording_fixture.h"

#include "analysis/scopes.h"
#include "analysis/usage.h"
#include "recording/block_file.h"
#include "recording/schema.h"

#define MINUTE_TICKS INT64_C(600)
#define TICKS (24 * MINUTE_TICKS)
#define PAUSE_FROM (12 * MINUTE_TICKS + 7)
#define PAUSE_TO (14 * MINUTE_TICKS)
#define SPIKE_TICK (7 * MINUTE_TICKS + 333)
#define SPIKE 5000000

enum {
    PROCESSES = 4,
    SITES = 5,
    LATE_RANK = 7,
};

static void write_tick(struct job *job, uint32_t track, uint64_t *seed)
{
    struct fl_writer *writer = job->writer;
    int64_t time = job->ticks * TICK, noise = (int64_t)(next_random(seed) % 1000000);
    fl_writer_row(writer, track, &gauge, time,
                  (int64_t[]){ job->ticks, job->ticks == SPIKE_TICK ? SPIKE : noise });
    uint32_t site = (uint32_t)(noise % SITES);
    uint32_t frame = fl_writer_python_frame(writer, &(struct fl_location){ "f", "a.py", site + 1 });
    uint32_t stack = fl_writer_stack(writer, &frame, 1);
    uint32_t scope = fl_writer_scope(writer, &(struct fl_scope){ "step", "", "", 0, 0 });
    fl_writer_spans(writer, track, &(struct fl_span){ time, noise, noise, noise, scope, 0, 0 }, 1);
    fl_writer_sample(writer, track,
                     &(struct fl_sample){ time, 9, TICK, noise % 7, FL_STATE_RUNNING,
                                          noise % 999 ? FL_SAMPLE_PERIODIC : FL_SAMPLE_DUMP },
                     stack);
    struct fl_site_update update = { stack, FL_NO_SCOPE, FL_HEAP_MALLOC, { 0 } };
    update.holding.bytes = update.holding.blocks = noise % 3 ? noise : 0;
    fl_writer_heap(writer, track, time, &update, 1);
}

static void record(struct job *job, int64_t max_size, int64_t ticks)
{
    uint32_t tracks[PROCESSES];
    uint64_t seed = 1;
    start_job(job, PATH, max_size);
    for (size_t i = 0; i < PROCESSES; i++)
        tracks[i] = fl_writer_track(job->writer, "process", job->track,
                                    FL_ATTRS(FL_NUMBER("pid", (int64_t)i + 9)));
    for (; job->ticks < ticks; job->ticks++) {
        for (size_t i = 0; i < PROCESSES && (job->ticks < PAUSE_FROM || job->ticks >= PAUSE_TO);
             i++)
            write_tick(job, tracks[i], &seed);
        if (job->ticks % 100 == 0)
            commit(job);
    }
    fl_writer_annotate(job->writer, tracks[0], FL_ATTRS(FL_NUMBER("rank", LATE_RANK)));
    assert_int_equal(finish_job(job), 0);
}

/* What must not depend on the resolution, but for `events`. */
struct seen {
    struct facts {
        int64_t low, high, last, first_time, last_time, pause_from, pause_to;
        int64_t weight, faults, dumps, last_sample;
        int64_t heap, fullest, fullest_time;
    } processes[PROCESSES + 1];
    int64_t held[PROCESSES * SITES];
    int64_t spans, span_time, ranked_spans;
    int64_t events, spike_time, longest_hold;
};

static void take_rows(void *context, const struct fl_rows *rows)
{
    struct seen *seen = context;
    struct facts *facts = &seen->processes[rows->track->index];
    const int64_t *noise = fl_rows_column(rows, "noise"), *ticks = fl_rows_column(rows, "tick");
    for (size_t i = 0; i < rows->count; i++, seen->events++) {
        int64_t time = rows->times[i];
        assert_int_equal(ticks[i] * TICK, time);
        if (!facts->high)
            *facts = (struct facts){ .low = INT64_MAX, .first_time = time, .last_time = time };
        if (facts->last_time < PAUSE_FROM * TICK && time >= PAUSE_FROM * TICK) {
            facts->pause_from = facts->last_time;
            facts->pause_to = time;
        } else {
            seen->longest_hold = fl_max(seen->longest_hold, time - facts->last_time);
        }
        seen->spike_time = noise[i] == SPIKE ? time : seen->spike_time;
        facts->low = fl_min(facts->low, noise[i]);
        facts->high = fl_max(facts->high, noise[i]);
        facts->last = noise[i];
        facts->last_time = time;
    }
}

static void take_sample(void *context, const struct fl_track *track, const struct fl_sample *sample,
                        const struct fl_stack *stack)
{
    struct seen *seen = context;
    struct facts *facts = &seen->processes[track->index];
    facts->weight += sample->weight * (int64_t)(stack ? stack->frame->locations->line : 0);
    facts->faults += sample->faults;
    facts->dumps += sample->reason == FL_SAMPLE_DUMP ? sample->time : 0;
    facts->last_sample = sample->time;
    seen->events++;
}

static void take_heap(void *context, const struct fl_heap_changes *changes)
{
    struct seen *seen = context;
    struct facts *facts = &seen->processes[changes->track->index];
    for (size_t i = 0; i < changes->count; i++, seen->events++) {
        int64_t *held = &seen->held[changes->items[i].site->index];
        facts->heap += changes->items[i].holding.bytes - *held;
        *held = changes->items[i].holding.bytes;
    }
    if (facts->heap > facts->fullest) {
        facts->fullest = facts->heap;
        facts->fullest_time = changes->time;
    }
}

static void take_spans(void *context, const struct fl_spans *spans)
{
    struct seen *seen = context;
    seen->spans += (int64_t)spans->count;
    seen->ranked_spans += spans->track->index == 1 ? (int64_t)spans->count : 0;
    for (size_t i = 0; i < spans->count; i++)
        seen->span_time += spans->items[i].duration;
}

static void take_totals(struct fl_reader *reader, struct seen *seen)
{
    struct fl_totals totals;
    assert_int_equal(fl_reader_totals(reader, &totals), 0);
    for (size_t i = 0; i < totals.count; i++) {
        seen->spans += totals.items[i]->count;
        seen->ranked_spans += totals.items[i]->rank == LATE_RANK ? totals.items[i]->count : 0;
        seen->span_time += totals.items[i]->sum;
    }
    fl_totals_free(&totals);
}

static struct seen look(int64_t resolution, uint64_t *lost)
{
    struct fl_reader *reader = open_run(PATH);
    struct seen seen = { 0 };
    struct fl_visitor rows = { .rows = take_rows, .context = &seen, .resolution = resolution };
    struct fl_visitor rest = { .sample = take_sample,
                               .heap = take_heap,
                               .spans = resolution ? NULL : take_spans,
                               .context = &seen,
                               .resolution = resolution };
    assert_int_equal(fl_reader_scan(reader, &rows), 0);
    assert_int_equal(fl_reader_scan(reader, &rest), 0);
    if (resolution)
        take_totals(reader, &seen);
    *lost = fl_reader_info(reader)->lost_events + fl_reader_info(reader)->damage_count;
    fl_reader_close(reader);
    return seen;
}

static void assert_alike(const struct seen *a, const struct seen *b)
{
    assert_memory_equal(a, b, offsetof(struct seen, events));
}

static void summaries_keep_extremes_sums_and_pauses(void **state)
{
    (void)state;
    struct job job;
    uint64_t lost;
    record(&job, 64 * FL_MIB, TICKS);
    struct seen whole = look(0, &lost), before = whole;
    assert_int_equal(whole.spike_time, SPIKE_TICK * TICK);
    for (int64_t resolution = 15 * FL_SECOND; resolution <= 60 * FL_SECOND; resolution *= 4) {
        struct seen seen = look(resolution, &lost);
        assert_alike(&seen, &whole);
        assert_true(seen.events < before.events);
        assert_true(seen.longest_hold <= resolution);
        assert_true(llabs(seen.spike_time - whole.spike_time) <= resolution);
        before = seen;
    }
    struct seen coarsest = look(INT64_MAX, &lost);
    for (size_t i = 0; i <= PROCESSES; i++) { /* the pause is within a bucket */
        coarsest.processes[i].pause_from = whole.processes[i].pause_from;
        coarsest.processes[i].pause_to = whole.processes[i].pause_to;
    }
    assert_alike(&coarsest, &whole);
    assert_true(coarsest.events < whole.events / 4);
    assert_int_equal(lost, 0);
}

/* Spoils the payload of the nth block of a kind. False if there is none. Twice undoes it. */
static bool spoil(const struct job *job, uint8_t kind, int nth)
{
    int fd = open(file_of(job, FL_FILE_SEGMENT, 1).text, O_RDWR);
    struct fl_block_file file = fl_block_file_within(fd, 0, lseek(fd, 0, SEEK_END));
    struct fl_loader loader = { 0 };
    struct fl_found found;
    for (int64_t at = 0; nth >= 0 && !fl_block_file_next(&file, &loader, &at, &found);)
        nth -= found.block.kind == kind;
    char byte;
    if (nth < 0 && pread(fd, &byte, 1, fl_found_end(&found) - 1) == 1)
        assert_int_equal(pwrite(fd, &(char){ (char)~byte }, 1, fl_found_end(&found) - 1), 1);
    fl_loader_free(&loader);
    close(fd);
    return nth < 0;
}

static void a_damaged_summary_loses_nothing(void **state)
{
    (void)state;
    struct job job;
    uint64_t lost;
    record(&job, 64 * FL_MIB, 11 * MINUTE_TICKS);
    struct seen whole = look(0, &lost), sound = look(INT64_MAX, &lost);
    int spoilt = 0;
    for (uint8_t kind = FL_BLOCK_SUMMARY; kind <= (uint8_t)FL_BLOCK_CHAPTER; kind++) {
        for (int nth = 0; spoil(&job, kind, nth); spoil(&job, kind, nth++), spoilt++) {
            struct seen seen = look(INT64_MAX, &lost);
            assert_alike(&seen, &whole);
            assert_true(seen.events > sound.events);
            assert_int_equal(lost, 0);
        }
    }
    assert_true(spoilt >= 12);
}

static void a_damaged_chapter_reads_alike_at_any_resolution(void **state)
{
    (void)state;
    struct job job;
    uint64_t lost, lost_too;
    record(&job, 64 * FL_MIB, 11 * MINUTE_TICKS);
    assert_true(spoil(&job, FL_BLOCK_SPANS, 9) && spoil(&job, FL_BLOCK_SAMPLES, 11));
    struct seen whole = look(0, &lost), seen = look(INT64_MAX, &lost_too);
    assert_alike(&seen, &whole);
    assert_true(seen.events < whole.events);
    assert_true(lost > 0 && lost == lost_too);
}

static void an_archive_has_summaries_too(void **state)
{
    (void)state;
    struct job job;
    uint64_t lost, seed = 2;
    start_job(&job, PATH, 12 * FL_MIB);
    for (; size_of(file_of(&job, FL_FILE_SEGMENT, 1).text) > 0 || job.ticks < TICKS;
         job.ticks += 3) {
        fl_writer_row(job.writer, job.track, &gauge, job.ticks * TICK,
                      (int64_t[]){ job.ticks, (int64_t)(next_random(&seed) >> 4) });
        if (job.ticks % 3000 == 0)
            commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    struct seen whole = look(0, &lost), seen = look(INT64_MAX, &lost);
    seen.processes->pause_from = whole.processes->pause_from;
    seen.processes->pause_to = whole.processes->pause_to;
    assert_alike(&seen, &whole);
    assert_true(seen.events < whole.events / 8);
    assert_int_equal(lost, 0);
}

static uint32_t add_process(const struct job *job, int64_t pid)
{
    return fl_writer_track(job->writer, "process", job->track,
                           FL_ATTRS(FL_NUMBER("pid", pid), FL_NUMBER("ppid", pid - 1),
                                    FL_NUMBER("root", pid == 1), FL_NUMBER("forked", pid > 1),
                                    FL_TIME("start", job->ticks * TICK)));
}

/* The noise makes summaries worth their room. */
static void write_memory(const struct job *job, uint32_t track, int64_t anon, int64_t own)
{
    int64_t row[FL_PROCESS_COLUMNS];
    for (size_t i = 0; i < FL_COUNT(row); i++)
        row[i] = noise_at(job->ticks * FL_PROCESS_COLUMNS + (int64_t)i) % 1024;
    row[FL_PROCESS_ANON] = row[FL_PROCESS_RSS] = anon;
    row[FL_PROCESS_OWN] = own;
    row[FL_PROCESS_MINOR_FAULTS] = job->ticks * 1000;
    fl_writer_row(job->writer, track, &fl_process_layout, job->ticks * TICK, row);
}

/* Half a day, in which a worker lives for five minutes and a scope begins that never ends. */
static void summaries_blur_neither_a_fork_nor_an_open_scope(void **state)
{
    (void)state;
    const int64_t forked = 60 * MINUTE_TICKS, opened = 120 * MINUTE_TICKS + 50;
    struct job job;
    start_job(&job, PATH, 512 * FL_MIB);
    fl_writer_annotate(job.writer, job.track,
                       FL_ATTRS(FL_NUMBER("limit", 64 * FL_GIB), FL_TEXT("mode", "run"),
                                FL_NUMBER("interval", 2 * TICK)));
    uint32_t parent = add_process(&job, 1), worker = 0;
    uint32_t scope = fl_writer_scope(job.writer, &(struct fl_scope){ "train", "", "", 0, 0 });
    for (; job.ticks < 720 * MINUTE_TICKS; job.ticks += job.ticks < 140 * MINUTE_TICKS ? 2 : 100) {
        int64_t anon = (job.ticks < opened ? 3 : 2) * FL_GIB;
        write_memory(&job, parent, anon, anon);
        if (job.ticks == opened)
            fl_writer_open_spans(job.writer, parent,
                                 &(struct fl_span){ .begin = opened * TICK, .scope = scope }, 1);
        worker = job.ticks == forked ? add_process(&job, 2) : worker;
        if (worker) /* until its first reading of PSS, a fork is charged for all that it maps */
            write_memory(&job, worker, anon, job.ticks == forked ? anon : FL_MIB);
        if (job.ticks == forked + 5 * MINUTE_TICKS) {
            fl_writer_annotate(job.writer, worker,
                               FL_ATTRS(FL_TIME("end", job.ticks * TICK), FL_NUMBER("exit_code", 0),
                                        FL_NUMBER("peak_rss", anon)));
            worker = 0;
        }
        if (job.ticks % MINUTE_TICKS == 0)
            commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    struct fl_reader *reader = open_run(PATH);
    struct fl_facts facts;
    struct fl_scope_facts scopes;
    struct fl_usage usage;
    const struct fl_rider riders[] = { { fl_scopes_take_rows, &scopes },
                                       { fl_usage_take_rows, &usage } };
    assert_int_equal(fl_facts_begin(&facts, reader), 0);
    assert_int_equal(fl_scopes_begin(&scopes, &facts), 0);
    assert_int_equal(fl_usage_begin(&usage, &facts), 0);
    assert_int_equal(fl_facts_read(&facts, riders, FL_COUNT(riders)), 0);
    assert_true(fl_shape_high(&usage.processes[1].own, (forked + 50) * TICK, INT64_MAX) <= FL_MIB);
    assert_int_equal(scopes.open_count, 1);
    assert_int_equal(fl_open_growth(scopes.open, 0), 0);
    fl_usage_free(&usage);
    fl_scopes_free(&scopes);
    fl_facts_free(&facts);
    fl_reader_close(reader);
}

static int64_t reads_so_far(void)
{
    char text[512] = "";
    int fd = open("/proc/self/io", O_RDONLY);
    const char *count = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "syscr:") : NULL;
    close(fd);
    if (!count)
        skip();
    return count ? strtoll(count + strlen("syscr:"), NULL, 10) : 0;
}

static void the_writer_reads_back_in_few_calls(void **state)
{
    (void)state;
    struct job job;
    int64_t before = reads_so_far();
    record(&job, 64 * FL_MIB, TICKS);
    assert_true(reads_so_far() - before < 600);
}

/* Their tracks would take several times the memory that the recorder needs. */
static void thousands_of_short_processes_get_totals_but_no_extremes(void **state)
{
    (void)state;
    struct job job;
    uint64_t seed = 3;
    start_job(&job, PATH, 64 * FL_MIB);
    for (; job.ticks < 6 * MINUTE_TICKS; job.ticks++) {
        write_tick(&job, job.track, &seed);
        for (int i = 0; i < 20; i++)
            write_memory(&job, job.track, FL_MIB, FL_MIB);
        fl_writer_retire(job.writer, add_process(&job, job.ticks), 0);
        if (job.ticks % 100 == 0)
            commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    struct fl_reader *reader = open_run(PATH);
    struct seen fine = { 0 }, coarse = { 0 };
    struct fl_visitor visitor = { .rows = take_rows, .context = &fine, .layouts = "gauge" };
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    visitor.context = &coarse;
    visitor.resolution = INT64_MAX;
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    assert_int_equal(coarse.events, fine.events);
    take_totals(reader, &coarse);
    assert_int_equal(coarse.spans, job.ticks);
    assert_true(spoil(&job, FL_BLOCK_CHAPTER, 0));
    fl_reader_close(reader);
}

static void a_growing_run_is_checked_once_and_again_when_it_changes(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, 32 * FL_MIB);
    for (; size_of(file_of(&job, FL_FILE_SEGMENT, 2).text) < 0; job.ticks++) {
        write_memory(&job, job.track, FL_MIB, FL_MIB);
        if (job.ticks % 1000 == 0)
            commit(&job);
    }
    int64_t reads[3] = { reads_so_far() };
    for (size_t i = 1; i < FL_COUNT(reads); i++) {
        struct fl_reader *reader = open_run(PATH);
        assert_int_equal(fl_reader_info(reader)->damage_count, 0);
        fl_reader_close(reader);
        reads[i] = reads_so_far();
    }
    assert_true(reads[2] - reads[1] < reads[1] - reads[0] - 16);
    usleep(20000); /* a file's times move in ticks */
    assert_true(spoil(&job, FL_BLOCK_ROWS, 3));
    for (int i = 0; i < 2; i++) {
        struct fl_reader *reader = open_run(PATH);
        assert_int_equal(fl_reader_info(reader)->damage_count, 1);
        fl_reader_close(reader);
    }
    assert_int_equal(finish_job(&job), 0);
}

static void checksums_are_zlibs(void **state)
{
    (void)state;
    unsigned char bytes[700];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (unsigned char)scramble(i);
    assert_int_equal(fl_checksum("123456789", 9), 0xcbf43926);
    for (uint32_t len = 0; len < 600; len++) {
        uint32_t bytewise = len * 7919;
        for (size_t i = 0; i < len; i++)
            bytewise = fl_checksum_after(bytewise, bytes + len % 17 + i, 1);
        assert_int_equal(fl_checksum_after(len * 7919, bytes + len % 17, len), bytewise);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(summaries_keep_extremes_sums_and_pauses),
        IN_SCRATCH(a_damaged_summary_loses_nothing),
        IN_SCRATCH(a_damaged_chapter_reads_alike_at_any_resolution),
        IN_SCRATCH(an_archive_has_summaries_too),
        IN_SCRATCH(summaries_blur_neither_a_fork_nor_an_open_scope),
        IN_SCRATCH(the_writer_reads_back_in_few_calls),
        IN_SCRATCH(thousands_of_short_processes_get_totals_but_no_extremes),
        IN_SCRATCH(a_growing_run_is_checked_once_and_again_when_it_changes),
        cmocka_unit_test(checksums_are_zlibs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
