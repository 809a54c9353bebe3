/* Taking a growing run piece by piece. */
#include "recording_fixture.h"

#include "recording/following.h"

#define HOUR (3600 * FL_SECOND / TICK)

struct follower {
    struct fl_followed run;
    struct fl_reader *reader;
    struct fl_time_range window;
    int64_t rows, marks, lines;
};

static bool holds(const struct follower *follower, int64_t time)
{
    return time > follower->window.from && time <= follower->window.to;
}

static void count_rows(void *context, const struct fl_rows *rows)
{
    struct follower *follower = context;
    for (size_t i = 0; i < rows->count; i++)
        if (holds(follower, rows->times[i]))
            assert_int_equal(fl_rows_column(rows, "tick")[i], follower->rows++);
}

static void count_mark(void *context, const struct fl_mark *mark)
{
    struct follower *follower = context;
    follower->marks += holds(follower, mark->time);
}

static void count_line(void *context, const struct fl_line *line)
{
    struct follower *follower = context;
    follower->lines += holds(follower, line->time);
}

/* Takes windows until the disk has caught up with `time`. */
static void follow(struct follower *follower, int64_t time)
{
    for (; follower->window.to < time; nap()) {
        struct fl_reader *reader;
        struct fl_error error;
        if (fl_reader_follow(&follower->run, follower->reader, follower->window.to, &reader,
                             &error))
            fail_msg("%s", error.text);
        fl_reader_close(follower->reader);
        follower->reader = reader;
        const struct fl_run_info *run = fl_reader_info(reader);
        assert_int_equal(run->damage_count, 0);
        follower->window.from = follower->window.to;
        follower->window.to = fl_max(follower->window.to, fl_reader_settled(reader, run->streams));
        const struct fl_visitor visitor = { .rows = count_rows,
                                            .mark = count_mark,
                                            .line = count_line,
                                            .context = follower,
                                            .range = &follower->window };
        assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    }
}

static struct follower follower_of(const struct job *job)
{
    return (struct follower){ .run = { PATH, job->folder.run_id, NULL }, .window.to = -1 };
}

static int64_t settle(struct job *job)
{
    commit(job);
    fl_writer_settle(job->writer, job->track, (job->ticks - 1) * TICK);
    return (job->ticks - 1) * TICK;
}

static void what_comes_late_is_in_the_next_window(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    struct follower follower = follower_of(&job);
    uint64_t seed = 1;
    int64_t marks = 0;
    for (; job.ticks < HOUR / 2; marks++) {
        run_ticks(&job, 1 + (int64_t)(next_random(&seed) % 150));
        int64_t time = (int64_t)(next_random(&seed) % (uint64_t)job.ticks) * TICK;
        fl_writer_mark(job.writer, job.track, time, "late", (struct fl_attrs){ 0 });
        follow(&follower, settle(&job));
    }
    assert_int_equal(follower.rows, job.ticks);
    assert_int_equal(follower.lines, (job.ticks + 9) / 10);
    assert_int_equal(follower.marks, marks);
    fl_reader_close(follower.reader);
    assert_int_equal(finish_job(&job), 0);
}

static void a_look_reads_no_more_after_hours(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    struct follower follower = follower_of(&job);
    int64_t most[3] = { 0 };
    while (job.ticks < 3 * HOUR) {
        int64_t *extent = &most[job.ticks / HOUR];
        run_ticks(&job, HOUR / 60);
        follow(&follower, settle(&job));
        *extent = fl_max(*extent, fl_reader_extent(follower.reader, NULL));
    }
    assert_in_range(most[2], 1, most[0] * 3 / 2);
    assert_int_equal(follower.rows, job.ticks);
    fl_reader_close(follower.reader);
    assert_int_equal(finish_job(&job), 0);
}

static void a_look_forgets_short_processes(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    struct follower follower = follower_of(&job);
    while (job.ticks < HOUR / 15) {
        for (int i = 0; i < 250; i++) {
            struct fl_attrs none = { 0 };
            fl_writer_retire(job.writer, fl_writer_track(job.writer, "process", job.track, none),
                             0);
        }
        run_ticks(&job, 5 * FL_SECOND / TICK);
        follow(&follower, settle(&job));
        assert_in_range(fl_reader_info(follower.reader)->track_count, 1, 5000);
    }
    fl_reader_close(follower.reader);
    assert_int_equal(finish_job(&job), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(what_comes_late_is_in_the_next_window),
        IN_SCRATCH(a_look_reads_no_more_after_hours),
        IN_SCRATCH(a_look_forgets_short_processes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
