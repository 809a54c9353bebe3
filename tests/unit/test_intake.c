/* The intake, with this process playing a probe that behaves, and one that doesn't. */
#include "intake_fixture.h"

#include "emulation.h"

#include <pthread.h>
#include <sys/resource.h>

static const struct fl_track *track_of(const struct fl_run_info *run, const char *kind, size_t skip)
{
    for (size_t i = 0; i < run->track_count; i++)
        if (strcmp(run->tracks[i]->kind, kind) == 0 && !skip--)
            return run->tracks[i];
    return NULL;
}

static int64_t span_count(struct stage *stage)
{
    struct fl_totals totals = { 0 };
    assert_int_equal(fl_reader_totals(stage->reader, &totals), 0);
    int64_t count = 0;
    for (size_t i = 0; i < totals.count; i++)
        count += totals.items[i]->count;
    fl_totals_free(&totals);
    return count;
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

static void spans_go_round_the_ring_and_threads_take_it_over(void **state)
{
    (void)state;
    struct stage stage;
    open_stage(&stage);
    share_all(&stage, call(&stage));
    uint32_t scope = define(&stage, "work");
    for (int i = 0; i < 30000; i++) {
        put_span(&stage, scope, ticks(&stage), 0, 0);
        while (i % 5000 == 0 && stage.ring->read < stage.written)
            serve(&stage);
    }
    put_note(&stage, (struct fl_record){ .kind = FL_RECORD_THREAD, .scope = 42 }, "next", 4);
    stage.ring->stack[0].open = (struct fl_open_scope){ ticks(&stage), scope, 0 };
    stage.ring->depth = 1;
    stage.page->traits = FL_TRAIT_TORCH;
    stage.page->dropped = 6;
    const struct fl_run_info *run = finish(&stage);
    assert_int_equal(span_count(&stage), 30000);
    assert_int_equal(run->lost_events, 6);
    assert_int_equal(track_of(run, "thread", 0)->open_count, 0);
    assert_int_equal(track_of(run, "thread", 1)->open_count, 1);
    assert_int_equal(fl_attrs_number(track_of(run, "thread", 1)->attrs, "tid"), 42);
    assert_int_equal(fl_attrs_number(track_of(run, "process", 0)->attrs, "torch"), 1);
    assert_true(stage.page->closed);
    close_stage(&stage);
}

static void a_span_that_was_published_but_not_popped_is_finished(void **state)
{
    (void)state;
    for (int free_scope = 0; free_scope < 2; free_scope++) {
        struct stage stage;
        open_stage(&stage);
        share_all(&stage, call(&stage));
        struct fl_open_scope *places[] = { &stage.ring->stack[0].open, &stage.page->ranges[3],
                                           &stage.page->ranges[1], &stage.ring->stack[1].open };
        uint32_t scope = define(&stage, "work");
        for (size_t i = 0; i < FL_COUNT(places); i++)
            *places[i] = (struct fl_open_scope){ ticks(&stage), scope, 0 };
        stage.ring->depth = 2;
        stage.page->range_count = 4;
        serve(&stage);
        put_span(&stage, scope, places[3 - free_scope]->begin, !free_scope,
                 free_scope ? FL_SPAN_FREE : 0);
        serve(&stage);
        const struct fl_run_info *run = finish(&stage);
        assert_int_equal(span_count(&stage), 1);
        assert_int_equal(track_of(run, "thread", 0)->open_count, 1 + free_scope);
        assert_int_equal(track_of(run, "process", 0)->open_count, 2 - free_scope);
        close_stage(&stage);
    }
}

static void details_reach_their_span_across_chunks(void **state)
{
    (void)state;
    struct stage stage;
    open_stage(&stage);
    share_all(&stage, call(&stage));
    static const char metadata[] = "isize\0-3\0ihuge\0"
                                   "99999999999999999999\0spassword\0hunter\0scut";
    uint32_t plain = define(&stage, "plain");
    while (stage.written < 2 * FL_CHUNK_RECORDS - 3)
        put_span(&stage, plain, ticks(&stage), 0, 0);
    put(&stage, (struct fl_record){ .kind = FL_RECORD_MEMORY, .begin = -5, .end = FL_UNKNOWN });
    put(&stage, (struct fl_record){ .kind = FL_RECORD_PADDING });
    put_span(&stage, plain, ticks(&stage), 0, 0); /* unused, though it looks like a span */
    put(&stage, (struct fl_record){ .kind = FL_RECORD_STAGE_INNER, .inner = 400 });
    put_note(&stage, (struct fl_record){ .kind = FL_RECORD_METADATA }, metadata, sizeof metadata);
    put_span(&stage, define(&stage, "measured"), 1000, 0, FL_RECORD_MEASURED);
    assert_int_equal(finish(&stage)->lost_events, 0);
    assert_int_equal(span_count(&stage), 2 * FL_CHUNK_RECORDS - 4);
    struct fl_totals totals = { 0 };
    fl_reader_totals(stage.reader, &totals);
    const struct fl_total *total = totals.items[1];
    assert_true(total->self == 1000 && total->stage_self == 600);
    assert_true(total->retained == -5 && total->peak == FL_UNKNOWN);
    assert_int_equal(total->metadata.count, 3);
    assert_true(fl_attrs_number(total->metadata, "size") == -3);
    assert_string_equal(fl_attrs_text(total->metadata, "huge", ""), "99999999999999999999");
    assert_string_equal(fl_attrs_text(total->metadata, "password", ""), "***");
    fl_totals_free(&totals);
    close_stage(&stage);
}

static void bad_handovers_are_refused_and_leave_no_descriptor(void **state)
{
    (void)state;
    skip_under_qemu("receives more descriptors than recvmsg has room for, and keeps them");
    struct stage stage;
    open_stage(&stage);
    size_t size = sizeof *stage.page;
    int files[] = { make_file(size, F_SEAL_SHRINK), make_file(size, 0),
                    make_file(size - 1, F_SEAL_SHRINK), open("/dev/null", O_RDWR),
                    make_file(size, F_SEAL_SHRINK | F_SEAL_WRITE) };
    int lowest = lowest_free_descriptor();
    struct fl_handover page = greeting(&stage, FL_HANDOVER_PAGE), stranger = page, newer = page;
    stranger.token++;
    newer.version++;
    close(call(&stage));
    say(call(&stage), stranger, files[0], 4);
    say(call(&stage), newer, files[0], 4);
    say(call(&stage), page, -1, 0);
    say(call(&stage), greeting(&stage, 9), files[0], 1);
    say(call(&stage), greeting(&stage, FL_HANDOVER_RING), files[0], 1); /* of no chunks */
    for (size_t i = 1; i < FL_COUNT(files); i++)
        say(call(&stage), page, files[i], 2);
    stage.ring = share(&stage, call(&stage), FL_HANDOVER_RING, RING_BYTES); /* of no page */
    serve(&stage);
    for (int fd = lowest; fd < lowest + 8; fd++) {
        char link[32], target[64] = "";
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        /* The writer's thread opens files meanwhile. */
        assert_true(readlink(link, target, sizeof target - 1) < 0 || strstr(target, "floodline"));
    }
    const struct fl_run_info *run = finish(&stage);
    assert_int_equal(run->lost_events, 9);
    assert_true(fl_attrs_number(track_of(run, "process", 0)->attrs, "probed") == FL_UNKNOWN);
    for (size_t i = 0; i < FL_COUNT(files); i++)
        close(files[i]);
    close_stage(&stage);
}

static void silent_connections_hold_nothing_up(void **state)
{
    (void)state;
    struct stage stage;
    open_stage(&stage);
    int silent[100];
    for (size_t i = 0; i < FL_COUNT(silent); i++)
        silent[i] = call(&stage);
    int slow = call(&stage);
    serve(&stage);
    assert_int_equal(recv(silent[0], &(char){ 0 }, 1, MSG_DONTWAIT), 0);
    share_all(&stage, slow);
    put_span(&stage, define(&stage, "work"), ticks(&stage), 0, 0);
    assert_int_equal(finish(&stage)->lost_events, 0);
    assert_int_equal(span_count(&stage), 1);
    for (size_t i = 0; i < FL_COUNT(silent); i++)
        close(silent[i]);
    close_stage(&stage);
}

static void handovers_wait_while_descriptors_are_short(void **state)
{
    (void)state;
    for (int spare = 0; spare < 2; spare++) {
        struct stage stage;
        open_stage(&stage);
        share_all(&stage, call(&stage));
        put_span(&stage, define(&stage, "work"), ticks(&stage), 0, 0);
        struct fl_error error;
        while (fl_reader_open(PATH, NULL, &stage.reader, &error))
            nap(); /* until the writer has opened its files */
        fl_reader_close(stage.reader);
        struct rlimit limit;
        getrlimit(RLIMIT_NOFILE, &limit);
        rlim_t few = (rlim_t)lowest_free_descriptor() + spare;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ few, limit.rlim_max });
        serve(&stage);
        int patience = fl_intake_patience(stage.intake);
        setrlimit(RLIMIT_NOFILE, &limit);
        assert_int_not_equal(patience, 0);
        assert_int_equal(finish(&stage)->lost_events, 0);
        assert_int_equal(span_count(&stage), 1);
        close_stage(&stage);
    }
}

struct scribbler {
    struct stage *stage;
    uint64_t seed;
    atomic_bool stop;
};

/* Mostly small numbers, which pass more checks than large ones. */
static void scribble(struct scribbler *scribbler)
{
    struct stage *stage = scribbler->stage;
    const struct {
        void *start;
        size_t size;
    } areas[] = {
        { stage->ring, offsetof(struct fl_ring, stack[4]) },
        { stage->ring->chunks, CHUNKS * sizeof stage->ring->chunks[0] },
        { stage->ring->chunks, CHUNKS * sizeof stage->ring->chunks[0] },
        { &stage->ring->written, 12 },
        { stage->page, 32 },
        { &stage->page->scope_count, 128 },
        { stage->page->ranges, 128 },
        { stage->page->texts, 64 },
    };
    size_t area = next_random(&scribbler->seed) % FL_COUNT(areas);
    uint64_t random = next_random(&scribbler->seed);
    volatile uint8_t *bytes = areas[area].start;
    bytes[(random >> 16) % areas[area].size] = (uint8_t)(random & (random & 256 ? 255 : 15));
}

static void *keep_scribbling(void *scribbler)
{
    while (!((struct scribbler *)scribbler)->stop)
        scribble(scribbler);
    return NULL;
}

static void check_spans(void *context, const struct fl_spans *spans)
{
    *(size_t *)context += spans->count;
    for (const struct fl_span *span = spans->items; span < spans->items + spans->count; span++) {
        assert_true(span->self >= 0 && span->self <= span->duration);
        assert_true(span->begin + span->duration < PATIENCE);
    }
}

static void a_job_that_scribbles_does_no_harm(void **state)
{
    (void)state;
    size_t spans = 0;
    uint64_t lost = 0;
    for (uint64_t seed = 0; seed < 24; seed++) {
        struct stage stage;
        open_stage(&stage);
        share_all(&stage, call(&stage));
        uint32_t scope = define(&stage, "work");
        define(&stage, "more");
        serve(&stage);
        struct scribbler now_and_then = { &stage, seed, false }, always = { &stage, ~seed, false };
        pthread_t thread;
        always.stop = seed % 4;
        pthread_create(&thread, NULL, keep_scribbling, &always);
        for (int round = 0; round < 12; round++) {
            uint64_t now = ticks(&stage);
            for (int i = 0; i < 1500; i++) {
                uint64_t random = next_random(&now_and_then.seed);
                put(&stage, (struct fl_record){ now - random % 999, now, random >> 54,
                                                scope + (random >> 20) % 2, (random >> 24) % 70,
                                                random % 8 ? FL_RECORD_SPAN : 3 + (random >> 8) % 9,
                                                random >> 40 });
                if (i < (int)seed * 4)
                    scribble(&now_and_then);
            }
            stage.ring->written = seed % 3 ? stage.written : stage.ring->written;
            fl_intake_serve(stage.intake, true);
            fl_intake_weigh(stage.intake);
            fl_intake_snapshot(stage.intake);
        }
        lost += finish(&stage)->lost_events;
        always.stop = true;
        pthread_join(thread, NULL);
        struct fl_visitor visitor = { .spans = check_spans, .context = &spans };
        assert_int_equal(fl_reader_scan(stage.reader, &visitor), 0);
        close_stage(&stage);
    }
    assert_true(spans > 1000 && lost > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(spans_go_round_the_ring_and_threads_take_it_over),
        IN_SCRATCH(a_span_that_was_published_but_not_popped_is_finished),
        IN_SCRATCH(details_reach_their_span_across_chunks),
        IN_SCRATCH(bad_handovers_are_refused_and_leave_no_descriptor),
        IN_SCRATCH(silent_connections_hold_nothing_up),
        IN_SCRATCH(handovers_wait_while_descriptors_are_short),
        IN_SCRATCH(a_job_that_scribbles_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
