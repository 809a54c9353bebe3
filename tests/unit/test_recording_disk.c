/* Disks that fill, vanish or stall, and streams that reach their maximum size. */
#include "damage_fixture.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>

static void await_warning(struct job *job)
{
    for (int64_t deadline = fl_now() + PATIENCE; !job->warnings; nap())
        assert_true(fl_now() < deadline);
}

static void a_file_size_limit_costs_one_fold_for_each_segment(void **state)
{
    (void)state;
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 16 * FL_KIB, limit.rlim_max });
    struct job job;
    start_job(&job, PATH, FL_GIB);
    while (size_of(file_of(&job, FL_FILE_SEGMENT, 3).text) <= 0 && job.ticks < 10000000)
        run_ticks(&job, 10);
    int result = finish_job(&job);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(result, -EFBIG);
    assert_int_equal(job.warnings, 1);
    assert_contains(job.warning, "File too large");
    struct tally tally = read_job(PATH);
    assert_string_equal(tally.damage, "");
    assert_int_equal(tally.exit_code, 3);
    assert_true(tally.lost > 0 && tally.rows > 2000);
    assert_true(tally.rows + tally.lines + (int64_t)tally.lost >= job.ticks + job.ticks / 10);
}

/* Mounts a small tmpfs in a mount namespace of our own, or skips the test. */
static void enter_small_disk(void)
{
    assert_int_equal(mkdir("disk", 0700), 0);
    if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("tmpfs", "disk", "tmpfs", 0, "size=256k"))
        skip();
    assert_int_equal(chdir("disk"), 0);
}

static void leave_small_disk(void)
{
    assert_int_equal(chdir(".."), 0);
    assert_int_equal(umount2("disk", MNT_DETACH), 0);
}

static void fill_disk(void)
{
    static const char zeros[4096];
    int fd = open("filler", O_WRONLY | O_CREAT | O_APPEND, 0600);
    while (write(fd, zeros, sizeof zeros) > 0)
        continue;
    close(fd);
}

static void a_full_disk_is_refused_or_outlived(void **state)
{
    (void)state;
    enter_small_disk();
    struct job job;
    start_job(&job, PATH, FL_GIB);
    assert_true(job.folder.in_memory);
    fill_disk();
    struct fl_folder other;
    struct fl_error error;
    assert_int_equal(fl_folder_create("other", FL_GIB, &other, &error), -ENOSPC);
    assert_int_equal(size_of("other"), -1);

    run_ticks(&job, 550);
    await_warning(&job);
    run_ticks(&job, 110);
    /* The tail still takes the newest data, and the definitions that the segment never got. */
    for (int64_t deadline = fl_now() + PATIENCE; read_job(PATH).last_tick < 659; nap()) {
        assert_true(fl_now() < deadline);
        commit(&job);
    }
    assert_int_equal(unlink("filler"), 0);
    run_ticks(&job, 340);
    assert_int_equal(finish_job(&job), -ENOSPC);
    struct tally tally = read_job(PATH);
    assert_int_equal(job.warnings, 1);
    assert_string_equal(tally.damage, "");
    assert_int_equal(tally.state, FL_STREAM_FINISHED);
    assert_int_equal(tally.last_tick, 999);
    /* A new segment may bring back one lost row, as the row that it carries. */
    assert_in_range(tally.rows + tally.lines + (int64_t)tally.lost, 1100, 1101);
    leave_small_disk();
}

static void the_end_of_the_job_survives_a_full_disk(void **state)
{
    (void)state;
    enter_small_disk();
    struct job job;
    start_job(&job, PATH, FL_GIB);
    fill_disk();
    run_ticks(&job, 550);
    assert_int_equal(finish_job(&job), -ENOSPC);
    struct tally tally = read_job(PATH);
    assert_int_equal(tally.state, FL_STREAM_ABANDONED);
    assert_int_equal(tally.exit_code, 3);
    assert_int_equal(tally.last_tick, 549);
    assert_int_equal(tally.rows + tally.lines + (int64_t)tally.lost, 605);
    leave_small_disk();
}

static void a_deleted_folder_gives_one_warning(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, FL_GIB);
    run_ticks(&job, 150);
    await_tick(149);
    assert_int_equal(remove_tree(PATH), 0);
    run_ticks(&job, 500);
    assert_int_equal(finish_job(&job), -ENOENT);
    assert_int_equal(job.warnings, 1);
}

static void a_stalled_disk_costs_data_but_no_waiting(void **state)
{
    (void)state;
    struct job job;
    struct path tail = start_stalled(&job, FL_GIB);
    int64_t lines = 0;
    for (; lines < 200000; lines++) {
        char text[96];
        size_t len = (size_t)snprintf(text, sizeof text, "step %-80" PRId64, lines);
        fl_writer_line(job.writer, job.track, lines * TICK, text, len, false);
    }
    assert_true(fl_writer_backlogged(job.writer));
    int fifo = open(tail.text, O_RDONLY | O_NONBLOCK);
    finish_job(&job);
    close(fifo);
    assert_int_equal(job.warnings, 1);
    assert_contains(job.warning, "stalled");
    struct tally tally = read_job(PATH);
    assert_true(tally.lost > 0);
    assert_int_equal(tally.lines + (int64_t)tally.lost, lines);
}

static void closing_gives_up_on_a_stalled_disk(void **state)
{
    (void)state;
    static struct job job; /* the abandoned thread outlives the test */
    start_stalled(&job, FL_GIB);
    assert_int_equal(fl_writer_close(job.writer, 0, 50 * FL_MILLISECOND), -ETIMEDOUT);
    assert_int_equal(job.warnings, 1);
}

enum {
    RANKS = 8,
    LONG_TICKS = 120000,
    SPIKE_TICK = 12345,
    SPIKE = 2000000000,
    DIP = -5,
    LAST_WHOLE_TICKS = 600,
};

struct long_run {
    int64_t thinned_until, peak, peak_time, floor, recent_rows, marks, lines;
    int64_t last_tick[RANKS];
};

static void survey_rows(void *context, const struct fl_rows *rows)
{
    struct long_run *run = context;
    int64_t rank = fl_attrs_number(rows->track->attrs, "rank");
    const int64_t *ticks = fl_rows_column(rows, "tick"), *noise = fl_rows_column(rows, "noise");
    for (size_t i = 0; rank != FL_UNKNOWN && i < rows->count; i++) {
        assert_true(ticks[i] >= run->last_tick[rank]);
        assert_int_equal(rows->times[i], ticks[i] * TICK);
        run->last_tick[rank] = ticks[i];
        run->peak_time = noise[i] > run->peak ? rows->times[i] : run->peak_time;
        run->peak = fl_max(run->peak, noise[i]);
        run->floor = fl_min(run->floor, noise[i]);
        run->recent_rows += ticks[i] >= LONG_TICKS - LAST_WHOLE_TICKS;
    }
}

static void survey_mark(void *context, const struct fl_mark *mark)
{
    struct long_run *run = context;
    run->marks += mark->time == 0;
}

static void survey_line(void *context, const struct fl_line *line)
{
    struct long_run *run = context;
    run->lines += line->time < run->thinned_until;
}

static int64_t folder_size(int folder)
{
    int64_t total = 0;
    DIR *listing = fl_list_folder(folder);
    for (struct fl_file_id id; fl_next_stream_file(listing, &id);) {
        struct stat status;
        if (fstatat(folder, fl_file_name(id.stream, id.kind, id.index).text, &status, 0) == 0)
            total += status.st_size;
    }
    closedir(listing);
    return total;
}

static void record_long_tick(struct job *job)
{
    int64_t tick = job->ticks, time = tick * TICK;
    for (uint32_t rank = 0; rank < RANKS; rank++) {
        int64_t value = noise_at(tick * RANKS + rank);
        if (rank == 5 && (tick == SPIKE_TICK || tick == SPIKE_TICK + 1))
            value = tick == SPIKE_TICK ? SPIKE : DIP;
        fl_writer_row(job->writer, job->track + 1 + rank, &gauge, time, (int64_t[]){ tick, value });
    }
    if (tick % 10)
        return;
    uint32_t brief = fl_writer_track(job->writer, "process", job->track,
                                     FL_ATTRS(FL_NUMBER("born", tick), FL_TEXT("command", "cc1")));
    fl_writer_row(job->writer, brief, &gauge, time, (int64_t[]){ tick, noise_at(tick) });
    fl_writer_retire(job->writer, brief, tick == 500 ? SPIKE : noise_at(tick));
    fl_writer_mark(job->writer, job->track, time, "epoch", FL_ATTRS(FL_NUMBER("n", tick)));
    fl_writer_line(job->writer, job->track, time, "loss 0.25", 9, false);
    commit(job);
}

static void assert_the_last_minutes_are_whole(const struct job *job)
{
    struct fl_reader *reader = open_run(PATH);
    int64_t thinned_until = fl_reader_info(reader)->streams[0].thinned_until;
    assert_true(thinned_until <= (job->ticks - 2 * (int64_t)LAST_WHOLE_TICKS) * TICK);
    fl_reader_close(reader);
}

static void thinning_keeps_the_spike_and_the_last_minute(void **state)
{
    (void)state;
    const int64_t max_size = 256 * FL_KIB;
    struct job job;
    start_job(&job, PATH, max_size);
    for (int64_t rank = 0; rank < RANKS; rank++)
        fl_writer_track(job.writer, "process", job.track, FL_ATTRS(FL_NUMBER("rank", rank)));
    for (; job.ticks < LONG_TICKS; job.ticks++) {
        record_long_tick(&job);
        if (job.ticks % 100 == 0)
            assert_in_range(folder_size(job.folder.fd), 1, max_size);
        if (job.ticks % 100 == 0 && job.ticks > LONG_TICKS - 10 * LAST_WHOLE_TICKS)
            assert_the_last_minutes_are_whole(&job);
    }
    assert_int_equal(finish_job(&job), 0);

    struct fl_reader *reader = open_run(PATH);
    const struct fl_run_info *info = fl_reader_info(reader);
    struct long_run run = { .thinned_until = info->streams[0].thinned_until };
    fl_reader_scan(reader, &(struct fl_visitor){ .rows = survey_rows,
                                                 .mark = survey_mark,
                                                 .line = survey_line,
                                                 .context = &run });
    int64_t resolution = info->streams[0].thinned_resolution;
    assert_int_equal(info->lost_events + info->damage_count, 0);
    assert_true(run.thinned_until > LONG_TICKS / 2 * TICK);
    assert_in_range(run.thinned_until / resolution, 16, 1000);
    assert_int_equal(run.peak, SPIKE);
    assert_int_equal(run.floor, DIP);
    assert_true(llabs(run.peak_time - SPIKE_TICK * TICK) < resolution);
    assert_int_equal(run.recent_rows, RANKS * LAST_WHOLE_TICKS);
    assert_int_equal(run.marks, 1);
    assert_in_range(run.lines, 16, run.thinned_until / resolution + 1);
    assert_in_range(info->track_count, RANKS + 2, LONG_TICKS / 100);
    bool important_kept = false;
    for (size_t i = 0; i < info->track_count; i++)
        important_kept |= fl_attrs_number(info->tracks[i]->attrs, "born") == 500;
    assert_true(important_kept);
    fl_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_file_size_limit_costs_one_fold_for_each_segment),
        IN_SCRATCH(a_full_disk_is_refused_or_outlived),
        IN_SCRATCH(the_end_of_the_job_survives_a_full_disk),
        IN_SCRATCH(a_deleted_folder_gives_one_warning),
        IN_SCRATCH(a_stalled_disk_costs_data_but_no_waiting),
        IN_SCRATCH(thinning_keeps_the_spike_and_the_last_minute),
        IN_SCRATCH(closing_gives_up_on_a_stalled_disk),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
