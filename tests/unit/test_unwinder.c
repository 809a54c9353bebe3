#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "unwind/dwarf.h"
#include "unwind/eh_frame.h"
#include "unwind/unwinder.h"

enum {
    START = 0x1000,
    CODE = START + 0x100,
    STACK = START + 0x200
};

static uint8_t memory[0x400];

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    if (address - START >= sizeof memory || size > sizeof memory - (address - START))
        return false;
    memcpy(out, memory + (address - START), size);
    return true;
}

static const struct fl_space space = { read_memory, NULL };

/* The table of one function of 32 bytes at CODE. */
// clang-format off
static const uint8_t table[] = {
    1, 0x1b, 0x03, 0x3b, 16, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 44, 0, 0, 0,
    /* At 20, the common part: the CFA is sp + 8, and the return address is beneath it. */
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, FL_RETURN, 1, 0x1b,
    0x0c, FL_SP, 8, 0x80 | FL_RETURN, 1, 0, 0,
    /* At 44, the function's. */
    29, 0, 0, 0, 28, 0, 0, 0, 0x100 - 52, 0, 0, 0, 32, 0, 0, 0, 0,
    0x44, 0x0e, 16, 0x80 | FL_FP, 2,            /* from 4, the frame pointer is saved */
    0x44, 0x0d, FL_FP,                          /* from 8, it gives the CFA */
    0x44, 0x0a, 0x0c, FL_SP, 8, 0xc0 | FL_FP,   /* from 12, an early return */
    0x44, 0x0b,                                 /* from 16, as before that */
};
// clang-format on

static void rules_follow_the_code(void **state)
{
    (void)state;
    static const struct {
        unsigned offset, cfa_register, cfa_offset;
        bool saves_fp;
    } cases[] = { { 0, FL_SP, 8, false }, { 3, FL_SP, 8, false },  { 4, FL_SP, 16, true },
                  { 8, FL_FP, 16, true }, { 12, FL_SP, 8, false }, { 31, FL_FP, 16, true } };
    struct fl_frame_rules rules;
    memcpy(memory, table, sizeof table);
    for (size_t i = 0; i < FL_COUNT(cases); i++) {
        assert_true(fl_find_frame_rules(&space, START, CODE + cases[i].offset, &rules));
        assert_int_equal(rules.cfa.number, cases[i].cfa_register);
        assert_int_equal(rules.cfa.operand, cases[i].cfa_offset);
        assert_int_equal(rules.followed[FL_FOLLOW_RETURN].operand, -8);
        assert_int_equal(rules.followed[FL_FOLLOW_FP].operand, cases[i].saves_fp ? -16 : 0);
    }
    assert_true(fl_find_frame_rules(&space, START + 20 + FL_UNINDEXED, CODE + 8, &rules));
    assert_int_equal(rules.cfa.number, FL_FP);
    assert_false(fl_find_frame_rules(&space, START + 20 + FL_UNINDEXED, CODE + 32, &rules));
    assert_false(fl_find_frame_rules(&space, START, CODE - 1, &rules));
    assert_false(fl_find_frame_rules(&space, START, CODE + 32, &rules));
}

static void the_expression_of_a_plt_is_understood(void **state)
{
    (void)state;
    /* r7 + 8 + (((r16 & 15) >= 11) << 3) */
    static const uint8_t code[] = {
        11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
    };
    struct fl_registers registers = { 0 };
    uint64_t cfa;
    memcpy(memory, code, sizeof code);
    fl_set_register(&registers, 7, 1000);
    assert_false(fl_dwarf_evaluate(&space, START, &registers, NULL, &cfa));
    for (uint64_t pc = 32; pc < 48; pc++) {
        fl_set_register(&registers, 16, pc);
        assert_true(fl_dwarf_evaluate(&space, START, &registers, NULL, &cfa));
        assert_int_equal(cfa, pc < 43 ? 1008 : 1016);
    }
}

static uint64_t find_frame_table(void *context, uint64_t address)
{
    (void)context, (void)address;
    return START;
}

static void a_walk_over_damaged_tables_goes_only_upwards(void **state)
{
    (void)state;
    struct fl_cached_step cache[16] = { 0 };
    struct fl_unwinder unwinder = { space, find_frame_table, cache, 4, 0 };
    size_t steps = 0;
    srandom(1);
    for (; unwinder.generation < 20000; unwinder.generation++) {
        memcpy(memory, table, sizeof table);
        for (long i = random() % 6; i > 0; i--)
            memory[random() % sizeof table] = random() % (random() % 2 ? 256 : 24);
        for (size_t at = STACK - START; at < sizeof memory; at += 8) {
            uint64_t word = random() % 2 ? CODE + random() % 32 : STACK + random() % 64 * 8;
            memcpy(memory + at, &word, sizeof word);
        }
        struct fl_registers registers = { .pc = CODE + random() % 32, .interrupted = true };
        fl_set_register(&registers, FL_SP, STACK);
        fl_set_register(&registers, random() % 2 ? FL_FP : FL_BASE, STACK + 16);
        uint64_t last = STACK - 1;
        for (; fl_unwind_step(&unwinder, &registers); steps++) {
            assert_true(registers.values[FL_SP] > last);
            last = registers.values[FL_SP];
        }
    }
    assert_true(steps > 5000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_follow_the_code),
        cmocka_unit_test(the_expression_of_a_plt_is_understood),
        cmocka_unit_test(a_walk_over_damaged_tables_goes_only_upwards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
