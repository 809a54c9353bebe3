/* Stacks, samples and the heap, from the writer to the reader. */
#include "stack_fixture.h"

static struct heap_job job;
static struct heap_seen seen;

static void assert_moment_true(struct heap_seen *so_far, int process)
{
    for (int site = 0; site < job.site_count; site++)
        assert_int_equal(so_far->bytes[process][site],
                         bytes_at(&job, process, site, so_far->time[process] / TICK));
}

static void every_moment_comes_back(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        start_heap_job(&job, seed, 8 + (int)(scramble(seed) % 200), FL_GIB);
        run_heap_ticks(&job, 1 + (int64_t)(scramble(~seed) % 400));
        assert_int_equal(finish_heap_job(&job), 0);
        read_heap_job(&seen, &job, assert_moment_true);
        assert_true(ends_right(&seen, job.site_count));
        assert_int_equal(seen.samples, PROCESSES * job.job.ticks);
        assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
        assert_int_equal(remove_tree(PATH), 0);
    }
}

static void a_commit_is_enough(void **state)
{
    (void)state;
    start_heap_job(&job, 7, 100, FL_GIB);
    for (int round = 0; round < 12; round++) {
        run_heap_ticks(&job, 22);
        name_frames(&job, true);
        run_ticks(&job.job, 2);
        await_tick(job.job.ticks - 1);
        read_heap_job(&seen, &job, assert_moment_true);
        assert_true(ends_right(&seen, job.site_count));
        assert_int_equal(seen.unnamed + (int64_t)seen.lost, 0);
    }
    assert_int_equal(finish_heap_job(&job), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(every_moment_comes_back),
        IN_SCRATCH(a_commit_is_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
