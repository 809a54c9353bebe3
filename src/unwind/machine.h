/* All that the unwinder knows about the CPU. */
#ifndef FL_MACHINE_H
#define FL_MACHINE_H
#include <sys/ucontext.h>

#include "unwind/space.h"

/* Registers go by their DWARF numbers. FL_BASE is the one other register in which code is known to
 * keep its frame's address across a call. */
#if defined(__x86_64__)
enum {
    FL_BASE = 3,
    FL_FP = 6,
    FL_SP = 7,
    FL_RETURN = 16,
    FL_REGISTERS = 17
};
#define FL_CALLS_PUSH true /* their return address */
#elif defined(__aarch64__)
enum {
    FL_BASE = 19,
    FL_FP = 29,
    FL_RETURN = 30,
    FL_SP = 31,
    FL_REGISTERS = 32
};
#define FL_CALLS_PUSH false
#else
#error "floodline supports x86-64 and aarch64"
#endif

struct fl_registers {
    uint64_t pc;
    bool interrupted; /* `pc` is the next instruction to run, rather than a return address */
    uint32_t known;   /* a bit for each of `values` */
    uint64_t values[FL_REGISTERS];
};

static inline bool fl_register_is_known(const struct fl_registers *registers, uint64_t number)
{
    return number < FL_REGISTERS && (registers->known >> number & 1);
}

static inline void fl_set_register(struct fl_registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= UINT32_C(1) << number;
}

/* An address inside the instruction that the frame is at. */
static inline uint64_t fl_frame_address(const struct fl_registers *registers)
{
    return registers->pc - !registers->interrupted;
}

/* Those of the function that this is written in, which must not return while they are used. */
__attribute__((always_inline)) static inline void fl_own_registers(struct fl_registers *registers)
{
    uint64_t *values = registers->values;
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbx, %1; mov %%rbp, %2; mov %%rsp, %3; lea 0(%%rip), %0"
                     : "=a"(registers->pc), "=m"(values[FL_BASE]), "=m"(values[FL_FP]),
                       "=m"(values[FL_SP]));
    registers->known = 0;
#else
    __asm__ volatile("str x19, %2; str x29, %3; str x30, %4; mov %1, sp; adr %0, ."
                     : "=r"(registers->pc), "=r"(values[FL_SP]), "=m"(values[FL_BASE]),
                       "=m"(values[FL_FP]), "=m"(values[FL_RETURN]));
    registers->known = 1U << FL_RETURN;
#endif
    registers->known |= 1U << FL_BASE | 1U << FL_FP | 1U << FL_SP;
    registers->interrupted = true;
}

/* Takes the registers from the ucontext_t at `context`. */
bool fl_read_context(const struct fl_space *space, uint64_t context, struct fl_registers *out);
/* Whether `pc` is the code to which signal handlers return. */
bool fl_is_signal_return(const struct fl_space *space, uint64_t pc);
/* Where that code finds the ucontext_t. */
uint64_t fl_signal_context(uint64_t sp);

/* Whether the instruction before `pc` may be a call. `*target` is the function called, through any
 * PLT, or 0 if the code does not say. */
bool fl_follows_call(const struct fl_space *space, uint64_t pc, uint64_t *target);
/* The bytes that a function's first instructions set aside below its frame pointer and its saved
 * registers, or 0 if that is not plain. */
uint64_t fl_size_of_locals(const struct fl_space *space, uint64_t function);

/* Without the signature that aarch64 may put in a return address. */
static inline uint64_t fl_plain_address(uint64_t address)
{
#if defined(__aarch64__)
    return address & ((UINT64_C(1) << 48) - 1);
#else
    return address;
#endif
}
#endif
