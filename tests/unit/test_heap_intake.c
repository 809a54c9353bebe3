#include "intake_fixture.h"

#include <signal.h>

#include "recording/heap_page.h"

struct seen {
    size_t changes, crashes;
    int64_t bytes, time;
};

static struct fl_heap_page *share_heap(struct stage *stage)
{
    open_stage(stage);
    stage->page = share(stage, call(stage), FL_HANDOVER_PAGE, sizeof *stage->page);
    struct fl_heap_page *page = share(stage, call(stage), FL_HANDOVER_HEAP, sizeof *page);
    serve(stage);
    /* The test's sites are made up, and must not be cut down to what it really holds. */
    stage->tree.root->memory.anon = 64 * FL_GIB;
    return page;
}

static void look(struct stage *stage, int64_t tick)
{
    fl_intake_look_at_heaps(stage->intake, fl_session_now(&stage->session) + tick * TICK);
}

static void hold(struct fl_heap_page *page, uint32_t site, int64_t bytes)
{
    page->sites[site].bytes = page->sites[site].small_bytes = bytes;
    page->site_count = (uint32_t)fl_max(page->site_count, site);
    page->changes++;
}

static uint32_t python_stack(struct fl_stack_tables *tables, uint32_t line)
{
    memcpy(tables->texts, "\0step\0train.py", sizeof "\0step\0train.py");
    uint32_t id = atomic_fetch_add(&tables->frame_count, 1) + 1;
    tables->stack_count = id;
    tables->frames[id] = (struct fl_page_frame){ .line = line, .function = 1, .file = 6 };
    tables->stacks[id].frame = id;
    return id;
}

static void see_heap(void *context, const struct fl_heap_changes *changes)
{
    struct seen *seen = context;
    assert_true(changes->time >= seen->time);
    seen->time = changes->time;
    seen->changes += changes->count;
    seen->bytes = changes->items[changes->count - 1].holding.bytes;
}

static void see_mark(void *context, const struct fl_mark *mark)
{
    ((struct seen *)context)->crashes += strcmp(mark->name, "crash") == 0;
}

static struct seen read_back(struct stage *stage, struct fl_heap_page *page)
{
    struct seen seen = { 0 };
    finish(stage);
    struct fl_visitor visitor = { .heap = see_heap, .mark = see_mark, .context = &seen };
    assert_int_equal(fl_reader_scan(stage->reader, &visitor), 0);
    close_stage(stage);
    munmap(page, sizeof *page);
    return seen;
}

static void jitter_is_left_out_but_the_end_is_exact(void **state)
{
    (void)state;
    struct stage stage;
    struct fl_heap_page *page = share_heap(&stage);
    for (int64_t tick = 0; tick < 3000; tick++) {
        hold(page, 1, 100 * FL_MIB + (int64_t)(scramble((uint64_t)tick) % FL_MIB));
        look(&stage, tick);
    }
    hold(page, 1, 100 * FL_MIB + 7);
    struct seen seen = read_back(&stage, page);
    assert_in_range(seen.changes, 2, 100);
    assert_int_equal(seen.bytes, 100 * FL_MIB + 7);
}

static void sites_that_the_writer_cannot_tell_apart_are_added_up(void **state)
{
    (void)state;
    struct stage stage;
    struct fl_heap_page *page = share_heap(&stage);
    for (uint32_t site = 1; site <= 3; site++) {
        page->sites[site].stack = python_stack(&page->tables, 7);
        hold(page, site, 10 * FL_MIB);
        look(&stage, site);
    }
    hold(page, 1, 0);
    page->crash.signal = SIGSEGV;
    look(&stage, 4);
    struct seen seen = read_back(&stage, page);
    assert_int_equal(seen.bytes, 20 * FL_MIB);
    assert_int_equal(seen.crashes, 1);
}

static void the_growing_line_is_not_the_one_that_jumped(void **state)
{
    (void)state;
    struct stage stage;
    struct fl_heap_page *page = share_heap(&stage);
    struct fl_buffer place = { 0 };
    for (uint32_t site = 1; site <= 3; site++)
        page->sites[site].stack = python_stack(&page->tables, site);
    hold(page, 1, FL_GIB);
    look(&stage, 0);
    assert_false(fl_intake_growing_place(stage.tree.root, &place));
    for (int64_t tick = 1; tick < 100; tick++) {
        hold(page, 2, tick * FL_MIB);
        hold(page, 3, tick > 90 ? 70 * FL_MIB : 0);
        look(&stage, tick);
    }
    assert_true(fl_intake_growing_place(stage.tree.root, &place));
    assert_string_equal(place.data, "train.py:2 in step");
    fl_buffer_free(&place);
    read_back(&stage, page);
}

/* Small numbers are ids that lead somewhere, and large ones are beyond every table. */
static void scribble(void *part, size_t size, uint64_t *random)
{
    uint32_t *words = part;
    for (size_t i = 0; i < size / sizeof *words; i++) {
        uint64_t noise = next_random(random);
        if (noise % 3 == 0)
            words[i] = noise % 16 == 0 ? (uint32_t)(noise >> 32) : noise % 2 * (noise >> 32) % 40;
    }
}

static void a_job_that_scribbles_on_its_heap_page_does_no_harm(void **state)
{
    (void)state;
    size_t changes = 0;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        struct stage stage;
        struct fl_heap_page *page = share_heap(&stage);
        struct fl_stack_tables *tables = &page->tables;
        struct fl_buffer place = { 0 };
        uint64_t random = seed;
        memset(tables->texts + seed % 2 * 30, 'x', sizeof tables->texts - 30 * (seed % 2));
        for (int64_t tick = 0; tick < 15; tick++) {
            scribble(page, offsetof(struct fl_heap_page, sites[40]), &random);
            scribble(page->large, 40 * sizeof page->large[0], &random);
            scribble(page->last_readings, 40 * sizeof page->last_readings[0], &random);
            scribble(tables, offsetof(struct fl_stack_tables, modules[40]), &random);
            scribble(tables->frames, 40 * sizeof tables->frames[0], &random);
            scribble(tables->stacks, 40 * sizeof tables->stacks[0], &random);
            look(&stage, tick * 21); /* beyond the longest rest, which a slow CPU earns */
            fl_intake_weigh(stage.intake);
            fl_intake_growing_place(stage.tree.root, &place);
        }
        fl_buffer_free(&place);
        changes += read_back(&stage, page).changes;
    }
    assert_true(changes > 30);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(jitter_is_left_out_but_the_end_is_exact),
        IN_SCRATCH(sites_that_the_writer_cannot_tell_apart_are_added_up),
        IN_SCRATCH(the_growing_line_is_not_the_one_that_jumped),
        IN_SCRATCH(a_job_that_scribbles_on_its_heap_page_does_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
