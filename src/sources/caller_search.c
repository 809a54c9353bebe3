#include "sources/caller_search.h"

#include "unwind/eh_frame.h"

enum {
    WORD = sizeof(uint64_t),
    LONGEST_SEARCH = 1 << 20,
    PATIENCE = 32 << 10, /* how much further to look for a better caller than a credible one */
    MOST_TRIALS = 64,
    LONGEST_TRIAL = 128,
};

struct search {
    const struct fl_unwinder *unwinder;
    const struct fl_registers *registers;
    uint64_t function;  /* 0 if it is not known */
    uint64_t predicted; /* the lowest place that the return address can have */
};

static void predict(struct search *search)
{
    const struct fl_space *space = &search->unwinder->space;
    uint64_t address = fl_frame_address(search->registers);
    uint64_t table = search->unwinder->find_frame_table(space->context, address);
    struct fl_frame_rules rules;
    search->predicted = search->registers->values[FL_SP];
    /* On aarch64, a function that calls none keeps its return address off the stack. */
    if (table && fl_find_frame_rules(space, table, address, &rules) &&
        rules.followed[FL_FOLLOW_RETURN].kind != FL_RULE_UNCHANGED) {
        search->function = rules.function;
        if (FL_CALLS_PUSH && rules.saved_bytes >= 2 * WORD && rules.saved_bytes < LONGEST_SEARCH)
            search->predicted +=
                rules.saved_bytes - WORD + fl_size_of_locals(space, rules.function);
    }
    /* Calls are made with the stack pointer at a multiple of two words. */
    search->predicted |= WORD;
}

/* The caller's registers, supposing that the return address is at `place`. */
static bool suppose(const struct search *search, uint64_t place, uint64_t pc,
                    struct fl_registers *caller)
{
    const struct fl_space *space = &search->unwinder->space;
    *caller = (struct fl_registers){ .pc = pc, .known = 1U << FL_FP | FL_CALLS_PUSH << FL_SP };
    caller->values[FL_SP] = place + WORD;
    return space->read(space->context, place - WORD, &caller->values[FL_FP], WORD);
}

static bool leads_to_the_end(const struct fl_unwinder *unwinder, struct fl_registers registers)
{
    for (int i = 0; i < LONGEST_TRIAL; i++) {
        if (fl_is_outermost(unwinder, &registers))
            return unwinder->find_frame_table(unwinder->space.context, registers.pc);
        if (!fl_unwind_step(unwinder, &registers))
            return false;
    }
    return true;
}

/* Calls that have ended leave return addresses behind too, in locals that were never set. So the
 * best is one from which the whole stack unwinds, and that is where it was predicted or follows a
 * call to this very function. */
bool fl_search_for_caller(const struct fl_unwinder *unwinder, struct fl_code_map *map,
                          struct fl_registers *registers)
{
    const struct fl_space *space = &unwinder->space;
    struct search search = { .unwinder = unwinder, .registers = registers };
    predict(&search);
    struct fl_registers caller, best = { 0 };
    uint64_t end = search.predicted + LONGEST_SEARCH, pc, target;
    int trials = 0, best_merit = 0;
    for (uint64_t at = search.predicted;
         at < end && trials < MOST_TRIALS && space->read(space->context, at, &pc, WORD);
         at += 2 * WORD) {
        pc = fl_plain_address(pc);
        if (!fl_code_map_holds(map, pc) || !fl_follows_call(space, pc, &target) ||
            !suppose(&search, at, pc, &caller))
            continue;
        trials++;
        bool matches = search.function && target == search.function;
        bool credible = leads_to_the_end(unwinder, caller);
        if (credible && (matches || at == search.predicted || !search.function)) {
            *registers = caller;
            return true;
        }
        int merit = credible ? 2 : matches || at == search.predicted;
        if (merit > best_merit) {
            best = caller;
            best_merit = merit;
            end = at + PATIENCE;
        }
    }
    if (best_merit)
        *registers = best;
    return best_merit;
}
