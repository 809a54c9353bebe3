/* The NVTX library's parts, against a probe that only takes notes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nvtx/domains.h"
#include "nvtx/messages.h"
#include "nvtx/names.h"
#include "nvtx/ranges.h"
#include "recording/ring.h"

enum {
    THREADS = 4,
    ROUNDS = 20000,
    RACED_NAMES = 1000,
};

static char *defined[FL_MAX_SCOPES];
static _Atomic uint32_t defined_count;
static _Atomic uint64_t lost, finished_sum;
static fl_token last_ended;

static uint32_t define(const struct fl_scope *scope)
{
    uint32_t id = ++defined_count;
    defined[id] = strdup(scope->name);
    return id;
}

static fl_token begin(uint32_t scope)
{
    return scope;
}

static void end(fl_token token)
{
    last_ended = token;
}

static void start(struct fl_range *range, uint32_t scope)
{
    range->opaque[0] = scope;
}

static void finish(struct fl_range *range, int64_t inner, int64_t stage_inner, unsigned flags,
                   const struct fl_probe_details *details)
{
    (void)inner, (void)stage_inner, (void)flags, (void)details;
    finished_sum += range->opaque[0];
}

static void drop(uint64_t events)
{
    lost += events;
}

static const struct fl_probe probe = {
    .size = sizeof probe,
    .define = define,
    .begin = begin,
    .end = end,
    .start = start,
    .finish = finish,
    .drop = drop,
};

static const char *name_for(const char *text)
{
    return defined[fl_nvtx_scope_of_text(&probe, FL_NVTX_DEFAULT_DOMAIN, text)];
}

static void on_threads(void *(*work)(void *))
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, NULL), 0);
    for (int i = 0; i < THREADS; i++) {
        void *fault;
        pthread_join(threads[i], &fault);
        assert_null(fault);
    }
}

static void only_pytorchs_annotations_are_cut(void **state)
{
    (void)state;
    assert_string_equal(name_for("aten::mul, seq = 12, op_id = 7"), "aten::mul");
    assert_string_equal(name_for("aten::add, op_id = 8, sizes = [[2, 3], []]"), "aten::add");
    assert_string_equal(name_for("f(a, b), sizes = [[1]], input_op_ids = [(0,-1)]"), "f(a, b)");
    assert_string_equal(name_for("load, seq = long"), "load, seq = long");
    assert_string_equal(name_for("layer 3, head = 2,"), "layer 3, head = 2,");
    void *handle = fl_nvtx_register(FL_NVTX_DEFAULT_DOMAIN, "op, seq = 1");
    assert_string_equal(defined[fl_nvtx_scope_of_handle(&probe, 0, handle)], "op");
    assert_string_equal(fl_nvtx_text_of_handle(handle), "op, seq = 1");
}

static void text_is_cut_between_characters(void **state)
{
    (void)state;
    char out[8], text[FL_MAX_NAME + 8];
    assert_string_equal(fl_nvtx_from_wide(out, sizeof out, L"é€😀"), "é€");
    assert_string_equal(fl_nvtx_from_wide(out, sizeof out, (wchar_t[]){ 0xD800, -1, 0 }),
                        "\uFFFD\uFFFD");
    for (size_t before = FL_MAX_NAME - 6; before <= FL_MAX_NAME; before++) {
        memset(text, 'x', before);
        memcpy(text + before, "😀", sizeof "😀");
        size_t kept = before < FL_MAX_NAME ? before : FL_MAX_NAME - 1;
        assert_int_equal(strlen(name_for(text)), before + 4 < FL_MAX_NAME ? before + 4 : kept);
    }
}

static void domains_beyond_the_limit_share_one(void **state)
{
    (void)state;
    char name[16];
    for (int i = FL_NVTX_OTHER_DOMAINS + 1; i < 2 * FL_NVTX_MAX_DOMAINS; i++) {
        snprintf(name, sizeof name, "%d", i);
        unsigned domain = fl_nvtx_domain_of(fl_nvtx_domain_handle(name));
        assert_string_equal(fl_nvtx_domain_name(domain),
                            i < FL_NVTX_MAX_DOMAINS ? name : "(other domains)");
    }
    assert_int_equal(fl_nvtx_domain_of(name), FL_NVTX_DEFAULT_DOMAIN);
}

static void each_domain_is_a_stack_even_past_the_limit(void **state)
{
    (void)state;
    static uint32_t model[3][ROUNDS];
    int depth[3] = { 0 };
    uint64_t unrecorded = 0;
    srand(1);
    lost = 0;
    for (uint32_t step = 1; step < ROUNDS || depth[0] + depth[1] + depth[2] > 0; step++) {
        unsigned domain = rand() % 3;
        if (step < ROUNDS && rand() % 10 < (step / 5000 % 2 ? 3 : 7)) {
            assert_int_equal(fl_nvtx_range_push(&probe, domain, step), depth[domain]);
            model[domain][depth[domain]++] = step;
        } else if (depth[domain] == 0) {
            assert_int_equal(fl_nvtx_range_pop(&probe, domain), -1);
        } else {
            last_ended = 0;
            depth[domain]--;
            assert_int_equal(fl_nvtx_range_pop(&probe, domain), depth[domain]);
            if (last_ended)
                assert_int_equal(last_ended, model[domain][depth[domain]]);
            else
                unrecorded++;
        }
    }
    assert_true(unrecorded > 0);
    assert_int_equal(lost, 2 * unrecorded);
}

static void *start_and_end_twice(void *unused)
{
    for (uint32_t scope = 1; scope <= ROUNDS; scope++) {
        uint64_t id = fl_nvtx_range_start(&probe, scope);
        fl_nvtx_range_push(&probe, FL_NVTX_DEFAULT_DOMAIN, scope);
        fl_nvtx_range_end(&probe, id);
        fl_nvtx_range_end(&probe, id);
    }
    return unused;
}

static void started_ranges_end_once_on_any_thread(void **state)
{
    (void)state;
    on_threads(start_and_end_twice);
    assert_int_equal(finished_sum, (uint64_t)THREADS * ROUNDS * (ROUNDS + 1) / 2);
}

static void *look_up_the_same_names(void *unused)
{
    char text[32];
    for (int i = 0; i < RACED_NAMES; i++) {
        snprintf(text, sizeof text, "raced %d", i);
        if (strcmp(name_for(text), text) != 0)
            return "a wrong name";
    }
    return unused;
}

static void racing_threads_find_the_right_names(void **state)
{
    (void)state;
    on_threads(look_up_the_same_names);
}

/* Threads that race may each define a name, which the real probe makes one scope. */
static uint32_t defined_twice(void)
{
    bool seen[RACED_NAMES] = { 0 };
    uint32_t twice = 0;
    for (uint32_t id = 1; id <= defined_count; id++) {
        if (strncmp(defined[id], "raced ", 6) != 0)
            continue;
        long number = strtol(defined[id] + 6, NULL, 10);
        twice += seen[number];
        seen[number] = true;
    }
    return twice;
}

/* Last, as it fills the table. */
static void names_are_bounded(void **state)
{
    (void)state;
    char text[FL_MAX_NAME] = "";
    srand(2);
    for (int i = 0; i < 2 * FL_MAX_SCOPES; i++) {
        int length = 8 + rand() % (i % 8 ? 8 : FL_MAX_NAME - 8);
        for (int at = 0; at < length; at++)
            text[at] = (char)('a' + rand() % 26);
        text[length] = '\0';
        const char *name = name_for(text);
        assert_true(strcmp(name, text) == 0 || strcmp(name, "(other NVTX ranges)") == 0);
    }
    assert_in_range(defined_count - defined_twice(), FL_NVTX_EXACT_NAMES,
                    FL_NVTX_EXACT_NAMES + FL_NVTX_FOLDED_NAMES + 1);
    assert_string_equal(name_for("raced 7"), "raced 7");
    void *handle = fl_nvtx_register(FL_NVTX_DEFAULT_DOMAIN, "one too many");
    assert_string_equal(defined[fl_nvtx_scope_of_handle(&probe, 0, handle)], "(other NVTX ranges)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_pytorchs_annotations_are_cut),
        cmocka_unit_test(text_is_cut_between_characters),
        cmocka_unit_test(domains_beyond_the_limit_share_one),
        cmocka_unit_test(each_domain_is_a_stack_even_past_the_limit),
        cmocka_unit_test(started_ranges_end_once_on_any_thread),
        cmocka_unit_test(racing_threads_find_the_right_names),
        cmocka_unit_test(names_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
