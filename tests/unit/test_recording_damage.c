/* Recordings that were cut, corrupted, abandoned or are still being written. */
#include "damage_fixture.h"

#include "emulation.h"

enum {
    TICKS = 1000,
    FOLD_TICKS = 102,
};

static struct path record(struct job *job, int64_t max_size, int64_t ticks)
{
    start_job(job, PATH, max_size);
    run_ticks(job, ticks);
    assert_int_equal(finish_job(job), 0);
    return file_of(job, FL_FILE_SEGMENT, 1);
}

static void assert_damaged(struct tally tally, const char *words)
{
    assert_true(tally.lost > 0);
    assert_contains(tally.damage, words);
}

static void a_cut_keeps_all_before_it(void **state)
{
    (void)state;
    struct job job;
    struct path path = record(&job, FL_GIB, TICKS);
    int64_t size = size_of(path.text), rows = TICKS;
    for (int64_t len = size - 1; len >= 0; len -= len > 7 ? 7 : 1) {
        assert_int_equal(truncate(path.text, len), 0);
        struct tally tally = read_job(PATH);
        assert_damaged(tally, len ? ".00000001.seg" : "holds nothing readable");
        assert_int_equal(tally.state, FL_STREAM_CUT);
        assert_int_equal(tally.rows, tally.last_tick + 1);
        assert_true(tally.rows <= rows && tally.rows >= TICKS * len / size - 2 * FOLD_TICKS);
        rows = tally.rows;
    }
}

static void a_flipped_bit_costs_one_block(void **state)
{
    (void)state;
    struct job job;
    struct path path = record(&job, FL_GIB, TICKS);
    struct fl_buffer bytes = contents_of(path.text);
    for (size_t at = 0; at < bytes.len; at += 3) {
        char bit = (char)(1U << scramble(at) % 8);
        bytes.data[at] ^= bit;
        rewrite(path.text, bytes.data, bytes.len);
        bytes.data[at] ^= bit;
        struct tally tally = read_job(PATH);
        assert_damaged(tally, "data is missing between");
        assert_int_equal(tally.damage_count, 1);
        assert_true(tally.rows >= TICKS - FOLD_TICKS);
        assert_int_equal(tally.exit_code, 3);
    }
    fl_buffer_free(&bytes);
}

static void holes_and_removed_bytes_cost_only_their_blocks(void **state)
{
    (void)state;
    struct job job;
    struct path path = record(&job, FL_GIB, TICKS);
    uint64_t seed = 2;
    struct fl_buffer whole = contents_of(path.text), bytes = { 0 };
    for (int round = 0; round < 300; round++) {
        size_t len = 20 + next_random(&seed) % 200;
        size_t at = 1000 + next_random(&seed) % (whole.len - 1000 - len);
        static const char zeros[220];
        fl_buffer_clear(&bytes);
        fl_buffer_append(&bytes, whole.data, at);
        fl_buffer_append(&bytes, zeros, round % 2 ? len : 0);
        fl_buffer_append(&bytes, whole.data + at + len, whole.len - at - len);
        rewrite(path.text, bytes.data, bytes.len);
        struct tally tally = read_job(PATH);
        assert_damaged(tally, ".seg");
        assert_true(tally.rows >= TICKS - 2 * FOLD_TICKS);
    }
    fl_buffer_free(&whole);
    fl_buffer_free(&bytes);
}

static void each_segment_stands_alone(void **state)
{
    (void)state;
    struct job job;
    record(&job, 128 * FL_KIB, 6 * TICKS);
    struct tally whole = read_job(PATH);
    assert_whole(whole);
    assert_int_equal(whole.rows, 6 * TICKS);

    assert_int_equal(unlink(file_of(&job, FL_FILE_SEGMENT, 1).text), 0);
    assert_int_equal(unlink(file_of(&job, FL_FILE_SEGMENT, 2).text), 0);
    struct tally rest = read_job(PATH);
    assert_damaged(rest, "1.seg and the 1 after it are gone; data is missing between the start");
    assert_int_equal(rest.state, FL_STREAM_FINISHED);
    assert_int_equal(rest.last_tick, whole.last_tick);
    assert_in_range(rest.rows, 1, whole.rows - 1);

    uint32_t last = 3;
    while (size_of(file_of(&job, FL_FILE_SEGMENT, last + 1).text) > 0)
        last++;
    assert_true(last > 3);
    assert_int_equal(unlink(file_of(&job, FL_FILE_SEGMENT, last).text), 0);
    rest = read_job(PATH);
    assert_int_equal(rest.state, FL_STREAM_CUT);
    assert_int_equal(rest.damage_count, 2);
}

/* Records in a child, for ever if `ticks` is negative. It then waits to be killed. */
static pid_t record_in_child(struct job *job, int64_t max_size, int64_t ticks)
{
    skip_under_qemu("makes up the start time in /proc/self/stat");
    create_folder(job, PATH, max_size);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(PATIENCE / FL_SECOND);
        start_stream(job, max_size, WALL_ORIGIN);
        run_ticks(job, ticks < 0 ? INT64_MAX : ticks);
        for (;;)
            pause();
    }
    fl_close(&job->folder.fd);
    return child;
}

static void a_killed_recorder_loses_nothing_committed(void **state)
{
    (void)state;
    struct job job;
    pid_t child = record_in_child(&job, FL_GIB, 250);
    assert_int_equal(await_tick(249).state, FL_STREAM_GROWING);
    kill(child, SIGKILL);
    siginfo_t zombie;
    assert_int_equal(waitid(P_PID, (id_t)child, &zombie, WEXITED | WNOWAIT), 0);
    struct tally tally = read_job(PATH);
    kill_and_reap(child);
    assert_whole(tally);
    assert_int_equal(tally.state, FL_STREAM_ABANDONED);
    assert_int_equal(tally.rows, 250);
    assert_int_equal(tally.lines, 25);

    struct path segment = file_of(&job, FL_FILE_SEGMENT, 1), tail = file_of(&job, FL_FILE_TAIL, 0);
    struct fl_buffer bytes = contents_of(tail.text);
    bytes.data[500] ^= 1;
    rewrite(tail.text, bytes.data, bytes.len);
    fl_buffer_free(&bytes);
    assert_damaged(read_job(PATH), ".tail has");
    assert_int_equal(truncate(segment.text, size_of(segment.text) - 1), 0);
    assert_damaged(read_job(PATH), ".seg is cut short");
    assert_int_equal(truncate(segment.text, 0) | truncate(tail.text, 0), 0);
    assert_int_equal(utimensat(AT_FDCWD, tail.text, (struct timespec[2]){ { 0 } }, 0), 0);
    tally = read_job(PATH);
    assert_damaged(tally, "holds nothing readable");
    assert_int_equal(tally.damage_count, 2);
}

static void assert_continuous(struct tally tally)
{
    assert_whole(tally);
    int64_t thinned = tally.thinned_until == FL_UNKNOWN ? 0 : tally.thinned_until / TICK + 1;
    assert_int_equal(thinned + tally.rows, tally.last_tick + 1);
}

static void a_stream_is_whole_while_written_thinned_and_killed(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 12; round++) {
        struct job job;
        pid_t child = record_in_child(&job, FL_MIN_MAX_SIZE, -1);
        struct tally tally = await_tick(0);
        while (tally.last_tick < (int64_t)(scramble(round) % 40000)) {
            tally = read_job(PATH);
            assert_continuous(tally);
            assert_int_equal(tally.state, FL_STREAM_GROWING);
        }
        kill_and_reap(child);
        struct tally after = read_job(PATH);
        assert_continuous(after);
        assert_int_equal(after.state, FL_STREAM_ABANDONED);
        assert_true(after.last_tick >= tally.last_tick);
        assert_int_equal(remove_tree(PATH), 0);
    }
}

static void write_head(const char *path, struct fl_head head)
{
    struct fl_sealer sealer = { .batch = 1 };
    fl_seal_head(&sealer, &head);
    int fd = open(path, O_WRONLY);
    assert_int_equal(fl_sealer_write(&sealer, fd, 0), 0);
    close(fd);
    fl_buffer_free(&sealer.bytes);
}

static enum fl_stream_state state_after_silence(const char *tail, time_t seconds)
{
    struct timespec then = { .tv_sec = time(NULL) - seconds };
    assert_int_equal(utimensat(AT_FDCWD, tail, (struct timespec[2]){ then, then }, 0), 0);
    return read_job(PATH).state;
}

static void unseen_recorders_are_judged_by_their_tail(void **state)
{
    (void)state;
    struct job job;
    create_folder(&job, PATH, FL_GIB);
    fl_close(&job.folder.fd);
    struct path tail = file_of(&job, FL_FILE_TAIL, 0);
    struct fl_head head = { .version = FL_FORMAT_VERSION, .recorder.boot_id = "another host" };
    write_head(tail.text, head);
    assert_int_equal(state_after_silence(tail.text, 5), FL_STREAM_GROWING);
    assert_int_equal(state_after_silence(tail.text, 100), FL_STREAM_ABANDONED);
    fl_identity_of_self(&head.recorder);
    write_head(tail.text, head);
    assert_int_equal(state_after_silence(tail.text, 100), FL_STREAM_GROWING);
    head.recorder.start_ticks++;
    write_head(tail.text, head);
    assert_int_equal(state_after_silence(tail.text, 0), FL_STREAM_ABANDONED);
    fl_identity_of_self(&head.recorder);
    head.recorder.pid_namespace++;
    write_head(tail.text, head);
    assert_int_equal(state_after_silence(tail.text, 0), FL_STREAM_ABANDONED);
}

static void newer_formats_are_refused(void **state)
{
    (void)state;
    struct job job;
    struct path path = record(&job, FL_GIB, 5);
    const struct fl_head heads[] = { { .version = 2 }, { .version = 1, .required_features = 4 } };
    for (size_t i = 0; i < FL_COUNT(heads); i++) {
        struct fl_reader *reader;
        struct fl_error error;
        write_head(path.text, heads[i]);
        assert_int_equal(fl_reader_open(PATH, NULL, &reader, &error), -ENOTSUP);
        assert_contains(error.text, "newer format");
    }
}

static void touch_rows(void *context, const struct fl_rows *rows)
{
    for (size_t i = 0; i < rows->count * rows->layout->column_count; i++)
        *(uint64_t *)context += (uint64_t)fl_rows_values(rows, i / rows->count)[i % rows->count];
}

static void touch_mark(void *context, const struct fl_mark *mark)
{
    *(uint64_t *)context += strlen(mark->name) + strlen(fl_attrs_text(mark->attrs, "k", ""));
}

static void touch_line(void *context, const struct fl_line *line)
{
    *(uint64_t *)context += strlen(line->text) + strlen(line->track->kind);
}

static void unknown_and_malformed_blocks_are_passed_over(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    fl_writer_mark(job.writer, job.track, 0, "mark", FL_ATTRS(FL_TEXT("k", "v"), FL_TIME("t", 1)));
    run_ticks(&job, 300);
    assert_int_equal(finish_job(&job), 0);
    struct path path = file_of(&job, FL_FILE_SEGMENT, 1);
    struct fl_buffer bytes = contents_of(path.text);
    uint64_t seed = 3, sum = 0, lost = 0;
    reseal(path.text, &bytes, 0, &seed);
    assert_whole(read_job(PATH));
    assert_int_equal(read_job(PATH).rows, 300);
    for (int round = 0; round < 1500; round++) {
        reseal(path.text, &bytes, 1 + round % 4, &seed);
        struct fl_reader *reader = open_run(PATH);
        struct fl_visitor visitor = {
            .rows = touch_rows, .mark = touch_mark, .line = touch_line, .context = &sum
        };
        assert_int_equal(fl_reader_scan(reader, &visitor), 0);
        lost += fl_reader_info(reader)->lost_events > 0;
        fl_reader_close(reader);
    }
    assert_true(lost > 0);
    fl_buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_cut_keeps_all_before_it),
        IN_SCRATCH(a_flipped_bit_costs_one_block),
        IN_SCRATCH(holes_and_removed_bytes_cost_only_their_blocks),
        IN_SCRATCH(each_segment_stands_alone),
        IN_SCRATCH(a_killed_recorder_loses_nothing_committed),
        IN_SCRATCH(a_stream_is_whole_while_written_thinned_and_killed),
        IN_SCRATCH(unseen_recorders_are_judged_by_their_tail),
        IN_SCRATCH(newer_formats_are_refused),
        IN_SCRATCH(unknown_and_malformed_blocks_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
