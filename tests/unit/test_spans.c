/* Spans, open spans and real numbers, written and read back. */
#include "recording/span_attrs.h"
#include "span_fixture.h"

struct replay {
    const struct program *program;
    size_t next;
};

static void compare_spans(void *context, const struct fl_spans *spans)
{
    struct replay *replay = context;
    size_t noted = 0;
    for (size_t i = 0; i < spans->count; i++) {
        assert_true(replay->next < replay->program->count);
        const struct given_span *given = &replay->program->given[replay->next++];
        struct fl_span span = spans->items[i];
        assert_true(span.scope < spans->scope_count);
        assert_scope(&spans->scopes[span.scope], given->span.scope);
        span.scope = given->span.scope;
        assert_memory_equal(&span, &given->span, sizeof span);
        assert_int_equal(fl_attrs_number(spans->track->attrs, "tid"), given->thread);
        struct fl_attr items[9];
        struct fl_attrs attrs = { 0 };
        if (noted < spans->attrs_count && spans->attrs[noted].span == i)
            attrs = spans->attrs[noted++].attrs;
        assert_same_attrs(attrs, notes_of(given->notes, items));
    }
    assert_int_equal(noted, spans->attrs_count);
}

/* How many came, all of them as given. */
static size_t replay(const struct program *program)
{
    struct fl_reader *reader = open_run(PATH);
    struct replay replay = { program, 0 };
    assert_int_equal(
        fl_reader_scan(reader, &(struct fl_visitor){ .spans = compare_spans, .context = &replay }),
        0);
    assert_int_equal(fl_reader_info(reader)->lost_events, 0);
    fl_reader_close(reader);
    return replay.next;
}

static void await_spans(uint64_t count)
{
    uint64_t lost;
    for (int64_t deadline = fl_now() + PATIENCE; count_spans(PATH, &lost) < count; nap())
        assert_true(fl_now() < deadline);
}

static void spans_come_back_exactly(void **state)
{
    (void)state;
    const struct {
        uint32_t scopes;
        uint64_t noted;
        size_t count, per_commit;
    } cases[] = { { 1, 0, 1, 1 },
                  { 5, 100, 3000, 2000 },
                  { 40, 3, 3000, 5 },
                  { 20000, 0, 60000, 20000 },
                  { 9, 0, 90000, 45000 } };
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        struct program program = { .seed = i,
                                   .scope_count = cases[i].scopes,
                                   .noted_in_100 = cases[i].noted };
        start_program(&program, PATH, FL_GIB);
        run_program(&program, cases[i].count, cases[i].per_commit);
        await_spans(program.count);
        assert_int_equal(replay(&program), program.count); /* the newest from the tail */
        assert_int_equal(finish_job(&program.job), 0);
        assert_int_equal(replay(&program), program.count);
        free(program.given);
        remove_tree(PATH);
    }
}

static int64_t up_to(struct program *program, int64_t most)
{
    uint64_t kind = below(program, 4);
    return kind == 0   ? 0
           : kind == 1 ? most
                       : (int64_t)below(program, (uint64_t)most + 1) >> below(program, 62);
}

static void so_do_spans_that_follow_no_pattern(void **state)
{
    (void)state;
    struct program program = { .seed = 1, .noted_in_100 = 5 };
    start_program(&program, PATH, FL_GIB);
    for (size_t i = 0; i < 20000; i++) {
        struct fl_span span = { .begin =
                                    up_to(&program, FL_MAX_TIME) * (below(&program, 2) ? 1 : -1) };
        span.duration = up_to(&program, FL_MAX_TIME - span.begin);
        span.self = up_to(&program, span.duration);
        span.stage_self = up_to(&program, span.duration);
        span.depth = (uint16_t)up_to(&program, UINT16_MAX);
        span.flags = (uint16_t)up_to(&program, UINT16_MAX);
        give(&program, i / 700 % THREADS, span);
    }
    write_given(&program);
    assert_int_equal(finish_job(&program.job), 0);
    assert_int_equal(replay(&program), program.count);
    uint64_t lost;
    struct fl_totals totals = totals_of(PATH, &lost);
    assert_int_equal(totals.items[0]->sum, INT64_MAX);
    assert_int_equal(totals.items[0]->max, 2 * FL_MAX_TIME);
    fl_totals_free(&totals);
    free(program.given);
}

static void nonsense_is_repaired_or_counted(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    struct fl_span spans[] = { { INT64_MIN, -5, 7, -7, 999, 0, 0 },
                               { INT64_MAX, INT64_MAX, 0, 0, 0, 0, 0 } };
    fl_writer_spans(job.writer, job.track, spans, 2);
    fl_writer_spans(job.writer, job.track + 1, spans, 2);
    char name[2 * FL_MAX_SCOPE_TEXT] = "";
    memset(name, 'n', sizeof name - 1);
    spans[0].scope = fl_writer_scope(job.writer, &(struct fl_scope){ .name = name });
    fl_writer_spans(job.writer, job.track, spans, 1);
    for (uint32_t line = 1; line < FL_MAX_STREAM_SCOPES; line++)
        spans[0].scope =
            fl_writer_scope(job.writer, &(struct fl_scope){ .name = "", .line = line });
    fl_writer_spans(job.writer, job.track, spans, 1);
    assert_int_equal(finish_job(&job), 0);
    uint64_t lost;
    struct fl_totals totals = totals_of(PATH, &lost);
    assert_int_equal(lost, 4);
    assert_int_equal(totals.count, 2);
    assert_string_equal(totals.items[0]->scope.name, "(other scopes)");
    assert_int_equal(totals.items[0]->count, 3);
    assert_int_equal(totals.items[0]->sum | totals.items[0]->self | totals.items[0]->stage_self, 0);
    assert_int_equal(strlen(totals.items[1]->scope.name), FL_MAX_SCOPE_TEXT);
    fl_totals_free(&totals);
}

/* Calls of a few hundred nanoseconds, as when a recursive Python function is traced. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int64_t fibonacci(struct program *program, int n, uint16_t depth)
{
    int64_t begin = program->now += 200 + (int64_t)below(program, 400), inner = 0;
    if (n > 1)
        inner = fibonacci(program, n - 1, depth + 1) + fibonacci(program, n - 2, depth + 1);
    int64_t duration = (program->now += 200 + (int64_t)below(program, 400)) - begin;
    int64_t self = duration - inner - (int64_t)below(program, 2); /* from rounding */
    give(program, 0,
         (struct fl_span){ begin, duration, self, self, (uint32_t)n % 3, depth, depth > 0 });
    return duration;
}

static void traced_calls_take_under_five_bytes_each(void **state)
{
    (void)state;
    struct program program = { 0 };
    start_program(&program, PATH, FL_GIB);
    fibonacci(&program, 23, 0);
    write_given(&program);
    assert_int_equal(finish_job(&program.job), 0);
    assert_int_equal(replay(&program), program.count);
    assert_in_range(size_of(file_of(&program.job, FL_FILE_SEGMENT, 1).text), 1, 5 * program.count);
    free(program.given);
}

static void open_stack(struct program *program, size_t thread, uint16_t depth)
{
    struct fl_span *stack = calloc(depth + 1, sizeof *stack);
    for (uint16_t i = 0; i < depth; i++)
        stack[i] = (struct fl_span){
            .begin = i * 1000 - 5, .scope = id_of(program, i % 7), .depth = i, .flags = i % 4
        };
    fl_writer_open_spans(program->job.writer, program->threads[thread], stack, depth);
    free(stack);
}

/* How many of the thread's spans are open. They include the outermost and the innermost. */
static size_t read_stack(const struct program *program, size_t thread, size_t depth)
{
    struct fl_reader *reader = open_run(PATH);
    const struct fl_track *track =
        fl_reader_track(reader, fl_reader_info(reader)->tracks[0], program->threads[thread]);
    size_t count = track->open_count;
    for (size_t i = 0; i < count; i++) {
        const struct fl_open_span *span = &track->open[i];
        assert_int_equal(span->depth, i < count / 2 ? i : depth - count + i);
        assert_int_equal(span->begin, span->depth * 1000 - 5);
        assert_int_equal(span->flags, span->depth % 4);
        assert_scope(&span->scope, span->depth % 7);
    }
    fl_reader_close(reader);
    return count;
}

static void the_newest_open_spans_outlast_thinning(void **state)
{
    (void)state;
    struct program program = { .scope_count = 2 };
    start_program(&program, PATH, FL_MIN_MAX_SIZE);
    for (size_t thread = 0; thread < 4; thread++)
        open_stack(&program, thread, 9);
    run_ticks(&program.job, 300);
    open_stack(&program, 0, 0);
    open_stack(&program, 1, 30);
    open_stack(&program, 2, 4000);
    fl_writer_retire(program.job.writer, program.threads[1], 1);
    run_ticks(&program.job, 20000);
    assert_int_equal(finish_job(&program.job), 0);
    assert_true(read_job(PATH).thinned_until > 300 * TICK);
    assert_int_equal(read_stack(&program, 0, 0), 0);
    assert_int_equal(read_stack(&program, 1, 30), 30);
    assert_in_range(read_stack(&program, 2, 4000), 100, 1000);
    assert_int_equal(read_stack(&program, 3, 9), 9);
}

static void an_unchanged_stack_is_not_written_again(void **state)
{
    (void)state;
    struct program program = { 0 };
    start_program(&program, PATH, FL_GIB);
    for (int i = 0; i < 1999; i++) { /* one more would fold, and empty the tail */
        open_stack(&program, 0, 500);
        run_ticks(&program.job, 2);
    }
    await_tick(3997);
    struct fl_buffer tail = contents_of(file_of(&program.job, FL_FILE_TAIL, 0).text);
    assert_non_null(memmem(tail.data, tail.len, "step 3990", 9));
    assert_null(memmem(tail.data + 4 * FL_KIB, tail.len - 4 * FL_KIB, "scope 1", 7));
    fl_buffer_free(&tail);
    assert_int_equal(finish_job(&program.job), 0);
    assert_int_equal(read_stack(&program, 0, 500), 500);
}

static void a_killed_recorder_leaves_its_spans_in_the_tail(void **state)
{
    (void)state;
    struct program program = { .scope_count = 10, .noted_in_100 = 10 };
    create_folder(&program.job, PATH, FL_GIB);
    make_spans(&program, 2000);
    size_t count = program.count;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(PATIENCE / FL_SECOND);
        start_stream(&program.job, FL_GIB, WALL_ORIGIN);
        add_threads(&program);
        open_stack(&program, 0, 12);
        while (program.written < count) {
            program.count = (size_t)fl_min((int64_t)count, (int64_t)program.written + 333);
            write_given(&program);
            commit(&program.job);
        }
        for (;;)
            pause();
    }
    await_spans(count);
    kill_and_reap(child);
    fl_close(&program.job.folder.fd);
    assert_int_equal(size_of(file_of(&program.job, FL_FILE_SEGMENT, 1).text), -1);
    assert_int_equal(replay(&program), count);
    assert_true_totals(&program, PATH);
    program.threads[0] = 3; /* after the job and its process */
    assert_int_equal(read_stack(&program, 0, 12), 12);
    free(program.given);
}

static void find_extremes(void *context, const struct fl_rows *rows)
{
    double *extremes = context;
    assert_true(rows->layout->columns[0].real && !rows->layout->columns[0].counter);
    for (size_t i = 0; i < rows->count; i++) {
        extremes[0] = fmin(extremes[0], fl_number_to_real(fl_rows_values(rows, 0)[i]));
        extremes[1] = fmax(extremes[1], fl_number_to_real(fl_rows_values(rows, 0)[i]));
    }
}

static void reals_keep_their_extremes_when_thinned(void **state)
{
    (void)state;
    static const struct fl_column column = { .name = "value", .unit = "", .real = true };
    static const struct fl_layout layout = { "loss", &column, 1 };
    const double early[] = { 0.5, -1e300, NAN, -0.0, INFINITY, 0.25 };
    struct job job;
    start_job(&job, PATH, FL_MIN_MAX_SIZE);
    fl_writer_annotate(job.writer, job.track,
                       FL_ATTRS(FL_REAL("rate", -0.1), FL_FLAG("on", 7), FL_REAL("nan", NAN)));
    for (size_t i = 0; i < 20000; i++, job.ticks++) {
        int64_t value = fl_real_to_number(i < FL_COUNT(early) ? early[i] : sin((double)i));
        fl_writer_row(job.writer, job.track, &layout, job.ticks * TICK, &value);
        commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    struct fl_reader *reader = open_run(PATH);
    double extremes[2] = { 0 };
    fl_reader_scan(reader, &(struct fl_visitor){ .rows = find_extremes, .context = extremes });
    assert_true(fl_reader_info(reader)->streams[0].thinned_until > 100 * TICK);
    assert_true(extremes[0] == -1e300 && extremes[1] == INFINITY);
    assert_same_attrs(fl_reader_info(reader)->tracks[0]->attrs,
                      FL_ATTRS(FL_TEXT("command", "train"), FL_REAL("rate", -0.1), FL_FLAG("on", 1),
                               FL_NUMBER("exit_code", 3)));
    fl_reader_close(reader);
}

static void figures_of_memory_come_back_spelt_out_or_not(void **state)
{
    (void)state;
    struct fl_attrs given =
        FL_ATTRS(FL_NUMBER("retained", -4096), FL_TEXT("peak", "no figure"), FL_NUMBER("", 1),
                 FL_NUMBER("\2peak", 2), FL_NUMBER("peak", 3), FL_NUMBER("gpu_retained", 0),
                 FL_NUMBER("gpu_peak", INT64_MAX), FL_NUMBER("peaks", 5));
    struct fl_attrs figures = FL_ATTRS(FL_NUMBER("gpu_retained", 1), FL_NUMBER("peak", 2));
    struct fl_buffer bytes = { 0 };
    fl_put_span_attrs(&bytes, figures);
    assert_int_equal(bytes.len, 5);
    fl_put_span_attrs(&bytes, given);
    fl_put_attrs(&bytes, figures);

    struct fl_cursor in = fl_cursor_over(&bytes);
    struct fl_attr items[FL_MAX_ATTRS];
    assert_same_attrs(fl_get_span_attrs(&in, items, 0), figures);
    assert_same_attrs(fl_get_span_attrs(&in, items, 0), given);
    assert_same_attrs(fl_get_span_attrs(&in, items, 0), figures);
    assert_false(in.left || in.failed);
    fl_buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(spans_come_back_exactly),
        IN_SCRATCH(so_do_spans_that_follow_no_pattern),
        IN_SCRATCH(nonsense_is_repaired_or_counted),
        IN_SCRATCH(traced_calls_take_under_five_bytes_each),
        IN_SCRATCH(the_newest_open_spans_outlast_thinning),
        IN_SCRATCH(an_unchanged_stack_is_not_written_again),
        IN_SCRATCH(a_killed_recorder_leaves_its_spans_in_the_tail),
        IN_SCRATCH(reals_keep_their_extremes_when_thinned),
        cmocka_unit_test(figures_of_memory_come_back_spelt_out_or_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
