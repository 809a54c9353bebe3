/* Totals of spans: their figures, and how they outlast thinning and slow disks. */
#include "span_fixture.h"

#include <sys/resource.h>

#include "emulation.h"
#include "recording/totals_block.h"

static struct fl_totals record(struct program *program, int64_t max_size, size_t count)
{
    uint64_t lost;
    start_program(program, PATH, max_size);
    run_program(program, count, 200);
    assert_int_equal(finish_job(&program->job), 0);
    assert_int_equal(program->job.warnings, 0);
    struct fl_totals totals = totals_of(PATH, &lost);
    assert_int_equal(lost, 0);
    assert_int_equal(spans_in(&totals), program->count);
    return totals;
}

static bool was_thinned(void)
{
    return read_job(PATH).thinned_until != FL_UNKNOWN;
}

static void totals_are_true_and_thinning_changes_none(void **state)
{
    (void)state;
    struct program whole = { .seed = 5, .scope_count = 3, .noted_in_100 = 5 }, thinned = whole;
    struct fl_totals before = record(&whole, FL_GIB, 100000);
    assert_false(was_thinned());
    assert_true_totals(&whole, PATH);
    remove_tree(PATH);
    struct fl_totals after = record(&thinned, 512 * FL_KIB, 100000);
    assert_true(was_thinned());
    assert_int_equal(before.count, 3 * PROGRAM_RANKS);
    assert_int_equal(after.count, before.count);
    for (size_t i = 0; i < before.count; i++) {
        const struct fl_total *a = before.items[i], *b = after.items[i];
        assert_scope(&b->scope, a->scope.line);
        assert_int_equal(a->rank, b->rank);
        assert_same_figures(a, b);
        assert_same_attrs(a->metadata, b->metadata);
        assert_int_equal(b->error_kinds, FL_KEPT_ERRORS);
        for (size_t kind = 0; kind < FL_KEPT_ERRORS; kind++) {
            assert_string_equal(a->errors[kind].text, b->errors[kind].text);
            assert_int_equal(a->errors[kind].count, b->errors[kind].count);
        }
        for (int step = 0; step <= 1000; step++)
            assert_int_equal(fl_total_quantile(a, step / 1e3), fl_total_quantile(b, step / 1e3));
    }
    fl_totals_free(&before);
    fl_totals_free(&after);
    free(whole.given);
    free(thinned.given);
}

static void detail_gives_way_but_every_span_counts(void **state)
{
    (void)state;
    const uint32_t scope_counts[] = { 2, 2000 };
    for (size_t round = 0; round < FL_COUNT(scope_counts); round++) {
        struct program program = { .scope_count = scope_counts[round], .noted_in_100 = 2 };
        struct fl_totals totals = record(&program, FL_MIN_MAX_SIZE, 30000);
        int64_t self = 0, others = 0;
        for (size_t i = 0; i < program.count; i++)
            self += program.given[i].span.self;
        for (size_t i = 0; i < totals.count; i++) {
            self -= totals.items[i]->self;
            others += strcmp(totals.items[i]->scope.name, fl_other_scopes.name) == 0;
            if (round == 0) {
                assert_in_range(totals.items[i]->durations.coarseness, 2, 4);
                assert_true_total(&program, totals.items[i],
                                  totals.items[i]->durations.coarseness == 2 ? 0.05 : 0.14);
            }
        }
        assert_int_equal(self, 0);
        assert_int_equal(others, round ? PROGRAM_RANKS : 0);
        fl_totals_free(&totals);
        free(program.given);
        remove_tree(PATH);
    }
}

/* Scope n has one span of n + 1 ns on each rank. */
static struct fl_tally squeeze(uint32_t scopes, int64_t ranks, int64_t budget)
{
    struct fl_tally tally = { 0 }, squeezed = { 0 };
    for (uint32_t line = 0; line < scopes; line++) {
        struct fl_label name;
        struct fl_scope scope = scope_at(line, &name);
        uint32_t id = fl_tally_scope(&tally, &scope);
        struct fl_spans spans = { .items = &(struct fl_span){ .duration = line + 1 }, .count = 1 };
        for (int64_t rank = 0; rank < ranks; rank++)
            assert_int_equal(fl_tally_spans(&tally, &spans, &id, rank), 0);
    }
    struct fl_buffer drafts = { 0 };
    fl_totals_draft(&tally, budget, &drafts);
    assert_in_range(drafts.len, 1, budget);
    struct fl_cursor in = fl_cursor_over(&drafts);
    struct fl_block block;
    for (const char *payload; fl_draft_next(&in, &block, &payload);)
        assert_int_equal(
            fl_totals_apply(&squeezed, (struct fl_cursor){ payload, block.raw_size, false }, 0), 0);
    assert_int_equal(spans_in(&squeezed.totals), scopes * ranks);
    fl_buffer_free(&drafts);
    fl_tally_free(&tally);
    return squeezed;
}

static void the_costliest_scopes_stay_on_every_rank(void **state)
{
    (void)state;
    struct fl_tally tally = squeeze(10000, 4, 4 * FL_MIB);
    assert_int_equal(tally.totals.count, 40000);
    fl_tally_free(&tally);

    tally = squeeze(10000, 4, 200 * FL_KIB);
    size_t kept = tally.totals.count / 4 - 1;
    assert_in_range(kept, 500, 2000);
    for (size_t i = 4; i < 4 * kept; i++) /* the first may be a short one that filled a gap */
        assert_int_equal(tally.totals.items[i]->scope.line, 10000 - kept + i / 4);
    fl_tally_free(&tally);

    tally = squeeze(3, 500, 4 * FL_KIB);
    assert_int_equal(tally.totals.count, 1);
    assert_int_equal(tally.totals.items[0]->rank, FL_UNKNOWN);
    fl_tally_free(&tally);
}

static void a_quantile_is_within_one_percent_at_any_scale(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int round = 0; round < 5000; round++) {
        int64_t middle = (int64_t)(next_random(&seed) >> (3 + round % 61));
        const int64_t durations[] = { 0, middle, 2 * FL_MAX_TIME };
        struct fl_total total;
        assert_int_equal(fl_total_init(&total, &fl_other_scopes, 0), 0);
        assert_int_equal(fl_total_quantile(&total, 0.5), FL_UNKNOWN);
        for (size_t i = 0; i < FL_COUNT(durations); i++)
            assert_int_equal(fl_total_add(&total, &(struct fl_span){ .duration = durations[i] }),
                             0);
        assert_true(llabs(fl_total_quantile(&total, 0.5) - middle) <= middle / 100);
        assert_in_range(total.durations.capacity, 2, 8);
        fl_total_free(&total);
    }
}

static struct fl_total failing(const char *errors, int64_t end)
{
    struct fl_total total;
    assert_int_equal(fl_total_init(&total, &fl_other_scopes, 0), 0);
    for (; *errors; errors++) {
        struct fl_span span = { .begin = end };
        const char text[] = { *errors, '\0' };
        assert_int_equal(fl_total_add(&total, &span), 0);
        assert_int_equal(
            fl_total_add_attrs(&total, &span,
                               FL_ATTRS(FL_TEXT("error", text), FL_TEXT("meta.k", text))),
            0);
    }
    return total;
}

static void merging_keeps_the_first_errors_and_the_latest(void **state)
{
    (void)state;
    const struct {
        const char *into, *from;
        int64_t from_ends; /* the other at 0 */
        const char *expected;
    } cases[] = {
        { "", "abcdea", -1, "a2 b1 c1 e1 a" },
        { "aab", "bxyz", 1, "a2 b2 x1 z1 z" },
        { "abcd", "xxa", -1, "a2 b1 c1 d1 d" },
        { "ab", "", 1, "a1 b1 b" },
    };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct fl_total into = failing(cases[i].into, 0),
                        from = failing(cases[i].from, cases[i].from_ends);
        struct fl_buffer text = { 0 };
        assert_int_equal(fl_total_merge(&into, &from), 0);
        for (size_t kind = 0; kind < into.error_kinds; kind++)
            fl_buffer_printf(&text, "%s%" PRId64 " ", into.errors[kind].text,
                             into.errors[kind].count);
        fl_buffer_puts(&text, fl_attrs_text(into.metadata, "k", ""));
        assert_string_equal(text.data, cases[i].expected);
        assert_string_equal(into.errors[into.latest_error].text, text.data + text.len - 1);
        assert_int_equal(into.error_count, strlen(cases[i].into) + strlen(cases[i].from));
        fl_buffer_free(&text);
        fl_total_free(&into);
        fl_total_free(&from);
    }
}

static void a_rank_may_come_late_and_outlasts_its_tracks(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, 256 * FL_KIB);
    struct fl_span span = { .duration = 1 };
    for (int64_t i = 0; i < 6000; i++) {
        uint32_t process = fl_writer_track(
            job.writer, "process", job.track,
            FL_ATTRS(FL_NUMBER("rank", i ? i % 2 : FL_UNKNOWN), FL_NUMBER("noise", noise_at(i))));
        uint32_t thread = fl_writer_track(job.writer, "thread", process, (struct fl_attrs){ 0 });
        fl_writer_spans(job.writer, thread, &span, 1);
        run_ticks(&job, 2);
        if (i == 0) {
            fl_writer_annotate(job.writer, process, FL_ATTRS(FL_NUMBER("rank", 0)));
            continue;
        }
        fl_writer_retire(job.writer, thread, 0);
        fl_writer_retire(job.writer, process, 0);
    }
    assert_int_equal(finish_job(&job), 0);
    struct fl_reader *reader = open_run(PATH);
    struct fl_totals totals;
    assert_int_equal(fl_reader_totals(reader, &totals), 0);
    assert_in_range(fl_reader_info(reader)->track_count, 1, 10000);
    assert_int_equal(totals.count, 2);
    assert_int_equal(totals.items[0]->count, 3000);
    assert_int_equal(totals.items[1]->count, 3000);
    fl_totals_free(&totals);
    fl_reader_close(reader);
}

static void a_stalled_disk_costs_spans_but_not_their_totals(void **state)
{
    (void)state;
    struct program program = { .scope_count = 2, .noted_in_100 = 5 };
    struct path tail = start_stalled(&program.job, 512 * FL_KIB);
    add_threads(&program);
    make_spans(&program, 100000);
    write_given(&program);
    assert_true(fl_writer_backlogged(program.job.writer));
    fl_writer_line(program.job.writer, program.job.track, 0, "step 0", 6, false);
    int fifo = open(tail.text, O_RDONLY | O_NONBLOCK);
    finish_job(&program.job);
    close(fifo);
    assert_int_equal(read_job(PATH).lines, 1);
    assert_true_totals(&program, PATH);
    free(program.given);
}

/* Returns the limit to restore. */
static struct rlimit write_to_a_failing_disk(struct program *program)
{
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 8 * FL_KIB, limit.rlim_max });
    make_spans(program, 3000);
    write_given(program);
    for (int64_t deadline = fl_now() + PATIENCE; !program->job.warnings && fl_now() < deadline;)
        nap();
    for (int i = 0; i < 100; i++, nap()) {
        make_spans(program, 1000);
        write_given(program);
    }
    return limit;
}

static void totals_that_die_with_the_recorder_are_counted(void **state)
{
    (void)state;
    skip_under_qemu("makes up the start time in /proc/self/stat");
    struct program program = { .scope_count = 2 };
    create_folder(&program.job, PATH, 512 * FL_KIB);
    int made[2];
    assert_int_equal(pipe(made), 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(PATIENCE / FL_SECOND);
        start_stream(&program.job, 512 * FL_KIB, WALL_ORIGIN);
        add_threads(&program);
        struct rlimit limit = write_to_a_failing_disk(&program);
        setrlimit(RLIMIT_FSIZE, &limit);
        fl_writer_line(program.job.writer, program.job.track, 0, "step 0", 6, false);
        commit(&program.job);
        fl_write_all(made[1], &program.count, sizeof program.count);
        for (;;)
            pause();
    }
    close(made[1]);
    assert_int_equal(read(made[0], &program.count, sizeof program.count), sizeof program.count);
    close(made[0]);
    for (int64_t deadline = fl_now() + PATIENCE; !read_job(PATH).lines; nap())
        assert_true(fl_now() < deadline);
    uint64_t lost_so_far, lost;
    count_spans(PATH, &lost_so_far);
    kill_and_reap(child);
    fl_close(&program.job.folder.fd);
    uint64_t count = count_spans(PATH, &lost);
    assert_int_equal(count + lost / 2, program.count);
    assert_true(lost > lost_so_far);
}

static void totals_wait_for_a_failing_disk_to_recover(void **state)
{
    (void)state;
    struct program program = { .scope_count = 2 };
    start_program(&program, PATH, 512 * FL_KIB);
    struct rlimit limit = write_to_a_failing_disk(&program);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(finish_job(&program.job), -EFBIG);
    uint64_t lost, count = count_spans(PATH, &lost);
    assert_int_equal(count + lost / 2, program.count);
    assert_in_range(lost / 2, 1, program.count / 2);
    free(program.given);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(totals_are_true_and_thinning_changes_none),
        IN_SCRATCH(detail_gives_way_but_every_span_counts),
        cmocka_unit_test(the_costliest_scopes_stay_on_every_rank),
        cmocka_unit_test(a_quantile_is_within_one_percent_at_any_scale),
        cmocka_unit_test(merging_keeps_the_first_errors_and_the_latest),
        IN_SCRATCH(a_rank_may_come_late_and_outlasts_its_tracks),
        IN_SCRATCH(a_stalled_disk_costs_spans_but_not_their_totals),
        IN_SCRATCH(totals_that_die_with_the_recorder_are_counted),
        IN_SCRATCH(totals_wait_for_a_failing_disk_to_recover),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
