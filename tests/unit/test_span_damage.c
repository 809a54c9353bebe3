/* Spans and totals that were cut, corrupted or crafted. */
#include "span_fixture.h"

#include "recording/span_format.h"
#include "recording/totals_block.h"

static void damage_costs_two_events_for_each_span(void **state)
{
    (void)state;
    struct program program = { .scope_count = 4, .noted_in_100 = 5 };
    start_program(&program, PATH, FL_GIB);
    run_program(&program, 3000, 5);
    assert_int_equal(finish_job(&program.job), 0);
    struct path path = file_of(&program.job, FL_FILE_SEGMENT, 1);
    struct fl_buffer bytes = contents_of(path.text);
    struct fl_block block;
    uint64_t lost, before = 0;
    for (size_t at = 0; at < bytes.len; at += FL_BLOCK_HEADER_SIZE + block.stored_size) {
        assert_true(fl_block_parse(bytes.data + at, &block));
        size_t harmed = at + FL_BLOCK_HEADER_SIZE + scramble(at) % block.stored_size;
        bytes.data[harmed] ^= 4;
        rewrite(path.text, bytes.data, bytes.len);
        bytes.data[harmed] ^= 4;
        assert_int_equal(count_spans(PATH, &lost), program.count - block.events / 2);
        assert_int_equal(lost, block.events ? block.events : 1);
        rewrite(path.text, bytes.data, harmed);
        assert_int_equal(count_spans(PATH, &lost), before);
        assert_true(lost > 0 && lost >= block.events);
        before += block.events / 2;
    }
    assert_int_equal(before, program.count);
    fl_buffer_free(&bytes);
    free(program.given);
}

static void damage_is_still_counted_after_thinning(void **state)
{
    (void)state;
    struct program program = { .scope_count = 2 };
    start_program(&program, PATH, 512 * FL_KIB);
    struct path first = file_of(&program.job, FL_FILE_SEGMENT, 1);
    while (size_of(first.text) < 8 * FL_KIB)
        run_program(&program, 100, 100);
    int fd = open(first.text, O_WRONLY);
    assert_int_equal(pwrite(fd, "damage", 6, 4 * FL_KIB), 6);
    close(fd);
    run_program(&program, 100000, 500);
    assert_int_equal(finish_job(&program.job), 0);
    assert_int_equal(size_of(first.text), -1);
    uint64_t lost, count = count_spans(PATH, &lost);
    assert_true(lost > 0);
    assert_int_equal(count + lost / 2, program.count);
    free(program.given);
}

static void touch_spans(void *context, const struct fl_spans *spans)
{
    for (size_t i = 0; i < spans->count; i++) {
        const struct fl_span *span = &spans->items[i];
        assert_true(fl_span_sound(span) && span->scope < spans->scope_count);
        *(size_t *)context += strlen(spans->scopes[span->scope].file);
    }
    for (size_t i = 0; i < spans->attrs_count; i++)
        assert_true(spans->attrs[i].span < spans->count);
}

static void crafted_blocks_are_counted_and_harm_nothing(void **state)
{
    (void)state;
    struct program program = { .scope_count = 3, .noted_in_100 = 20 };
    start_program(&program, PATH, FL_GIB);
    fl_writer_open_spans(program.job.writer, program.job.track,
                         (struct fl_span[3]){ { .scope = id_of(&program, 1) } }, 3);
    run_program(&program, 30, 10);
    assert_int_equal(finish_job(&program.job), 0);
    struct path path = file_of(&program.job, FL_FILE_SEGMENT, 1);
    struct fl_buffer bytes = contents_of(path.text), drafts = { 0 };
    uint64_t lost, hurt = 0;
    struct fl_tally tally = { .totals = totals_of(PATH, &lost) };
    struct fl_sealer totals = { 0 };
    fl_totals_draft(&tally, FL_MIB, &drafts);
    fl_seal_drafts(&totals, &drafts);
    fl_buffer_append(&bytes, totals.bytes.data, totals.bytes.len);
    reseal(path.text, &bytes, 0, &program.seed);
    assert_int_equal(count_spans(PATH, &lost), 2 * program.count);
    for (int round = 0; round < 3000; round++) {
        reseal(path.text, &bytes, 1 + round % 4, &program.seed);
        struct fl_reader *reader = open_run(PATH);
        struct fl_totals read;
        size_t sum = 0;
        assert_int_equal(fl_reader_totals(reader, &read), 0);
        lost = fl_reader_info(reader)->lost_events;
        hurt += lost >= 2 * program.count;
        for (size_t i = 0; i < read.count; i++)
            assert_in_range(fl_total_quantile(read.items[i], 0.5), read.items[i]->min,
                            read.items[i]->max);
        assert_int_equal(
            fl_reader_scan(reader, &(struct fl_visitor){ .spans = touch_spans, .context = &sum }),
            0);
        assert_int_equal(fl_reader_info(reader)->lost_events, lost);
        fl_totals_free(&read);
        fl_reader_close(reader);
    }
    assert_in_range(hurt, 300, 2999);
    fl_tally_free(&tally);
    fl_buffer_free(&totals.bytes);
    fl_buffer_free(&drafts);
    fl_buffer_free(&bytes);
    free(program.given);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(damage_costs_two_events_for_each_span),
        IN_SCRATCH(damage_is_still_counted_after_thinning),
        IN_SCRATCH(crafted_blocks_are_counted_and_harm_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
