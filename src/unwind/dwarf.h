/* DWARF's numbers and expressions, read from memory that may hold anything. */
#ifndef FL_DWARF_H
#define FL_DWARF_H
#include "unwind/machine.h"

/* Reads on from `at`. Once it has `failed`, as by passing `end`, everything reads as 0. */
struct fl_dwarf {
    const struct fl_space *space;
    uint64_t at, end;
    bool failed;
    uint64_t window_start; /* of `window`; 0 before the first read */
    uint8_t window[64];
};

uint64_t fl_dwarf_unsigned(struct fl_dwarf *dwarf, unsigned bytes);
int64_t fl_dwarf_signed(struct fl_dwarf *dwarf, unsigned bytes);
uint64_t fl_dwarf_uleb(struct fl_dwarf *dwarf);
int64_t fl_dwarf_sleb(struct fl_dwarf *dwarf);
/* `encoding` is a DW_EH_PE_ value, absolute or relative to its own place. */
uint64_t fl_dwarf_pointer(struct fl_dwarf *dwarf, unsigned encoding);

/* Evaluates the expression whose length is at `address`, with `*first` on its stack if given. */
bool fl_dwarf_evaluate(const struct fl_space *space, uint64_t address,
                       const struct fl_registers *registers, const uint64_t *first,
                       uint64_t *result);
#endif
