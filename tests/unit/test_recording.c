/* What is written is what is read. */
#include "recording_fixture.h"

#include <sys/resource.h>

#include "recording/schema.h"

enum {
    COLUMNS = 6,
    ROWS = 5000,
};

static int64_t awkward_value(size_t row, size_t column)
{
    static const int64_t extremes[] = { FL_UNKNOWN, INT64_MIN + 1, -1, 0, 1, INT64_MAX };
    uint64_t random = scramble(row * COLUMNS + column);
    const int64_t values[COLUMNS] = {
        FL_UNKNOWN,
        -42,
        (int64_t)random,
        extremes[random % FL_COUNT(extremes)],
        random % 2 ? FL_UNKNOWN : 0,
        (int64_t)(random % 100) * 4096 + 7,
    };
    return values[column];
}

static void check_awkward_rows(void *context, const struct fl_rows *rows)
{
    size_t *row = context;
    assert_string_equal(rows->layout->name, "awkward");
    assert_string_equal(rows->layout->columns[1].unit, "ns");
    assert_true(rows->layout->columns[1].counter && !rows->layout->columns[0].counter);
    assert_null(fl_rows_column(rows, "absent"));
    for (size_t i = 0; i < rows->count; i++, ++*row) {
        assert_int_equal(rows->times[i], (int64_t)*row * TICK - 5);
        for (size_t column = 0; column < COLUMNS; column++)
            assert_int_equal(fl_rows_values(rows, column)[i], awkward_value(*row, column));
    }
}

static void extreme_and_unknown_values_survive(void **state)
{
    (void)state;
    static const struct fl_column columns[COLUMNS] = {
        { "a", "", false, false }, { "b", "ns", true, false }, { "c", "", false, false },
        { "d", "", false, false }, { "e", "", false, false },  { "f", "", false, false },
    };
    static const struct fl_layout layout = { "awkward", columns, COLUMNS };
    struct job job;
    start_job(&job, PATH, 512 * FL_KIB);
    for (size_t row = 0; row < ROWS; row++, job.ticks++) {
        int64_t values[COLUMNS];
        for (size_t column = 0; column < COLUMNS; column++)
            values[column] = awkward_value(row, column);
        fl_writer_row(job.writer, job.track, &layout, job.ticks * TICK - 5, values);
        if (scramble(row) % 7 == 0)
            commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    assert_true(size_of(file_of(&job, FL_FILE_SEGMENT, 2).text) > 0);
    assert_int_equal(size_of(file_of(&job, FL_FILE_TAIL, 0).text), -1);

    struct fl_reader *reader = open_run(PATH);
    for (int pass = 0; pass < 2; pass++) {
        size_t rows = 0;
        fl_reader_scan(reader,
                       &(struct fl_visitor){ .rows = check_awkward_rows, .context = &rows });
        assert_int_equal(rows, ROWS);
    }
    const struct fl_run_info *info = fl_reader_info(reader);
    assert_int_equal(info->streams[0].state, FL_STREAM_FINISHED);
    assert_int_equal(info->streams[0].last_time, (ROWS - 1) * TICK - 5);
    assert_int_equal(info->lost_events + info->damage_count, 0);
    fl_reader_close(reader);
}

static void print_mark(void *context, const struct fl_mark *mark)
{
    fl_buffer_printf(context, "%zu:%s@%" PRId64 ",%" PRId64 ",%s|", mark->track->stream, mark->name,
                     mark->time, fl_attrs_number(mark->attrs, "sent"),
                     fl_attrs_text(mark->attrs, "by", "nobody"));
}

static void streams_share_the_earliest_clock(void **state)
{
    (void)state;
    struct job early, late = { 0 };
    start_job(&early, PATH, FL_GIB);
    late.folder.fd = dup(early.folder.fd);
    snprintf(late.folder.stream, sizeof late.folder.stream, "0-first");
    start_stream(&late, FL_GIB, WALL_ORIGIN + 1000);
    uint32_t child = fl_writer_track(late.writer, "process", late.track,
                                     FL_ATTRS(FL_TIME("started", 5), FL_TEXT("name", "old"),
                                              FL_NUMBER("rank", FL_UNKNOWN), FL_TEXT("x", NULL)));
    commit(&late);
    fl_writer_annotate(late.writer, child, FL_ATTRS(FL_TEXT("name", "new")));
    fl_writer_mark(late.writer, child, 7, "signal",
                   FL_ATTRS(FL_TIME("sent", 6), FL_TEXT("by", "me")));
    fl_writer_retire(late.writer, child, 0);
    fl_writer_mark(early.writer, early.track, 9, "start", FL_ATTRS(FL_NUMBER("sent", 6)));
    fl_writer_lost(early.writer, 3);
    fl_writer_lost(late.writer, 4);
    assert_int_equal(finish_job(&late) | finish_job(&early), 0);

    struct fl_reader *reader = open_run(PATH);
    const struct fl_run_info *info = fl_reader_info(reader);
    assert_int_equal(info->wall_origin, WALL_ORIGIN);
    assert_int_equal(info->lost_events, 7);
    assert_int_equal(info->track_count, 3);
    const struct fl_track *track = info->tracks[1];
    assert_int_equal(track->index, 1);
    assert_int_equal(track->attrs.count, 2);
    assert_int_equal(fl_attrs_number(track->attrs, "started"), 1005);
    assert_string_equal(fl_attrs_text(track->attrs, "name", ""), "new");
    assert_ptr_equal(fl_reader_track(reader, track, track->parent), info->tracks[0]);
    assert_null(fl_reader_track(reader, info->tracks[2], child));
    struct fl_buffer marks = { 0 };
    fl_reader_scan(reader, &(struct fl_visitor){ .mark = print_mark, .context = &marks });
    assert_string_equal(marks.data, "0:signal@1007,1006,me|1:start@9,6,nobody|");
    fl_buffer_free(&marks);
    fl_reader_close(reader);
}

static void print_line(void *context, const struct fl_line *line)
{
    fl_buffer_printf(context, "%s|", line->text);
}

static struct fl_buffer read_lines(size_t last_lines)
{
    struct fl_buffer text = { 0 };
    struct fl_reader *reader = open_run(PATH);
    fl_reader_scan(reader, &(struct fl_visitor){
                               .line = print_line, .context = &text, .last_lines = last_lines });
    fl_reader_close(reader);
    return text;
}

static void only_the_last_unfinished_line_stays(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    uint32_t other = fl_writer_track(job.writer, "console", job.track, (struct fl_attrs){ 0 });
    fl_writer_line(job.writer, job.track, 0, "ancient", 7, false);
    for (job.ticks = 100; job.ticks < 1000; job.ticks += 30) {
        commit(&job);
        if (job.ticks == 220)
            fl_writer_line(job.writer, other, job.ticks * TICK, "a\0\0b", 4, false);
        if (job.ticks == 520)
            fl_writer_line(job.writer, other, job.ticks * TICK, "prompt", 6, true);
        fl_writer_line(job.writer, job.track, job.ticks * TICK, "50%", 3, true);
    }
    fl_writer_line(job.writer, job.track, job.ticks * TICK, "100%", 4, false);
    assert_int_equal(finish_job(&job), 0);
    struct fl_buffer all = read_lines(0), last = read_lines(2);
    assert_string_equal(all.data, "ancient|a  b|prompt|100%|");
    assert_string_equal(last.data, "a  b|prompt|100%|");
    fl_buffer_free(&all);
    fl_buffer_free(&last);
}

static void advance_busy_process(int64_t *row, uint64_t *seed)
{
    int64_t pages = (int64_t)(next_random(seed) % 512) - 250;
    row[FL_PROCESS_ANON] += pages * 4096;
    row[FL_PROCESS_OWN] = row[FL_PROCESS_ANON];
    row[FL_PROCESS_RSS] = row[FL_PROCESS_ANON] + row[FL_PROCESS_FILE];
    row[FL_PROCESS_HWM] = fl_max(row[FL_PROCESS_HWM], row[FL_PROCESS_RSS]);
    row[FL_PROCESS_CPU_USER] += (int64_t)(8 + next_random(seed) % 3) * 10 * FL_MILLISECOND;
    row[FL_PROCESS_CPU_SYSTEM] += (int64_t)(next_random(seed) % 2) * 10 * FL_MILLISECOND;
    row[FL_PROCESS_MINOR_FAULTS] += (int64_t)(next_random(seed) % 1000);
}

static void a_busy_process_costs_under_12_bytes_a_tick(void **state)
{
    (void)state;
    enum {
        PROCESSES = 9,
        TICKS = 600
    };
    struct job job;
    start_job(&job, PATH, FL_GIB);
    uint64_t seed = 1;
    int64_t rows[PROCESSES][FL_PROCESS_COLUMNS];
    for (size_t i = 0; i < PROCESSES; i++) {
        fl_writer_track(job.writer, "process", job.track, FL_ATTRS(FL_TEXT("command", "python")));
        for (size_t column = 0; column < FL_PROCESS_COLUMNS; column++)
            rows[i][column] = (int64_t)(next_random(&seed) % 100000) * 4096;
    }
    for (; job.ticks < TICKS; job.ticks++) {
        int64_t time = job.ticks * TICK + (int64_t)(next_random(&seed) % 200000);
        for (uint32_t i = 0; i < PROCESSES; i++) {
            advance_busy_process(rows[i], &seed);
            fl_writer_row(job.writer, job.track + 1 + i, &fl_process_layout, time, rows[i]);
        }
        if (job.ticks % 2)
            commit(&job);
    }
    assert_int_equal(finish_job(&job), 0);
    assert_in_range(size_of(file_of(&job, FL_FILE_SEGMENT, 1).text), 1, 12 * PROCESSES * TICKS);
}

static void record_briefly(struct job *job, const char *path)
{
    start_job(job, path, FL_GIB);
    run_ticks(job, 5);
    assert_int_equal(finish_job(job), 0);
}

static void assert_opens(const char *path, const char *run_id, const struct job *job, size_t runs)
{
    struct fl_reader *reader;
    struct fl_error error;
    assert_int_equal(fl_reader_open(path, run_id, &reader, &error), 0);
    assert_string_equal(fl_reader_info(reader)->id, job->folder.run_id);
    assert_int_equal(fl_reader_info(reader)->runs_in_folder, runs);
    fl_reader_close(reader);
}

static void assert_refused(const char *path, const char *run_id, const char *cause)
{
    struct fl_reader *reader;
    struct fl_error error;
    assert_true(fl_reader_open(path, run_id, &reader, &error) < 0);
    assert_contains(error.text, cause);
}

static void runs_are_found_by_age_and_by_id(void **state)
{
    (void)state;
    struct job first, other, second;
    assert_refused(NULL, NULL, "no recording in the working directory");
    record_briefly(&first, "plain/");
    record_briefly(&other, NULL);
    assert_opens(NULL, NULL, &other, 1);
    record_briefly(&second, "plain");
    assert_true(first.folder.made_from && !second.folder.made_from);
    assert_opens(NULL, NULL, &second, 2);
    assert_opens("plain", first.folder.run_id, &first, 2);
    struct path segment = file_of(&first, FL_FILE_SEGMENT, 1);
    assert_refused(segment.text, NULL, "not a recording");
    *strrchr(segment.text, '/') = '\0';
    assert_opens(segment.text, NULL, &first, 1);
    assert_refused("plain", "7", first.folder.run_id);
    assert_refused("absent", NULL, "No such file");
    assert_refused(".", NULL, "not a recording");
}

static void stray_files_are_ignored(void **state)
{
    (void)state;
    struct job job;
    record_briefly(&job, PATH);
    assert_int_equal(mkfifo("pipe.flood", 0600) | mkdir(PATH "/notes", 0700), 0);
    assert_int_equal(mkfifo(file_of(&job, FL_FILE_TAIL, 0).text, 0600), 0);
    assert_int_equal(symlink("../../pipe.flood", file_of(&job, FL_FILE_SEGMENT, 2).text), 0);
    close(creat(file_of(&job, FL_FILE_UNFINISHED_ARCHIVE, 1).text, 0600));
    assert_whole(read_job(NULL));
    assert_refused("pipe.flood", NULL, "not a recording");
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode & 0777;
}

static void folders_are_private_and_leave_nothing_when_refused(void **state)
{
    (void)state;
    struct job job;
    struct fl_error error;
    umask(0);
    record_briefly(&job, "a/b//c");
    assert_int_equal(mode_of("a/b/c"), 0700);
    assert_int_equal(mode_of(file_of(&job, FL_FILE_SEGMENT, 1).text), 0600);

    start_job(&job, "a/x/y", FL_GIB);
    assert_int_equal(mode_of(file_of(&job, FL_FILE_TAIL, 0).text), 0600);
    assert_int_equal(fl_writer_close(job.writer, 0, PATIENCE), 0);
    fl_folder_discard(&job.folder);
    assert_true(size_of("a/x") < 0 && size_of("a") >= 0);

    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1024, limit.rlim_max });
    int result = fl_folder_create("new/x", FL_GIB, &job.folder, &error);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(result, -EFBIG);
    assert_contains(error.text, "ulimit -f");
    assert_int_equal(size_of("new"), -1);

    close(creat("file", 0600));
    assert_int_equal(fl_folder_create("file", FL_GIB, &job.folder, &error), -ENOTDIR);
    assert_int_equal(size_of("file"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(extreme_and_unknown_values_survive),
        IN_SCRATCH(streams_share_the_earliest_clock),
        IN_SCRATCH(only_the_last_unfinished_line_stays),
        IN_SCRATCH(a_busy_process_costs_under_12_bytes_a_tick),
        IN_SCRATCH(runs_are_found_by_age_and_by_id),
        IN_SCRATCH(stray_files_are_ignored),
        IN_SCRATCH(folders_are_private_and_leave_nothing_when_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
