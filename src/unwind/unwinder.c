#include "unwind/unwinder.h"

#include "unwind/dwarf.h"
#include "unwind/eh_frame.h"

enum {
    WORD = sizeof(uint64_t),
    LARGEST_CHAINED_FRAME = 1 << 20, /* a frame pointer further away than this is just a number */
};

static const unsigned followed_registers[FL_FOLLOWED] = { FL_RETURN, FL_FP, FL_BASE };

enum step_kind {
    STEP_NONE,
    STEP_PLAIN,    /* as the rest of `step` says */
    STEP_BY_RULES, /* which are too involved to keep */
    STEP_BY_CHAIN, /* of frame pointers */
    STEP_SIGNAL,   /* to the code that a signal interrupted */
    STEP_OUTERMOST,
    STEP_NO_CODE,
};

/* How to leave the code at one address. Distances are in words, and those of saved registers are
 * down from the CFA, with 0 for one that is unchanged. */
union step {
    struct {
        uint64_t kind : 3, cfa_register : 5, cfa_distance : 20;
        uint64_t return_distance : 12, fp_distance : 12, base_distance : 12;
    };
    uint64_t bits;
};

static bool read_word(const struct fl_unwinder *unwinder, uint64_t address, uint64_t *word)
{
    return unwinder->space.read(unwinder->space.context, address, word, sizeof *word);
}

static bool find_rules(const struct fl_unwinder *unwinder, uint64_t address,
                       struct fl_frame_rules *rules)
{
    uint64_t table = unwinder->find_frame_table(unwinder->space.context, address);
    return table && fl_find_frame_rules(&unwinder->space, table, address, rules);
}

static union step summarise(const struct fl_frame_rules *rules)
{
    const union step involved = { .kind = STEP_BY_RULES };
    if (rules->followed[FL_FOLLOW_RETURN].kind == FL_RULE_UNDEFINED)
        return (union step){ .kind = STEP_OUTERMOST };
    if (rules->cfa.kind != FL_RULE_REGISTER || rules->cfa.number >= FL_REGISTERS ||
        rules->cfa.operand % WORD || rules->cfa.operand / WORD >> 20)
        return involved;
    uint64_t distances[FL_FOLLOWED] = { 0 };
    for (size_t i = 0; i < FL_FOLLOWED; i++) {
        const struct fl_frame_rule *rule = &rules->followed[i];
        if (rule->kind == FL_RULE_UNCHANGED)
            continue;
        distances[i] = -rule->operand / WORD;
        if (rule->kind != FL_RULE_AT_OFFSET || rule->operand % WORD || !distances[i] ||
            distances[i] >> 12)
            return involved;
    }
    if (!distances[FL_FOLLOW_RETURN])
        return involved;
    return (union step){ .kind = STEP_PLAIN,
                         .cfa_register = rules->cfa.number,
                         .cfa_distance = rules->cfa.operand / WORD,
                         .return_distance = distances[FL_FOLLOW_RETURN],
                         .fp_distance = distances[FL_FOLLOW_FP],
                         .base_distance = distances[FL_FOLLOW_BASE] };
}

/* Kept apart, like the other slow paths, so that the usual step needs little stack. */
__attribute__((noinline)) static union step work_out_step(const struct fl_unwinder *unwinder,
                                                          const struct fl_registers *registers)
{
    const struct fl_space *space = &unwinder->space;
    uint64_t address = fl_frame_address(registers), target;
    struct fl_frame_rules rules;
    uint8_t code;
    if (fl_is_signal_return(space, registers->pc))
        return (union step){ .kind = STEP_SIGNAL };
    if (find_rules(unwinder, address, &rules))
        return summarise(&rules);
    if (!space->read(space->context, address, &code, sizeof code))
        return (union step){ .kind = STEP_NO_CODE };
    /* A return address that no call left was put at the bottom of a fiber's stack. */
    bool called = registers->interrupted || fl_follows_call(space, registers->pc, &target);
    return (union step){ .kind = called ? STEP_BY_CHAIN : STEP_OUTERMOST };
}

static union step find_step(const struct fl_unwinder *unwinder,
                            const struct fl_registers *registers)
{
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (registers->pc * 2 + registers->interrupted) * spread;
    uint64_t key = hash + unwinder->generation;
    struct fl_cached_step *entry = &unwinder->cache[hash >> (64 - unwinder->cache_bits)];
    union step step = { .bits = atomic_load_explicit(&entry->step, memory_order_relaxed) };
    if (step.kind != STEP_NONE &&
        atomic_load_explicit(&entry->check, memory_order_relaxed) == (key ^ step.bits))
        return step;
    step = work_out_step(unwinder, registers);
    if (step.kind != STEP_NO_CODE) {
        atomic_store_explicit(&entry->step, step.bits, memory_order_relaxed);
        atomic_store_explicit(&entry->check, key ^ step.bits, memory_order_relaxed);
    }
    return step;
}

/* Ends a step. Every step but one through a signal goes up the stack, so no walk goes round. */
static bool arrive(struct fl_registers *registers, uint64_t cfa, uint64_t pc)
{
    uint64_t sp = registers->values[FL_SP];
    if (cfa < sp || (cfa == sp && !registers->interrupted))
        return false;
    registers->known &= 1U << FL_FP | 1U << FL_BASE;
    fl_set_register(registers, FL_SP, cfa);
    registers->pc = fl_plain_address(pc);
    registers->interrupted = false;
    return registers->pc != 0;
}

static bool restore(const struct fl_unwinder *unwinder, struct fl_registers *registers,
                    unsigned number, uint64_t cfa, uint64_t distance)
{
    if (!distance)
        return true;
    registers->known |= 1U << number;
    return read_word(unwinder, cfa - distance * WORD, &registers->values[number]);
}

static bool step_plainly(const struct fl_unwinder *unwinder, struct fl_registers *registers,
                         union step step, uint64_t cfa)
{
    uint64_t pc;
    return read_word(unwinder, cfa - (uint64_t)step.return_distance * WORD, &pc) &&
           restore(unwinder, registers, FL_FP, cfa, step.fp_distance) &&
           restore(unwinder, registers, FL_BASE, cfa, step.base_distance) &&
           arrive(registers, cfa, pc);
}

static bool step_by_chain(const struct fl_unwinder *unwinder, struct fl_registers *registers)
{
    if (!fl_register_is_known(registers, FL_FP))
        return false;
    uint64_t fp = registers->values[FL_FP], pc, target;
    if (fp % WORD || fp - registers->values[FL_SP] > LARGEST_CHAINED_FRAME ||
        !read_word(unwinder, fp + WORD, &pc) || !read_word(unwinder, fp, &registers->values[FL_FP]))
        return false;
    registers->known = 1U << FL_FP;
    if (!arrive(registers, fp + 2 * WORD, pc))
        return false;
    /* On aarch64 the record may be anywhere in its frame, so the stack pointer is only a bound. */
    if (!FL_CALLS_PUSH)
        registers->known &= ~(1U << FL_SP);
    return fl_follows_call(&unwinder->space, registers->pc, &target) ||
           fl_is_signal_return(&unwinder->space, registers->pc);
}

static bool find_cfa(const struct fl_registers *registers, union step step, uint64_t *cfa)
{
    unsigned number = step.cfa_register;
    uint64_t distance = step.cfa_distance;
    if (number == FL_SP && !fl_register_is_known(registers, number) && step.fp_distance) {
        number = FL_FP;
        distance = step.fp_distance;
    }
    *cfa = registers->values[number] + distance * WORD;
    return fl_register_is_known(registers, number);
}

/* `cfa` is NULL for the rule that gives it. */
static bool apply(const struct fl_unwinder *unwinder, const struct fl_registers *registers,
                  const struct fl_frame_rule *rule, const uint64_t *cfa, uint64_t *value)
{
    switch (rule->kind) {
    case FL_RULE_AT_OFFSET:
        return cfa && read_word(unwinder, *cfa + rule->operand, value);
    case FL_RULE_IS_OFFSET:
        *value = (cfa ? *cfa : 0) + rule->operand;
        return cfa;
    case FL_RULE_REGISTER:
        if (!fl_register_is_known(registers, rule->number))
            return false;
        *value = registers->values[rule->number] + rule->operand;
        return true;
    case FL_RULE_AT_EXPRESSION:
    case FL_RULE_IS_EXPRESSION:
        return fl_dwarf_evaluate(&unwinder->space, rule->operand, registers, cfa, value) &&
               (rule->kind == FL_RULE_IS_EXPRESSION || read_word(unwinder, *value, value));
    default:
        return false;
    }
}

__attribute__((noinline)) static bool step_by_rules(const struct fl_unwinder *unwinder,
                                                    struct fl_registers *registers)
{
    struct fl_frame_rules rules;
    uint64_t cfa, values[FL_FOLLOWED] = { 0 };
    bool found[FL_FOLLOWED];
    if (!find_rules(unwinder, fl_frame_address(registers), &rules))
        return false;
    if (!apply(unwinder, registers, &rules.cfa, NULL, &cfa))
        return step_by_chain(unwinder, registers);
    for (size_t i = 0; i < FL_FOLLOWED; i++) {
        struct fl_frame_rule rule = rules.followed[i];
        if (rule.kind == FL_RULE_UNCHANGED)
            rule = (struct fl_frame_rule){ FL_RULE_REGISTER, followed_registers[i], 0 };
        found[i] = apply(unwinder, registers, &rule, &cfa, &values[i]);
    }
    if (!found[FL_FOLLOW_RETURN])
        return step_by_chain(unwinder, registers);
    registers->known = 0;
    for (size_t i = 0; i < FL_FOLLOWED; i++)
        if (found[i])
            fl_set_register(registers, followed_registers[i], values[i]);
    return arrive(registers, cfa, values[FL_FOLLOW_RETURN]);
}

/* From a call through a bad pointer, which has left only its return address. */
static bool step_from_nowhere(const struct fl_unwinder *unwinder, struct fl_registers *registers)
{
    uint64_t sp = registers->values[FL_SP], pc = registers->values[FL_RETURN];
    if (!registers->interrupted || (FL_CALLS_PUSH && !read_word(unwinder, sp, &pc)))
        return false;
    return arrive(registers, sp + (FL_CALLS_PUSH ? WORD : 0), pc);
}

bool fl_unwind_step(const struct fl_unwinder *unwinder, struct fl_registers *registers)
{
    union step step = find_step(unwinder, registers);
    uint64_t cfa;
    switch (step.kind) {
    case STEP_PLAIN:
        return find_cfa(registers, step, &cfa) && step_plainly(unwinder, registers, step, cfa);
    case STEP_BY_RULES:
        return step_by_rules(unwinder, registers);
    case STEP_BY_CHAIN:
        return step_by_chain(unwinder, registers);
    case STEP_SIGNAL:
        return fl_read_context(&unwinder->space, fl_signal_context(registers->values[FL_SP]),
                               registers);
    case STEP_NO_CODE:
        return step_from_nowhere(unwinder, registers);
    default:
        return false;
    }
}

bool fl_is_outermost(const struct fl_unwinder *unwinder, const struct fl_registers *registers)
{
    return find_step(unwinder, registers).kind == STEP_OUTERMOST;
}

static void reverse(unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size / 2; i++) {
        unsigned char first = bytes[i];
        bytes[i] = bytes[size - 1 - i];
        bytes[size - 1 - i] = first;
    }
}

size_t fl_settle_places(void *frames, size_t frame_size, size_t depth)
{
    if (depth <= FL_MAX_STACK_DEPTH)
        return depth;
    unsigned char *outer = (unsigned char *)frames + FL_INNER_FRAMES * frame_size;
    size_t oldest = (fl_place_of_frame(depth) - FL_INNER_FRAMES) * frame_size;
    reverse(outer, oldest);
    reverse(outer + oldest, FL_OUTER_FRAMES * frame_size - oldest);
    reverse(outer, FL_OUTER_FRAMES * frame_size);
    return FL_MAX_STACK_DEPTH;
}
