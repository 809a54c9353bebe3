#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/units.h"
#include "recording/output_ring.h"

static struct fl_output_ring *ring;
static struct fl_output_chunk chunk;

static int create_ring(void **state)
{
    (void)state;
    ring = fl_output_ring_create();
    return !ring;
}

static int free_ring(void **state)
{
    (void)state;
    fl_output_ring_free(ring);
    return 0;
}

/* A chunk's bytes follow from its time and length, so a torn one shows. */
static bool put(size_t len, int64_t time)
{
    memset(fl_output_ring_reserve(ring), (int)((time + len) & 0xff), len);
    return fl_output_ring_publish(ring, len, time);
}

static bool take_checked(void)
{
    if (!fl_output_ring_take(ring, &chunk))
        return false;
    assert_int_equal((unsigned char)chunk.bytes[0], (chunk.time + chunk.len) & 0xff);
    assert_int_equal(memcmp(chunk.bytes, chunk.bytes + 1, chunk.len - 1), 0);
    return true;
}

static size_t random_length(void)
{
    return 1 + ((size_t)random() % FL_OUTPUT_CHUNK_MAX >> random() % 12);
}

static void chunks_come_in_order(void **state)
{
    (void)state;
    assert_false(take_checked());
    put(5, 10);
    put(0, 15);
    put(FL_OUTPUT_CHUNK_MAX, 20);
    assert_int_equal(fl_output_ring_unread(ring), 5 + FL_OUTPUT_CHUNK_MAX);
    for (int64_t expected = 10; expected <= 20; expected += 10) {
        assert_true(take_checked());
        assert_true(chunk.time == expected && chunk.missed == 0);
    }
    assert_false(take_checked());
    assert_int_equal(fl_output_ring_unread(ring), 0);
}

static void skip_leaves_the_newest(void **state)
{
    (void)state;
    for (int i = 0; i < 10; i++)
        put(100, i);
    fl_output_ring_skip(ring, 250);
    assert_int_equal(fl_output_ring_unread(ring), 300);
    fl_output_ring_skip(ring, 0);
    assert_true(take_checked());
    assert_true(chunk.time == 9 && chunk.missed == 900);
}

/* Each chunk's time is its offset in the output. */
static void every_byte_is_taken_or_counted(void **state)
{
    (void)state;
    srandom(2);
    int64_t written = 0;
    int64_t seen = 0;
    int overflows = 0;
    for (int round = 0; round < 1000; round++) {
        for (long n = random() % (round % 10 ? 8 : 800); n >= 0; n--) {
            size_t len = random_length();
            put(len, written);
            written += (int64_t)len;
        }
        bool skipped = random() % 8 == 0;
        if (skipped)
            fl_output_ring_skip(ring, random_length());
        for (long n = random() % 2 ? 3 : 9999; n > 0 && take_checked(); n--) {
            assert_int_equal(seen + chunk.missed, chunk.time);
            if (chunk.missed && !skipped) {
                assert_true(written - seen > FL_MIB);
                overflows++;
            }
            seen = chunk.time + (int64_t)chunk.len;
        }
    }
    assert_true(overflows > 10);
}

static void a_quiet_job_touches_few_pages_and_wakes_nobody(void **state)
{
    (void)state;
    for (int i = 0; i < 20000; i++) {
        assert_false(put(500, i));
        if (i % 10 == 0)
            while (take_checked())
                assert_int_equal(chunk.missed, 0);
    }
    unsigned char resident[512] = { 0 };
    assert_int_equal(mincore(ring, 2 * FL_MIB, resident), 0);
    int64_t touched = 0;
    for (size_t i = 0; i < sizeof resident; i++)
        touched += (resident[i] & 1) * sysconf(_SC_PAGESIZE);
    assert_true(touched <= 256 * FL_KIB);
}

static void a_flood_wakes_the_reader_each_quarter(void **state)
{
    (void)state;
    int wakes = 0;
    for (int i = 0; i < 1024; i++)
        wakes += put(8192, i);
    assert_int_equal(wakes, 16);
}

static void writers_may_be_killed_and_replaced(void **state)
{
    (void)state;
    enum {
        LEN = 20011
    };
    srandom(3);
    for (int generation = 0; generation < 40; generation++) {
        pid_t writer = fork();
        assert_true(writer >= 0);
        if (writer == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            for (int64_t time = 0;; time++)
                put(LEN, time);
        }
        int64_t previous = -1;
        for (long n = 1 + random() % 300; n > 0; n--) {
            while (!take_checked())
                usleep(50);
            assert_int_equal(chunk.len, LEN);
            assert_int_equal(chunk.missed, (chunk.time - previous - 1) * LEN);
            previous = chunk.time;
        }
        kill(writer, SIGKILL);
        assert_int_equal(waitpid(writer, NULL, 0), writer);
        while (take_checked())
            ;
    }
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, create_ring, free_ring)
    const struct CMUnitTest tests[] = {
        TEST(chunks_come_in_order),
        TEST(skip_leaves_the_newest),
        TEST(every_byte_is_taken_or_counted),
        TEST(a_quiet_job_touches_few_pages_and_wakes_nobody),
        TEST(a_flood_wakes_the_reader_each_quarter),
        TEST(writers_may_be_killed_and_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
