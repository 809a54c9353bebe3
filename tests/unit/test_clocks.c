/* Hosts with wrong clocks, written by the real writer from one true time. */
#include "recording/selection.h"
#include "recording_fixture.h"

#define DAY (86400 * FL_SECOND)

enum {
    MOST_HOSTS = 4,
    STEPS = 150,
};

struct host {
    struct fl_writer *writer;
    uint32_t host, process;
    int64_t start; /* in true time */
    int64_t ahead; /* then */
    double gain;
};

static struct fl_folder folder;

static void begin_run(void)
{
    struct fl_error error;
    remove_tree(PATH);
    assert_int_equal(fl_folder_join(PATH, NULL, &folder, &error), 0);
}

static int64_t own_time(const struct host *host, int64_t time)
{
    return time - host->start + (int64_t)(host->gain * (double)(time - host->start));
}

static void begin_stream(struct host *host, int number, const char *name, int64_t max_size)
{
    snprintf(folder.stream, sizeof folder.stream, "s%d", number);
    assert_int_equal(fl_folder_reserve_tail(&folder, max_size), 0);
    host->writer = fl_writer_open(
        &(struct fl_writer_options){ .folder = folder.fd,
                                     .stream = folder.stream,
                                     .max_size = max_size,
                                     .wall_origin = WALL_ORIGIN + host->start + host->ahead });
    host->host = fl_writer_track(host->writer, "host", 0,
                                 FL_ATTRS(FL_TEXT("name", name ? name : folder.stream)));
    host->process =
        fl_writer_track(host->writer, "process",
                        fl_writer_track(host->writer, "job", host->host, (struct fl_attrs){ 0 }),
                        FL_ATTRS(FL_NUMBER("rank", number)));
}

static struct fl_reader *end_run(struct host *hosts, int count)
{
    for (int i = 0; i < count; i++)
        assert_int_equal(fl_writer_close(hosts[i].writer, 0, PATIENCE), 0);
    fl_close(&folder.fd);
    return open_run(PATH);
}

static int64_t between(uint64_t *seed, int64_t least, int64_t most)
{
    return least + (int64_t)(next_random(seed) % (uint64_t)(most - least + 1));
}

/* Every datum carries its true time. */
struct check {
    const struct fl_run_info *run;
    const char *column; /* only a counter stays true when thinned, and only a gauge in a window */
    int64_t worst, rows, others;
};

static void check_time(struct check *check, int64_t time, int64_t truth)
{
    int64_t date = check->run->wall_origin + time;
    check->worst = fl_max(check->worst, llabs(date - WALL_ORIGIN - truth));
    check->others++;
}

static void check_rows(void *context, const struct fl_rows *rows)
{
    struct check *check = context;
    for (size_t i = 0; i < rows->count; i++)
        check_time(check, rows->times[i], fl_rows_column(rows, check->column)[i]);
    check->rows += (int64_t)rows->count;
}

static void check_mark(void *context, const struct fl_mark *mark)
{
    check_time(context, mark->time, fl_attrs_number(mark->attrs, "truth"));
    check_time(context, fl_attrs_number(mark->attrs, "since"),
               fl_attrs_number(mark->attrs, "truth"));
}

static void check_line(void *context, const struct fl_line *line)
{
    check_time(context, line->time, strtoll(line->text, NULL, 10));
}

static void check_spans(void *context, const struct fl_spans *spans)
{
    for (size_t i = 0; i < spans->attrs_count; i++) {
        const struct fl_span *span = &spans->items[spans->attrs[i].span];
        check_time(context, span->begin + span->duration,
                   fl_attrs_number(spans->attrs[i].attrs, "truth"));
    }
}

static void check_sample(void *context, const struct fl_track *process,
                         const struct fl_sample *sample, const struct fl_stack *stack)
{
    (void)process, (void)stack;
    check_time(context, sample->time, sample->tid);
}

static struct check check_run(struct fl_reader *reader, const char *column)
{
    struct check check = { .run = fl_reader_info(reader), .column = column };
    assert_int_equal(fl_reader_scan(reader, &(struct fl_visitor){ .rows = check_rows,
                                                                  .mark = check_mark,
                                                                  .line = check_line,
                                                                  .spans = check_spans,
                                                                  .sample = check_sample,
                                                                  .context = &check }),
                     0);
    for (size_t i = 0; i < check.run->track_count; i++) {
        struct fl_attrs attrs = check.run->tracks[i]->attrs;
        if (fl_attrs_number(attrs, "end") != FL_UNKNOWN)
            check_time(&check, fl_attrs_number(attrs, "end"), fl_attrs_number(attrs, "truth"));
    }
    return check;
}

static void write_row(const struct host *host, int64_t truth)
{
    fl_writer_row(host->writer, host->process, &gauge, own_time(host, truth),
                  (int64_t[]){ truth, truth });
}

static void write_one_of_each(const struct host *host, int64_t truth)
{
    struct fl_writer *writer = host->writer;
    int64_t time = own_time(host, truth);
    struct fl_attr stamp = FL_NUMBER("truth", truth);
    char text[32];
    fl_writer_mark(writer, host->process, time, "mark", FL_ATTRS(stamp, FL_TIME("since", time)));
    fl_writer_line(writer, host->process, time, text,
                   (size_t)snprintf(text, sizeof text, "%" PRId64, truth), false);
    uint32_t scope = fl_writer_scope(writer, &(struct fl_scope){ "all", "", "", 0, FL_ORIGIN_API });
    fl_writer_span_with(writer, host->process,
                        &(struct fl_span){ .duration = time, .scope = scope }, FL_ATTRS(stamp));
    fl_writer_sample(writer, host->process,
                     &(struct fl_sample){ .time = time, .tid = truth, .reason = FL_SAMPLE_DUMP },
                     0);
    fl_writer_annotate(writer, host->process, FL_ATTRS(stamp, FL_TIME("end", time)));
}

/* A week of readings every 20 minutes, some of them slow, against a source that is set midway. */
static void write_week(struct host *host, uint64_t *seed, enum fl_clock_source source,
                       int64_t source_ahead, int64_t step)
{
    for (int64_t time = host->start; time <= 7 * DAY; time += 1200 * FL_SECOND) {
        int64_t doubt = FL_MILLISECOND * (between(seed, 0, 9) ? 2 : 900);
        int64_t ahead = host->start + host->ahead + own_time(host, time) - time - source_ahead;
        fl_writer_clock(host->writer, own_time(host, time),
                        ahead + (time < 3 * DAY ? step : 0) + between(seed, -doubt, doubt), doubt,
                        source);
        write_row(host, time);
        if (between(seed, 0, 20) == 0)
            write_one_of_each(host, time);
        fl_writer_commit(host->writer, own_time(host, time));
        while (fl_writer_backlogged(host->writer))
            nap();
    }
}

static void drifting_clocks_are_followed_for_a_week(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 4; round++) {
        struct host hosts[3] = { 0 };
        bool served = round % 2;
        int64_t max_size = round < 2 ? FL_GIB : FL_MIN_MAX_SIZE;
        begin_run();
        for (int i = 0; i < 3; i++) {
            /* The first is the middle one, whose dates count when the server's are wrong. */
            if (i)
                hosts[i] =
                    (struct host){ .start = between(&seed, 0, 60) * FL_SECOND,
                                   .ahead = (i == 1 ? 1 : -1) * between(&seed, 99, 999) * FL_SECOND,
                                   .gain = (double)between(&seed, -80, 80) * 1e-6 };
            begin_stream(&hosts[i], i, NULL, max_size);
            fl_writer_annotate(hosts[i].writer, hosts[i].host,
                               FL_ATTRS(FL_NUMBER("server_time", served)));
            write_week(&hosts[i], &seed, served ? FL_CLOCK_FILE_SERVER : FL_CLOCK_ROUND_TRIP,
                       served ? DAY : 0, served ? 300 * FL_SECOND : 0);
        }
        struct fl_reader *reader = end_run(hosts, 3);
        const struct fl_stream_info *streams = fl_reader_info(reader)->streams;
        assert_int_equal(streams[1].thinned_until != FL_UNKNOWN, max_size == FL_MIN_MAX_SIZE);
        assert_string_equal(streams[1].clock.source, served ? "file_server" : "round_trip");
        assert_in_range(streams[1].clock.uncertainty, FL_MILLISECOND, 50 * FL_MILLISECOND);
        int64_t gained = own_time(&hosts[1], 7 * DAY) - 7 * DAY + hosts[1].start;
        assert_in_range(llabs(streams[1].clock.drift - gained), 0, FL_SECOND / 2);
        struct check all = check_run(reader, "tick");
        assert_true(all.others > all.rows && all.rows > 100);
        assert_in_range(all.worst, 0, 20 * FL_MILLISECOND);
        fl_reader_close(reader);
    }
}

static void a_window_is_cut_on_the_corrected_clock(void **state)
{
    (void)state;
    struct host host = { .ahead = 100 * FL_SECOND, .gain = 9e-4 };
    uint64_t seed = 2;
    begin_run();
    begin_stream(&host, 0, NULL, FL_GIB);
    for (int64_t time = 0; time <= DAY; time += 20 * FL_SECOND) {
        fl_writer_clock(host.writer, own_time(&host, time),
                        host.ahead + own_time(&host, time) - time, between(&seed, 0, 9), 0);
        write_row(&host, time);
        if (time < 2000 * FL_SECOND)
            fl_writer_commit(host.writer, own_time(&host, time));
    }
    struct fl_reader *reader = end_run(&host, 1);
    struct fl_selection window = { .from.time = 990 * FL_SECOND,
                                   .to.time = 1110 * FL_SECOND,
                                   .last = FL_UNKNOWN };
    assert_int_equal(fl_reader_select(reader, &window, &(struct fl_error){ "" }), 0);
    struct check check = check_run(reader, "noise");
    assert_int_equal(check.rows, 1 + 6); /* the first is held from 10 s before */
    assert_in_range(check.worst, 10 * FL_SECOND - TICK, 10 * FL_SECOND + TICK);
    fl_reader_close(reader);
}

/* chrony removes an error of 2 s in half a minute, and the monotonic clock goes along. */
static void a_quick_slew_is_not_taken_for_a_step(void **state)
{
    (void)state;
    for (int64_t sign = -1; sign <= 1; sign += 2) {
        struct host host = { 0 };
        begin_run();
        begin_stream(&host, 0, NULL, FL_GIB);
        for (int64_t time = 0; time <= 1200 * FL_SECOND; time += 60 * FL_SECOND) {
            int64_t gained = time > 600 * FL_SECOND ? sign * 2 * FL_SECOND : 0;
            fl_writer_clock(host.writer, time + gained, gained, FL_MILLISECOND,
                            FL_CLOCK_ROUND_TRIP);
            fl_writer_row(host.writer, host.process, &gauge, time + gained,
                          (int64_t[]){ time, time });
            fl_writer_commit(host.writer, time + gained);
        }
        struct fl_reader *reader = end_run(&host, 1);
        int64_t uncertainty = fl_reader_info(reader)->streams[0].clock.uncertainty;
        assert_in_range(check_run(reader, "noise").worst, 0, uncertainty);
        assert_in_range(uncertainty, FL_MILLISECOND, 2 * FL_MILLISECOND);
        fl_reader_close(reader);
    }
}

static void files_that_hosts_date_themselves_give_way_to_ntp(void **state)
{
    (void)state;
    struct host hosts[2] = { 0 };
    begin_run();
    for (int i = 0; i < 2; i++) {
        begin_stream(&hosts[i], i, NULL, FL_GIB);
        fl_writer_clock(hosts[i].writer, 0, 0, FL_MILLISECOND, FL_CLOCK_FILE_SERVER);
        fl_writer_clock(hosts[i].writer, 0, i * FL_SECOND + 1000, TICK, FL_CLOCK_NTP);
    }
    struct fl_reader *reader = end_run(hosts, 2);
    const struct fl_stream_info *streams = fl_reader_info(reader)->streams;
    assert_string_equal(streams[0].clock.source, "ntp");
    assert_int_equal(streams[0].clock.offset, 0);
    assert_int_equal(streams[1].clock.offset, FL_SECOND + 1000);
    fl_reader_close(reader);
}

static void streams_of_one_host_share_its_clock_across_a_step(void **state)
{
    (void)state;
    struct host hosts[2] = { { .ahead = 7 * FL_SECOND }, { .start = DAY, .ahead = -DAY / 2 } };
    begin_run();
    for (int i = 0; i < 2; i++) {
        begin_stream(&hosts[i], i, "node", FL_GIB);
        fl_writer_annotate(hosts[i].writer, hosts[i].host,
                           FL_ATTRS(FL_NUMBER("monotonic_origin", 12345 + hosts[i].start)));
        write_row(&hosts[i], hosts[i].start + TICK);
    }
    fl_writer_clock(hosts[1].writer, 0, hosts[1].ahead, 0, FL_CLOCK_ROUND_TRIP);
    struct fl_reader *reader = end_run(hosts, 2);
    struct check check = check_run(reader, "noise");
    assert_int_equal(check.rows, 2);
    assert_int_equal(check.worst, 0);
    fl_reader_close(reader);
}

struct training {
    const char *scope;
    bool together;  /* each step ends for all at once */
    int64_t jitter; /* of a step's length */
    int missed;     /* the steps that the second host has no record of */
    bool skewed;
    bool found; /* what is expected of the reader */
};

/* The second host is a straggler, and the third always finishes first. */
static void write_training(struct host *hosts, const struct training *training, uint64_t *seed)
{
    int64_t ends[MOST_HOSTS];
    for (int i = 0; i < MOST_HOSTS; i++)
        ends[i] = FL_SECOND + (training->together ? 0 : between(seed, 0, 5 * FL_SECOND));
    for (int step = 0; step < STEPS; step++) {
        int64_t common = between(seed, 0, training->jitter);
        for (int i = 0; i < MOST_HOSTS; i++) {
            ends[i] +=
                2 * TICK + (training->together ? common : between(seed, 0, training->jitter));
            int64_t end = ends[i] - (i == 2) * 3 * FL_MILLISECOND + between(seed, 0, 100000);
            int64_t stay = i == 1 ? 5 * FL_MILLISECOND : TICK;
            struct fl_span span = {
                .begin = own_time(&hosts[i], end - stay),
                .duration = stay,
                .scope =
                    fl_writer_scope(hosts[i].writer, &(struct fl_scope){ training->scope, "", "", 0,
                                                                         FL_ORIGIN_API }),
            };
            if (i != 1 || step >= training->missed)
                fl_writer_spans(hosts[i].writer, hosts[i].process, &span, 1);
        }
    }
}

static void common_events_correct_clocks_and_nothing_else(void **state)
{
    (void)state;
    static const struct training trainings[] = {
        { "dist.all_reduce", true, TICK / 2, 0, true, true },
        { "MPI_Barrier", true, 0, 0, true, true },
        { "backward", true, TICK / 2, 20, true, true },
        { "train_step", true, TICK / 2, 100, true, true },
        { "all_reduce", true, TICK / 2, 7, false, false },
        { "all_reduce", true, 0, 7, false, false }, /* even steps fit any pairing */
        { "all_reduce", true, FL_MILLISECOND / 4, 100, false, false },
        { "step", false, TICK / 2, 0, false, false },
        { "step", false, 0, 0, false, false },
        { "load", true, TICK / 2, 0, true, false },
    };
    for (uint64_t round = 0, seed = 3; round < 5 * FL_COUNT(trainings); round++) {
        const struct training *training = &trainings[round % FL_COUNT(trainings)];
        struct host hosts[MOST_HOSTS] = { 0 };
        begin_run();
        for (int i = 0; i < MOST_HOSTS; i++) {
            hosts[i].start = between(&seed, 0, TICK);
            /* Whole steps, which periodic ones would hide. */
            hosts[i].ahead =
                training->skewed && i % 2 ? between(&seed, 1, 40) * 2 * TICK * (2 - i) : 0;
            begin_stream(&hosts[i], i, NULL, FL_GIB);
        }
        write_training(hosts, training, &seed);
        struct fl_reader *reader = end_run(hosts, MOST_HOSTS);
        for (int i = 0; i < MOST_HOSTS; i++) {
            const struct fl_clock_offset *clock = &fl_reader_info(reader)->streams[i].clock;
            if (!training->found || !hosts[i].ahead) {
                assert_int_equal(clock->offset, 0);
                continue;
            }
            assert_string_equal(clock->source, "common_events");
            assert_in_range(llabs(clock->offset - hosts[i].ahead), 0, FL_MILLISECOND);
            assert_in_range(clock->uncertainty, llabs(clock->offset - hosts[i].ahead), 2 * TICK);
        }
        fl_reader_close(reader);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(drifting_clocks_are_followed_for_a_week),
        IN_SCRATCH(a_window_is_cut_on_the_corrected_clock),
        IN_SCRATCH(a_quick_slew_is_not_taken_for_a_step),
        IN_SCRATCH(files_that_hosts_date_themselves_give_way_to_ntp),
        IN_SCRATCH(streams_of_one_host_share_its_clock_across_a_step),
        IN_SCRATCH(common_events_correct_clocks_and_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
