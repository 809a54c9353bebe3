/* A spooled stream's copy, as a reader finds it between shipments. */
#include "recording/shipping.h"
#include "recording_fixture.h"

#define SPOOL "spool.flood"

static int count_files(int folder)
{
    int count = -2;
    DIR *listing = fl_list_folder(folder);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

static struct fl_shipping begin_shipping(const struct job *job)
{
    struct fl_folder shared;
    struct fl_error error;
    assert_int_equal(fl_folder_join(PATH, NULL, &shared, &error), 0);
    return (struct fl_shipping){ .from = dup(job->folder.fd),
                                 .to = shared.fd,
                                 .stream = job->folder.stream };
}

static void the_copy_is_whole_while_the_stream_grows_and_is_thinned(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, SPOOL, FL_MIN_MAX_SIZE);
    struct fl_shipping shipping = begin_shipping(&job);
    uint64_t seed = 1;
    int64_t last_tick = -1;
    for (int round = 0; round < 60; round++) {
        run_ticks(&job, 2 + (int64_t)(next_random(&seed) % 1200));
        if (round % 17 == 16) /* as another process would take over */
            shipping.closed = shipping.archived = 0;
        int result = fl_ship(&shipping, round % 3 ? FL_SHIP_FOLDED : FL_SHIP_ALL);
        assert_true(result == 0 || result == -EAGAIN);
        struct tally tally = read_job(PATH);
        assert_whole(tally);
        assert_true(!tally.rows || tally.state == FL_STREAM_GROWING);
        assert_true(tally.last_tick >= last_tick - 100); /* a tail's HEAD replaces its data */
        last_tick = tally.last_tick;
    }
    assert_true(last_tick > job.ticks / 2);
    assert_int_equal(finish_job(&job), 0);
    assert_int_equal(fl_ship(&shipping, FL_SHIP_LAST), 0);
    struct tally copy = read_job(PATH), original = read_job(SPOOL);
    assert_whole(copy);
    assert_int_equal(copy.state, FL_STREAM_FINISHED);
    assert_true(copy.thinned_until > 0);
    assert_int_equal(copy.rows, original.rows);
    assert_int_equal(copy.last_tick, job.ticks - 1);
    assert_int_equal(count_files(shipping.to), count_files(shipping.from));
}

static void a_copy_that_differs_from_its_segment_is_replaced(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, SPOOL, FL_GIB);
    struct fl_shipping shipping = begin_shipping(&job);
    run_ticks(&job, 500);
    assert_int_equal(finish_job(&job), 0);
    int fd = openat(shipping.to, fl_file_name(job.folder.stream, FL_FILE_SEGMENT, 1).text,
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(ftruncate(fd, 200), 0);
    close(fd);
    assert_int_equal(fl_ship(&shipping, FL_SHIP_LAST), 0);
    assert_whole(read_job(PATH));
    assert_int_equal(read_job(PATH).rows, 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(the_copy_is_whole_while_the_stream_grows_and_is_thinned),
        IN_SCRATCH(a_copy_that_differs_from_its_segment_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
