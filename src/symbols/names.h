/* The frames of one module that are being named, and what has been found of each. */
#ifndef FL_SYMBOLS_NAMES_H
#define FL_SYMBOLS_NAMES_H
#include "recording/stacks.h"

struct fl_frame_name {
    uint64_t offset;
    char *symbol; /* as the symbol table spells it, or NULL */
    /* Innermost first, with functions as the debug information spells them. The texts are owned. */
    struct fl_location *locations;
    size_t count;
};

struct fl_frame_names {
    struct fl_frame_name *items; /* by offset */
    size_t count;
};

/* The index of the first frame at `offset` or beyond. */
size_t fl_frame_names_from(const struct fl_frame_names *names, uint64_t offset);
/* Adds the next location outwards. Beyond FL_MAX_INLINED, an inner one makes room. Accepts NULLs.
 */
void fl_frame_name_add(struct fl_frame_name *name, const char *function, const char *file,
                       uint32_t line);
void fl_frame_names_free(struct fl_frame_names *names);
#endif
