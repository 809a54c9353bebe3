/* A made-up program's spans, and the plainest way to add them up. */
#ifndef SPAN_FIXTURE_H
#define SPAN_FIXTURE_H
#include "damage_fixture.h"

#include <math.h>

#include "recording/wire.h"

enum {
    THREADS = 6,
    PROGRAM_RANKS = 3, /* of which the last is unknown */
};

struct given_span {
    struct fl_span span; /* its scope is the line of scope_at */
    size_t thread;
    uint64_t notes; /* if not 0, the seed of its attributes */
};

struct program {
    struct job job;
    uint64_t seed;
    uint32_t scope_count, threads[THREADS];
    uint64_t noted_in_100;
    int64_t now;
    struct given_span *given;
    size_t count, capacity, written;
};

static inline uint64_t below(struct program *program, uint64_t limit)
{
    return next_random(&program->seed) % limit;
}

static inline int64_t rank_of(size_t thread)
{
    return thread % PROGRAM_RANKS == PROGRAM_RANKS - 1 ? FL_UNKNOWN
                                                       : (int64_t)(thread % PROGRAM_RANKS);
}

static inline struct fl_scope scope_at(uint32_t line, struct fl_label *name)
{
    snprintf(name->text, sizeof name->text, "scope %" PRIu32, line / 2);
    return (struct fl_scope){ name->text, line % 3 ? "" : "data", line % 2 ? "a.py" : "", line,
                              line % FL_ORIGINS };
}

static inline void assert_scope(const struct fl_scope *scope, uint32_t line)
{
    struct fl_label name;
    struct fl_scope expected = scope_at(line, &name);
    assert_string_equal(scope->name, expected.name);
    assert_string_equal(scope->stage, expected.stage);
    assert_string_equal(scope->file, expected.file);
    assert_int_equal(scope->line, line);
    assert_int_equal(scope->origin, expected.origin);
}

static inline struct fl_attrs notes_of(uint64_t notes, struct fl_attr items[static 9])
{
    static const char *const errors[] = { "a", "b", "c", "d", "e", "f\xff" };
    int64_t number = (int64_t)(notes >> 40);
    const struct fl_attr all[] = {
        FL_NUMBER("retained", number - 9000000), FL_NUMBER("peak", number),
        FL_NUMBER("gpu_retained", number / 2),   FL_NUMBER("gpu_peak", number / 3),
        FL_TEXT("error", errors[number % 6]),    FL_NUMBER("meta.batch", number),
        FL_REAL("meta.loss", number / -7.0),     FL_FLAG("meta.warm", number & 1),
        FL_TEXT("meta.set", errors[number % 5]),
    };
    size_t count = 0;
    for (size_t i = 0; i < FL_COUNT(all); i++)
        if (notes >> i & 1)
            items[count++] = all[i];
    return (struct fl_attrs){ items, count };
}

static inline void assert_same_attrs(struct fl_attrs a, struct fl_attrs b)
{
    assert_int_equal(a.count, b.count);
    for (size_t i = 0; i < a.count && i < b.count; i++) {
        assert_string_equal(a.items[i].key, b.items[i].key);
        assert_int_equal(a.items[i].type, b.items[i].type);
        assert_int_equal(a.items[i].number, b.items[i].number);
        assert_string_equal(a.items[i].text ? a.items[i].text : "",
                            b.items[i].text ? b.items[i].text : "");
    }
}

/* For a job that has been started. */
static inline void add_threads(struct program *program)
{
    struct fl_writer *writer = program->job.writer;
    for (size_t i = 0; i < THREADS; i++) {
        uint32_t process = fl_writer_track(writer, "process", program->job.track,
                                           FL_ATTRS(FL_NUMBER("rank", rank_of(i))));
        program->threads[i] =
            fl_writer_track(writer, "thread", process, FL_ATTRS(FL_NUMBER("tid", (int64_t)i)));
    }
}

static inline void start_program(struct program *program, const char *path, int64_t max_size)
{
    start_job(&program->job, path, max_size);
    add_threads(program);
}

static inline void give(struct program *program, size_t thread, struct fl_span span)
{
    if (!FL_RESERVE(program->given, program->capacity, program->count + 1))
        abort();
    uint64_t notes = below(program, 100) < program->noted_in_100 ? next_random(&program->seed) : 0;
    program->given[program->count++] = (struct given_span){ span, thread, notes };
}

static inline int64_t pass_time(struct program *program)
{
    return program->now += (int64_t)below(program, UINT64_C(1) << below(program, 22));
}

/* NOLINTNEXTLINE(misc-no-recursion): so do the programs that this imitates */
static inline int64_t call(struct program *program, size_t thread, uint16_t depth, int levels)
{
    int64_t begin = pass_time(program), inner = 0;
    for (uint64_t calls = levels ? below(program, 3) + (levels > 8) : 0; calls; calls--)
        inner += call(program, thread, depth + 1, calls == 1 ? levels - 1 : 0);
    struct fl_span span = { .begin = begin,
                            .duration = pass_time(program) - begin,
                            .depth = depth };
    span.self = span.stage_self = span.duration - inner;
    span.scope = (uint32_t)below(program, program->scope_count);
    span.flags = (uint16_t)below(program, 4);
    uint64_t oddity = below(program, 20);
    if (oddity == 0)
        span.self /= 2;
    if (oddity == 1)
        span.stage_self = span.duration;
    if (oddity != 2)
        give(program, thread, span);
    if (oddity == 3) {
        int64_t length = (int64_t)below(program, 20 * FL_SECOND);
        give(program, thread,
             (struct fl_span){ program->now - length, length, length, length, span.scope, 0,
                               FL_SPAN_FREE });
    }
    return span.duration;
}

static inline uint32_t id_of(struct program *program, uint32_t line)
{
    struct fl_label name;
    struct fl_scope scope = scope_at(line, &name);
    return fl_writer_scope(program->job.writer, &scope);
}

static inline void write_given(struct program *program)
{
    struct fl_span spans[600];
    while (program->written < program->count) {
        const struct given_span *given = &program->given[program->written];
        size_t count = 0;
        do {
            spans[count] = given[count].span;
            spans[count].scope = id_of(program, spans[count].scope);
            count++;
        } while (++program->written < program->count && count < FL_COUNT(spans) && !given->notes &&
                 !given[count].notes && given[count].thread == given->thread);
        struct fl_attr items[9];
        uint32_t track = program->threads[given->thread];
        if (given->notes)
            fl_writer_span_with(program->job.writer, track, spans, notes_of(given->notes, items));
        else
            fl_writer_spans(program->job.writer, track, spans, count);
    }
}

static inline void make_spans(struct program *program, size_t count)
{
    for (count += program->count; program->count < count;) {
        size_t thread = below(program, THREADS);
        int levels = below(program, 3) ? 5 : 0;
        for (uint64_t calls = 1 + below(program, 20); calls && program->count < count; calls--)
            call(program, thread, 0, below(program, 100) ? levels : 100);
    }
}

/* About `count` spans, with a commit after every so many. */
static inline void run_program(struct program *program, size_t count, size_t per_commit)
{
    for (count += program->count; program->count < count; program->job.ticks += 2) {
        make_spans(program, per_commit);
        write_given(program);
        commit(&program->job);
    }
}

static inline struct fl_totals totals_of(const char *path, uint64_t *lost)
{
    struct fl_reader *reader = open_run(path);
    struct fl_totals totals;
    assert_int_equal(fl_reader_totals(reader, &totals), 0);
    *lost = fl_reader_info(reader)->lost_events;
    fl_reader_close(reader);
    return totals;
}

static inline uint64_t spans_in(const struct fl_totals *totals)
{
    uint64_t count = 0;
    for (size_t i = 0; i < totals->count; i++)
        count += (uint64_t)totals->items[i]->count;
    return count;
}

static inline uint64_t count_spans(const char *path, uint64_t *lost)
{
    struct fl_totals totals = totals_of(path, lost);
    uint64_t count = spans_in(&totals);
    fl_totals_free(&totals);
    return count;
}

static inline int ascending(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static inline void add_naively(struct fl_total *total, const struct fl_span *span,
                               struct fl_attrs attrs)
{
    bool repeated = span->flags & FL_SPAN_REPEATED;
    total->count++;
    total->sum += span->duration;
    total->total += repeated ? 0 : span->duration;
    total->stage_total += span->flags & FL_SPAN_REPEATED_STAGE ? 0 : span->duration;
    total->self += span->self;
    total->stage_self += span->stage_self;
    total->first = fl_min(total->first, span->begin);
    total->last = fl_max(total->last, span->begin + span->duration);
    total->peak = fl_max(total->peak, fl_attrs_number(attrs, "peak"));
    total->gpu_peak = fl_max(total->gpu_peak, fl_attrs_number(attrs, "gpu_peak"));
    total->error_count += fl_attrs_text(attrs, "error", NULL) != NULL;
    if (!repeated && fl_attrs_number(attrs, "retained") != FL_UNKNOWN) {
        total->retained = fl_or(total->retained, 0) + fl_attrs_number(attrs, "retained");
        total->measured++;
    }
    if (!repeated && fl_attrs_number(attrs, "gpu_retained") != FL_UNKNOWN)
        total->gpu_retained =
            fl_or(total->gpu_retained, 0) + fl_attrs_number(attrs, "gpu_retained");
}

static inline void assert_same_figures(const struct fl_total *a, const struct fl_total *b)
{
#define SAME(field) assert_int_equal(a->field, b->field)
    SAME(count), SAME(sum), SAME(total), SAME(stage_total), SAME(self), SAME(stage_self);
    SAME(min), SAME(max), SAME(first), SAME(last), SAME(measured), SAME(error_count);
    SAME(retained), SAME(peak), SAME(gpu_retained), SAME(gpu_peak);
#undef SAME
}

/* `tolerance` is that of quantiles. */
static inline void assert_true_total(const struct program *program, const struct fl_total *total,
                                     double tolerance)
{
    struct fl_total truth = { .first = INT64_MAX, .last = INT64_MIN };
    truth.retained = truth.peak = truth.gpu_retained = truth.gpu_peak = FL_UNKNOWN;
    int64_t *durations = calloc(program->count + 1, sizeof *durations), batch = FL_UNKNOWN;
    const char *error = "";
    for (size_t i = 0; i < program->count; i++) {
        const struct given_span *given = &program->given[i];
        if (given->span.scope != total->scope.line || rank_of(given->thread) != total->rank)
            continue;
        struct fl_attr items[9];
        struct fl_attrs attrs = notes_of(given->notes, items);
        durations[truth.count] = given->span.duration;
        add_naively(&truth, &given->span, attrs);
        error = fl_attrs_text(attrs, "error", error);
        batch = fl_or(fl_attrs_number(attrs, "meta.batch"), batch);
    }
    assert_true(truth.count > 0);
    qsort(durations, (size_t)truth.count, sizeof *durations, ascending);
    truth.min = durations[0];
    truth.max = durations[truth.count - 1];
    assert_scope(&total->scope, total->scope.line);
    assert_same_figures(total, &truth);
    assert_string_equal(total->error_kinds ? total->errors[total->latest_error].text : "", error);
    assert_int_equal(fl_attrs_number(total->metadata, "batch"), batch);
    for (int64_t percent = 1; percent <= 100; percent++) {
        int64_t exact = durations[(percent * truth.count + 99) / 100 - 1];
        int64_t got = fl_total_quantile(total, percent / 100.0);
        assert_true(fabs((double)(got - exact)) <= tolerance * (double)exact);
    }
    free(durations);
}

static inline void assert_true_totals(const struct program *program, const char *path)
{
    uint64_t lost;
    struct fl_totals totals = totals_of(path, &lost);
    assert_int_equal(lost, 0);
    assert_int_equal(spans_in(&totals), program->count);
    for (size_t i = 0; i < totals.count; i++)
        assert_true_total(program, totals.items[i], 0.01);
    fl_totals_free(&totals);
}
#endif
