#include "unwind/machine.h"

#include <signal.h>
#include <string.h>

#if defined(__x86_64__)
bool fl_read_context(const struct fl_space *space, uint64_t context, struct fl_registers *out)
{
    static const uint8_t places[FL_REGISTERS] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI,
                                                  REG_RDI, REG_RBP, REG_RSP, REG_R8,  REG_R9,
                                                  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14,
                                                  REG_R15, REG_RIP };
    uint64_t saved[REG_RIP + 1];
    if (!space->read(space->context, context + offsetof(ucontext_t, uc_mcontext.gregs), saved,
                     sizeof saved))
        return false;
    for (unsigned i = 0; i < FL_REGISTERS; i++)
        out->values[i] = saved[places[i]];
    out->known = (1U << FL_REGISTERS) - 1;
    out->pc = saved[REG_RIP];
    out->interrupted = true;
    return true;
}

bool fl_is_signal_return(const struct fl_space *space, uint64_t pc)
{
    /* mov $SYS_rt_sigreturn, %rax; syscall */
    static const uint8_t expected[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
    uint8_t code[sizeof expected];
    return space->read(space->context, pc, code, sizeof code) &&
           !memcmp(code, expected, sizeof code);
}

uint64_t fl_signal_context(uint64_t sp)
{
    return sp;
}

static int32_t displacement(const uint8_t *code)
{
    int32_t value;
    memcpy(&value, code, sizeof value);
    return value;
}

/* A stub is: [endbr64] [bnd] jmp *slot(%rip) */
static uint64_t through_stub(const struct fl_space *space, uint64_t function)
{
    uint8_t code[11];
    if (!space->read(space->context, function, code, sizeof code))
        return function;
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) ? 0 : 4;
    at += code[at] == 0xf2;
    if (code[at] != 0xff || code[at + 1] != 0x25)
        return function;
    uint64_t slot = function + at + 6 + displacement(code + at + 2), target;
    return space->read(space->context, slot, &target, sizeof target) ? target : function;
}

/* The length of `call *operand`, from the two bytes after its opcode; 0 if it is something else. */
static size_t indirect_call_length(uint8_t operand, uint8_t scaled)
{
    unsigned mode = operand >> 6, base = operand & 7;
    if ((operand >> 3 & 7) != 2)
        return 0;
    if (mode == 3)
        return 2;
    size_t length = base == 4 ? 3 : 2;
    if (mode == 0)
        return length + ((base == 4 ? scaled & 7 : base) == 5 ? 4 : 0);
    return length + (mode == 1 ? 1 : 4);
}

bool fl_follows_call(const struct fl_space *space, uint64_t pc, uint64_t *target)
{
    enum {
        LONGEST = 7
    };
    uint8_t code[LONGEST + 1] = { 0 };
    const uint8_t *end = code + LONGEST;
    *target = 0;
    if (!space->read(space->context, pc - LONGEST, code, LONGEST))
        return false;
    if (end[-5] == 0xe8) {
        *target = through_stub(space, pc + displacement(end - 4));
        return true;
    }
    for (size_t length = 2; length <= LONGEST; length++) {
        const uint8_t *call = end - length;
        if (call[0] == 0xff && indirect_call_length(call[1], call[2]) == length)
            return true;
    }
    return false;
}

uint64_t fl_size_of_locals(const struct fl_space *space, uint64_t function)
{
    uint8_t code[48];
    if (!space->read(space->context, function, code, sizeof code))
        return 0;
    /* The first `sub $size, %rsp`, unless the function has called or returned by then. */
    for (const uint8_t *at = code; at + 7 <= code + sizeof code; at++) {
        if (at[0] == 0x48 && at[1] == 0x83 && at[2] == 0xec)
            return at[3] < 0x80 ? at[3] : 0;
        if (at[0] == 0x48 && at[1] == 0x81 && at[2] == 0xec)
            return displacement(at + 3) > 0 ? (uint64_t)displacement(at + 3) : 0;
        if (at[0] == 0xe8 || (at[0] == 0x5d && at[1] == 0xc3))
            break;
    }
    return 0;
}

#else
bool fl_read_context(const struct fl_space *space, uint64_t context, struct fl_registers *out)
{
    /* x0 to x30, then sp, then pc. */
    uint64_t saved = context + offsetof(ucontext_t, uc_mcontext.regs);
    out->known = UINT32_MAX;
    out->interrupted = true;
    return space->read(space->context, saved, out->values, sizeof out->values) &&
           space->read(space->context, saved + sizeof out->values, &out->pc, sizeof out->pc);
}

bool fl_is_signal_return(const struct fl_space *space, uint64_t pc)
{
    /* mov x8, #SYS_rt_sigreturn; svc #0 */
    uint32_t code[2];
    return space->read(space->context, pc, code, sizeof code) && code[0] == 0xd2801168 &&
           code[1] == 0xd4000001;
}

uint64_t fl_signal_context(uint64_t sp)
{
    return sp + sizeof(siginfo_t);
}

/* A stub is: adrp x16, page; ldr x17, [x16, #offset]; ... */
static uint64_t through_stub(const struct fl_space *space, uint64_t function)
{
    uint32_t code[2];
    if (!space->read(space->context, function, code, sizeof code) ||
        (code[0] & 0x9f00001f) != 0x90000010 || (code[1] & 0xffc003ff) != 0xf9400211)
        return function;
    int64_t pages = (int32_t)((code[0] >> 5 << 2 | (code[0] >> 29 & 3)) << 11) >> 11;
    uint64_t slot = (function & ~UINT64_C(4095)) + pages * 4096 + (code[1] >> 10 & 4095) * 8;
    uint64_t target;
    return space->read(space->context, slot, &target, sizeof target) ? target : function;
}

bool fl_follows_call(const struct fl_space *space, uint64_t pc, uint64_t *target)
{
    uint32_t code;
    *target = 0;
    if (pc % 4 || !space->read(space->context, pc - 4, &code, sizeof code))
        return false;
    if (code >> 26 != 0x25)                       /* bl */
        return (code & 0xfefff000) == 0xd63f0000; /* blr, and its signed forms */
    *target = through_stub(space, pc - 4 + ((int32_t)(code << 6) >> 4));
    return true;
}

uint64_t fl_size_of_locals(const struct fl_space *space, uint64_t function)
{
    /* Compilers differ in whether locals lie above the frame record or below it. */
    (void)space;
    (void)function;
    return 0;
}
#endif
