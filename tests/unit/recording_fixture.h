/* What the tests of recordings share: a scratch folder, a synthetic job, and a reader's tally. */
#ifndef RECORDING_FIXTURE_H
#define RECORDING_FIXTURE_H
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"
#include "recording/folder.h"
#include "recording/names.h"
#include "recording/reader.h"
#include "recording/writer.h"

#define PATH "test.flood"
#define TICK (100 * FL_MILLISECOND)
#define PATIENCE (60 * FL_SECOND)
#define WALL_ORIGIN (1700000000 * FL_SECOND)
#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

static inline int enter_scratch(void **state)
{
    char path[] = "/tmp/floodline-test-XXXXXX";
    if (!mkdtemp(path))
        return -1;
    *state = strdup(path);
    return chdir(path);
}

static inline int remove_one(const char *path, const struct stat *status, int type, struct FTW *at)
{
    (void)status, (void)type, (void)at;
    return remove(path);
}

static inline int remove_tree(const char *path)
{
    return nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

static inline int leave_scratch(void **state)
{
    int result = chdir("/") || remove_tree(*state);
    free(*state);
    return result;
}

/* SplitMix64's mixing step: a repeatable random number for each input. */
static inline uint64_t scramble(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static inline uint64_t next_random(uint64_t *seed)
{
    return scramble(*seed += UINT64_C(0x9e3779b97f4a7c15));
}

static inline void nap(void)
{
    usleep(200);
}

static const struct fl_column gauge_columns[] = { { "tick", "count", true, false },
                                                  { "noise", "bytes", false, false } };
static const struct fl_layout gauge = { "gauge", gauge_columns, 2 };

static inline int64_t noise_at(int64_t tick)
{
    return (int64_t)(scramble((uint64_t)tick) % 1000000);
}

struct job {
    struct fl_folder folder;
    struct fl_writer *writer;
    uint32_t track;
    int64_t ticks;
    atomic_int warnings;
    char warning[256];
};

static inline void note_warning(void *context, const char *message)
{
    struct job *job = context;
    snprintf(job->warning, sizeof job->warning, "%s", message);
    job->warnings++;
}

static inline void start_stream(struct job *job, int64_t max_size, int64_t wall_origin)
{
    job->writer = fl_writer_open(&(struct fl_writer_options){
        .folder = job->folder.fd,
        .stream = job->folder.stream,
        .max_size = max_size,
        .wall_origin = wall_origin,
        .warn = note_warning,
        .context = job,
    });
    assert_non_null(job->writer);
    job->track = fl_writer_track(job->writer, "job", 0, FL_ATTRS(FL_TEXT("command", "train")));
}

static inline void create_folder(struct job *job, const char *path, int64_t max_size)
{
    struct fl_error error;
    memset(job, 0, sizeof *job);
    assert_int_equal(fl_folder_create(path, max_size, &job->folder, &error), 0);
}

static inline void start_job(struct job *job, const char *path, int64_t max_size)
{
    create_folder(job, path, max_size);
    start_stream(job, max_size, WALL_ORIGIN);
}

/* Time here runs faster than any disk, so the job waits where a recorder would not have to. */
static inline void commit(struct job *job)
{
    fl_writer_commit(job->writer, job->ticks * TICK);
    while (fl_writer_backlogged(job->writer))
        nap();
}

/* Each tick has a row, and every tenth a line. */
static inline void run_ticks(struct job *job, int64_t count)
{
    while (count--) {
        int64_t tick = job->ticks++;
        fl_writer_row(job->writer, job->track, &gauge, tick * TICK,
                      (int64_t[]){ tick, noise_at(tick) });
        char text[32];
        size_t len = (size_t)snprintf(text, sizeof text, "step %" PRId64, tick);
        if (tick % 10 == 0)
            fl_writer_line(job->writer, job->track, tick * TICK, text, len, false);
        if (tick % 2)
            commit(job);
    }
}

static inline int finish_job(struct job *job)
{
    fl_writer_annotate(job->writer, job->track, FL_ATTRS(FL_NUMBER("exit_code", 3)));
    int result = fl_writer_close(job->writer, job->ticks * TICK, PATIENCE);
    fl_close(&job->folder.fd);
    return result;
}

struct path {
    char text[PATH_MAX];
};

static inline struct path file_of(const struct job *job, enum fl_file_kind kind, uint32_t index)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%.999s/%s/%s", job->folder.path, job->folder.run_id,
             fl_file_name(job->folder.stream, kind, index).text);
    return path;
}

static inline int64_t size_of(const char *path)
{
    struct stat status;
    return stat(path, &status) ? -1 : status.st_size;
}

static inline struct fl_reader *open_run(const char *path)
{
    struct fl_reader *reader;
    struct fl_error error;
    if (fl_reader_open(path, NULL, &reader, &error))
        fail_msg("%s", error.text);
    return reader;
}

/* What can be read of a job made by run_ticks. All that is delivered is checked to be true. */
struct tally {
    int64_t rows, lines, last_tick, last_line, exit_code, thinned_until;
    enum fl_stream_state state;
    uint64_t lost;
    size_t damage_count;
    char damage[512];
};

static inline void tally_rows(void *context, const struct fl_rows *rows)
{
    struct tally *tally = context;
    const int64_t *ticks = fl_rows_column(rows, "tick"), *noise = fl_rows_column(rows, "noise");
    for (size_t i = 0; i < rows->count; i++) {
        assert_true(ticks[i] > tally->last_tick);
        assert_int_equal(rows->times[i], ticks[i] * TICK);
        if (rows->times[i] > tally->thinned_until) {
            assert_int_equal(noise[i], noise_at(ticks[i]));
            tally->rows++;
        }
        tally->last_tick = ticks[i];
    }
}

static inline void tally_line(void *context, const struct fl_line *line)
{
    struct tally *tally = context;
    int64_t tick = strtoll(line->text + strlen("step "), NULL, 10);
    assert_true(tick > tally->last_line);
    assert_int_equal(line->time, tick * TICK);
    tally->last_line = tick;
    tally->lines++;
}

static inline struct tally read_job(const char *path)
{
    struct fl_reader *reader = open_run(path);
    const struct fl_run_info *info = fl_reader_info(reader);
    assert_int_equal(info->stream_count, 1);
    struct tally tally = { .last_tick = -1, .last_line = -1, .exit_code = FL_UNKNOWN };
    tally.thinned_until = info->streams[0].thinned_until;
    struct fl_visitor visitor = { .rows = tally_rows, .line = tally_line, .context = &tally };
    assert_int_equal(fl_reader_scan(reader, &visitor), 0);
    if (info->track_count)
        tally.exit_code = fl_attrs_number(info->tracks[0]->attrs, "exit_code");
    tally.state = info->streams[0].state;
    tally.lost = info->lost_events;
    tally.damage_count = info->damage_count;
    snprintf(tally.damage, sizeof tally.damage, "%s", info->damage_count ? info->damage[0] : "");
    fl_reader_close(reader);
    return tally;
}

static inline struct tally await_tick(int64_t tick)
{
    int64_t deadline = fl_now() + PATIENCE;
    struct tally tally;
    while ((tally = read_job(PATH)).last_tick < tick) {
        assert_true(fl_now() < deadline);
        nap();
    }
    return tally;
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in '%s'", part, text);
}

static inline void assert_whole(struct tally tally)
{
    assert_string_equal(tally.damage, "");
    assert_int_equal(tally.lost, 0);
}
#endif
