#include "unwind/dwarf.h"

static uint8_t next_byte(struct fl_dwarf *dwarf)
{
    /* Windows are aligned, so none reaches into a page that is not needed. */
    uint64_t start = dwarf->at & ~(sizeof dwarf->window - 1);
    if (dwarf->at >= dwarf->end || !start)
        dwarf->failed = true;
    if (!dwarf->failed && start != dwarf->window_start) {
        dwarf->window_start = start;
        dwarf->failed =
            !dwarf->space->read(dwarf->space->context, start, dwarf->window, sizeof dwarf->window);
    }
    return dwarf->failed ? 0 : dwarf->window[dwarf->at++ - start];
}

static int64_t extend_sign(uint64_t value, unsigned bits)
{
    return bits && bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

uint64_t fl_dwarf_unsigned(struct fl_dwarf *dwarf, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)next_byte(dwarf) << 8 * i;
    return value;
}

int64_t fl_dwarf_signed(struct fl_dwarf *dwarf, unsigned bytes)
{
    return extend_sign(fl_dwarf_unsigned(dwarf, bytes), 8 * bytes);
}

static uint64_t read_leb(struct fl_dwarf *dwarf, unsigned *bits)
{
    uint64_t value = 0;
    for (*bits = 0; *bits < 64;) {
        uint8_t byte = next_byte(dwarf);
        value |= (uint64_t)(byte & 0x7f) << *bits;
        *bits += 7;
        if (!(byte & 0x80))
            return value;
    }
    dwarf->failed = true;
    return 0;
}

uint64_t fl_dwarf_uleb(struct fl_dwarf *dwarf)
{
    unsigned bits;
    return read_leb(dwarf, &bits);
}

int64_t fl_dwarf_sleb(struct fl_dwarf *dwarf)
{
    unsigned bits;
    uint64_t value = read_leb(dwarf, &bits);
    return extend_sign(value, bits);
}

uint64_t fl_dwarf_pointer(struct fl_dwarf *dwarf, unsigned encoding)
{
    enum {
        NATIVE = 0,
        LEB = 1,
        LONGEST = 4,
        SIGNED = 8,
        RELATIVE = 0x10
    };
    unsigned form = encoding & 7, relation = encoding & 0x70;
    uint64_t base = relation == RELATIVE ? dwarf->at : 0;
    if (form > LONGEST || relation > RELATIVE) {
        dwarf->failed = true;
        return 0;
    }
    if (form == LEB)
        return base + (encoding & SIGNED ? (uint64_t)fl_dwarf_sleb(dwarf) : fl_dwarf_uleb(dwarf));
    unsigned bytes = form == NATIVE ? 8 : 1U << (form - 1);
    return base + (encoding & SIGNED ? (uint64_t)fl_dwarf_signed(dwarf, bytes)
                                     : fl_dwarf_unsigned(dwarf, bytes));
}

/* Those that compilers, linkers and hand-written code use to describe frames. None jumps. */
enum operation {
    OP_DEREF = 0x06,
    OP_CONST1U = 0x08,
    OP_CONST8S = 0x0f,
    OP_CONSTU = 0x10,
    OP_CONSTS = 0x11,
    OP_DUP = 0x12,
    OP_DROP = 0x13,
    OP_AND = 0x1a,
    OP_MINUS = 0x1c,
    OP_MUL = 0x1e,
    OP_OR = 0x21,
    OP_PLUS = 0x22,
    OP_PLUS_UCONST = 0x23,
    OP_SHL = 0x24,
    OP_SHR = 0x25,
    OP_GE = 0x2a,
    OP_LT = 0x2d,
    OP_LIT0 = 0x30,
    OP_LIT31 = 0x4f,
    OP_BREG0 = 0x70,
    OP_BREG31 = 0x8f,
};

struct evaluation {
    struct fl_dwarf code;
    size_t depth;
    uint64_t stack[8];
};

static void push(struct evaluation *evaluation, uint64_t value)
{
    if (evaluation->depth < sizeof evaluation->stack / sizeof value)
        evaluation->stack[evaluation->depth++] = value;
    else
        evaluation->code.failed = true;
}

static uint64_t pop(struct evaluation *evaluation)
{
    if (evaluation->depth)
        return evaluation->stack[--evaluation->depth];
    evaluation->code.failed = true;
    return 0;
}

static uint64_t combine(struct evaluation *evaluation, unsigned operation)
{
    uint64_t right = pop(evaluation), left = pop(evaluation);
    switch (operation) {
    case OP_AND:
        return left & right;
    case OP_MINUS:
        return left - right;
    case OP_MUL:
        return left * right;
    case OP_OR:
        return left | right;
    case OP_PLUS:
        return left + right;
    case OP_SHL:
        return left << (right & 63);
    case OP_SHR:
        return left >> (right & 63);
    case OP_GE:
        return (int64_t)left >= (int64_t)right;
    case OP_LT:
        return (int64_t)left < (int64_t)right;
    default:
        evaluation->code.failed = true;
        return 0;
    }
}

static void operate(struct evaluation *evaluation, const struct fl_registers *registers)
{
    struct fl_dwarf *code = &evaluation->code;
    unsigned operation = next_byte(code);
    uint64_t value = 0;
    if (operation >= OP_LIT0 && operation <= OP_LIT31) {
        value = operation - OP_LIT0;
    } else if (operation >= OP_BREG0 && operation <= OP_BREG31) {
        if (fl_register_is_known(registers, operation - OP_BREG0))
            value = registers->values[operation - OP_BREG0] + fl_dwarf_sleb(code);
        else
            code->failed = true;
    } else if (operation >= OP_CONST1U && operation <= OP_CONST8S) {
        unsigned bytes = 1U << (operation - OP_CONST1U) / 2;
        value =
            operation & 1 ? (uint64_t)fl_dwarf_signed(code, bytes) : fl_dwarf_unsigned(code, bytes);
    } else if (operation == OP_CONSTU) {
        value = fl_dwarf_uleb(code);
    } else if (operation == OP_CONSTS) {
        value = fl_dwarf_sleb(code);
    } else if (operation == OP_PLUS_UCONST) {
        value = pop(evaluation) + fl_dwarf_uleb(code);
    } else if (operation == OP_DEREF) {
        if (!code->space->read(code->space->context, pop(evaluation), &value, sizeof value))
            code->failed = true;
    } else if (operation == OP_DUP) {
        value = pop(evaluation);
        push(evaluation, value);
    } else if (operation == OP_DROP) {
        pop(evaluation);
        return;
    } else {
        value = combine(evaluation, operation);
    }
    push(evaluation, value);
}

bool fl_dwarf_evaluate(const struct fl_space *space, uint64_t address,
                       const struct fl_registers *registers, const uint64_t *first,
                       uint64_t *result)
{
    enum {
        LONGEST = 256
    };
    struct evaluation evaluation = { .code = { .space = space, .at = address, .end = UINT64_MAX } };
    struct fl_dwarf *code = &evaluation.code;
    uint64_t length = fl_dwarf_uleb(code);
    if (length > LONGEST)
        return false;
    code->end = code->at + length;
    if (first)
        push(&evaluation, *first);
    while (code->at < code->end && !code->failed)
        operate(&evaluation, registers);
    *result = pop(&evaluation);
    return !code->failed;
}
