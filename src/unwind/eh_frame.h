/* Looks up in a module's .eh_frame how to find the caller of the code at one address. */
#ifndef FL_EH_FRAME_H
#define FL_EH_FRAME_H
#include "unwind/machine.h"

/* The registers that are followed from frame to frame, besides the stack pointer. */
enum fl_followed {
    FL_FOLLOW_RETURN,
    FL_FOLLOW_FP,
    FL_FOLLOW_BASE,
    FL_FOLLOWED
};

/* The CFA is the caller's stack pointer. An expression is given by its address. */
struct fl_frame_rule {
    enum fl_frame_rule_kind {
        FL_RULE_UNCHANGED,
        FL_RULE_UNDEFINED,
        FL_RULE_AT_OFFSET, /* from the CFA */
        FL_RULE_IS_OFFSET,
        FL_RULE_REGISTER, /* `number`'s value, plus `operand` */
        FL_RULE_AT_EXPRESSION,
        FL_RULE_IS_EXPRESSION,
    } kind;
    uint32_t number;
    uint64_t operand;
};

struct fl_frame_rules {
    struct fl_frame_rule cfa, followed[FL_FOLLOWED];
    uint64_t function;    /* where it starts */
    uint64_t saved_bytes; /* how far below the CFA it has saved registers */
};

/* Added to the address of an .eh_frame, lets it stand for the .eh_frame_hdr that it lacks. */
#define FL_UNINDEXED (UINT64_C(1) << 63)

/* `table` is the address of the module's .eh_frame_hdr. False if nothing sound covers `address`. */
bool fl_find_frame_rules(const struct fl_space *space, uint64_t table, uint64_t address,
                         struct fl_frame_rules *rules);
#endif
