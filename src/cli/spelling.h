/* Finds the name that a user probably meant. */
#ifndef FL_SPELLING_H
#define FL_SPELLING_H
#include <stddef.h>

/* Start with only `typed` set, then consider each real name. */
struct fl_spelling {
    const char *typed;
    const char *nearest; /* NULL while no name is near */
    size_t distance;
};

void fl_spelling_consider(struct fl_spelling *spelling, const char *name);
#endif
