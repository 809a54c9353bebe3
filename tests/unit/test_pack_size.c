#include "recording_fixture.h"

#include "formats/pack/pack.h"
#include "recording/selection.h"

static void a_run_that_is_too_large_is_refused_unread_and_a_part_is_not(void **state)
{
    (void)state;
    struct job job;
    start_job(&job, PATH, 64 * FL_MIB);
    run_ticks(&job, 100);
    assert_int_equal(finish_job(&job), 0);

    struct fl_error error;
    struct fl_reader *reader = open_run(PATH);
    int64_t size = fl_reader_extent(reader, NULL);
    assert_int_equal(fl_pack_check_size(reader, false, size, &error), 0);
    assert_int_equal(fl_pack_check_size(reader, true, size - 1, &error), 0);
    assert_int_equal(fl_pack_check_size(reader, false, size - 1, &error), -EFBIG);
    assert_non_null(strstr(error.text, "--last"));

    struct fl_selection end = { .from.time = FL_UNKNOWN, .to.time = FL_UNKNOWN, .last = FL_SECOND };
    assert_int_equal(fl_reader_select(reader, &end, &error), 0);
    assert_int_equal(fl_pack_check_size(reader, false, size - 1, &error), 0);
    fl_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(a_run_that_is_too_large_is_refused_unread_and_a_part_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
