#include "recording_fixture.h"

#include <sys/mman.h>

#include "recorder/heap/residency.h"
#include "sources/procfs.h"

#define BASELINE (20 * FL_MIB)

static int64_t touched_of(const char *block, int64_t size)
{
    struct fl_touched touched;
    int pagemap = open("/proc/self/pagemap", O_RDONLY);
    assert_true(fl_pagemap_touched(pagemap, (uintptr_t)block, size, false, &touched));
    close(pagemap);
    return touched.least;
}

static char *reserve(int64_t size)
{
    char *block = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    assert_true(block != MAP_FAILED);
    madvise(block, (size_t)size, MADV_NOHUGEPAGE);
    return block;
}

static void the_ends_of_a_vast_block_are_measured_exactly(void **state)
{
    (void)state;
    int64_t page = fl_page_size();
    for (uint64_t seed = 1, random = 1; seed <= 10; seed++) {
        int64_t size = (int64_t)(20000 + next_random(&random) % (4000000 / seed)) * page;
        int64_t head = (int64_t)(next_random(&random) % 700) * page;
        int64_t tail = (int64_t)(next_random(&random) % 100) * page;
        char *block = reserve(size);
        memset(block, 1, (size_t)head);
        memset(block + size - tail, 1, (size_t)tail);
        assert_true(llabs(touched_of(block, size) - head - tail) <= page);
        munmap(block, (size_t)size);
    }
}

static void rows_that_are_partly_touched_are_estimated(void **state)
{
    (void)state;
    int64_t page = fl_page_size(), size = 32768 * page;
    for (int64_t row = 64; row <= 256; row *= 2) {
        char *block = reserve(size);
        for (int64_t at = 0; at < size; at += row * page)
            memset(block + at, 1, (size_t)(row / 8 * page));
        assert_in_range(touched_of(block, size), size / 8 * 2 / 3, size / 8 * 4 / 3);
        munmap(block, (size_t)size);
    }
}

/* A process whose truth is known, and whose readings come one look late. */
struct model {
    struct fl_residency residency;
    struct fl_known_block blocks[64];
    int64_t truth[64];
    struct fl_block_reading *reading;
    bool ran_out;
};

static size_t allocate(struct model *model, int64_t size, int64_t touched)
{
    struct fl_known_blocks *blocks = &model->residency.blocks;
    size_t place = blocks->count++;
    blocks->items = model->blocks;
    model->blocks[place] =
        (struct fl_known_block){ .size = size, .weight = size, .site = (uint16_t)(place + 1) };
    model->truth[place] = touched;
    return place;
}

static void look(struct model *model, bool last)
{
    struct fl_look now = { .sides[0].held = BASELINE, .last = last, .ran_out = model->ran_out };
    size_t count = model->residency.blocks.count;
    for (size_t i = 0; i < count; i++)
        now.sides[0].held += model->truth[i];
    struct fl_block_reading *reading = model->reading;
    fl_residency_update(&model->residency, &now, reading);
    free(reading);
    fl_residency_choose(&model->residency, true, false);
    model->reading =
        last ? NULL : calloc(1, sizeof *model->reading + 64 * sizeof(struct fl_read_block));
    for (uint32_t i = 0; i < count && !last; i++)
        if (model->blocks[i].wanted)
            model->reading->blocks[model->reading->count++] = (struct fl_read_block){
                .touched = { model->truth[i], model->truth[i] }, .place = i, .valid = true
            };
}

static void assert_right(const struct model *model, int64_t within)
{
    for (size_t i = 0; i < model->residency.blocks.count; i++)
        assert_in_range(llabs(model->blocks[i].touched - model->truth[i]), 0, within);
}

static int64_t some_mib(uint64_t *random, int64_t least, int64_t most)
{
    return (least + (int64_t)(next_random(random) % (uint64_t)(most - least + 1))) * FL_MIB;
}

static void the_last_growth_goes_to_the_block_that_took_it(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 500; seed++) {
        uint64_t random = seed;
        struct model model = { 0 };
        size_t old = allocate(&model, some_mib(&random, 500, 9000), 0);
        size_t slow = allocate(&model, some_mib(&random, 100, 200), 0);
        int64_t pace = seed % 2 ? some_mib(&random, 1, 5) : 0;
        for (int tick = 0; tick < 5 + (int)(seed % 7); tick++) {
            int64_t size = some_mib(&random, 1, 40);
            allocate(&model, size, size);
            model.truth[slow] += pace;
            look(&model, false);
        }
        assert_right(&model, FL_KIB);
        model.truth[slow] += pace;
        if (seed % 10 == 0) {
            model.truth[old] = 500 * FL_MIB;
        } else {
            allocate(&model, 2 * FL_MIB, 2 * FL_MIB);
            allocate(&model, some_mib(&random, 200, 9000), some_mib(&random, 20, 200));
        }
        look(&model, true);
        assert_right(&model, FL_KIB);
    }
}

static void a_block_is_finished_before_the_next_is_begun(void **state)
{
    (void)state;
    for (int64_t begun = 1; begun < 60; begun++) {
        struct model model = { 0 };
        look(&model, false);
        size_t first = allocate(&model, 60 * FL_MIB, begun * FL_MIB);
        look(&model, false);
        model.truth[first] = 60 * FL_MIB;
        allocate(&model, FL_GIB, 0);
        look(&model, true);
        assert_right(&model, FL_KIB);
    }
}

static void growth_that_two_old_blocks_may_have_taken_goes_to_neither(void **state)
{
    (void)state;
    struct model model = { 0 };
    allocate(&model, FL_GIB, 0);
    allocate(&model, FL_GIB, 0);
    for (int tick = 0; tick < 5; tick++)
        look(&model, false);
    model.truth[1] = 100 * FL_MIB;
    look(&model, true);
    assert_int_equal(model.blocks[0].touched + model.blocks[1].touched, 0);
}

static void a_reservation_is_not_blamed_before_it_is_read(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        uint64_t random = seed;
        struct model model = { 0 };
        look(&model, false);
        int64_t size = some_mib(&random, 20, 200);
        size_t filled = allocate(&model, size, size / (int64_t)(1 + seed % 3));
        size_t reserved = allocate(&model, some_mib(&random, 1, 400), 0);
        for (int tick = 0; tick < 2; tick++) {
            look(&model, false);
            assert_int_equal(fl_block_blamed(&model.blocks[reserved]), 0);
        }
        assert_int_equal(fl_block_blamed(&model.blocks[filled]), model.truth[filled]);
        look(&model, true);
    }
}

static void two_new_blocks_that_may_have_taken_it_get_it_only_after_an_oom_kill(void **state)
{
    (void)state;
    for (int ran_out = 0; ran_out < 2; ran_out++) {
        struct model model = { .ran_out = ran_out };
        look(&model, false);
        allocate(&model, FL_GIB, 0);
        allocate(&model, FL_GIB, 100 * FL_MIB);
        look(&model, true);
        assert_int_equal(model.blocks[0].touched, 0);
        assert_int_equal(model.blocks[1].touched, ran_out ? 100 * FL_MIB : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_ends_of_a_vast_block_are_measured_exactly),
        cmocka_unit_test(rows_that_are_partly_touched_are_estimated),
        cmocka_unit_test(the_last_growth_goes_to_the_block_that_took_it),
        cmocka_unit_test(a_block_is_finished_before_the_next_is_begun),
        cmocka_unit_test(a_reservation_is_not_blamed_before_it_is_read),
        cmocka_unit_test(two_new_blocks_that_may_have_taken_it_get_it_only_after_an_oom_kill),
        cmocka_unit_test(growth_that_two_old_blocks_may_have_taken_goes_to_neither),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
