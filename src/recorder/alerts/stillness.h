/* MPI's ranks spin while they wait, and healthy ones may be inside MPI at every look. Stuck ones
 * are inside the very same calls: their callers' frames do not change by a byte. */
#ifndef FL_STILLNESS_H
#define FL_STILLNESS_H
#include "recorder/tree.h"

/* Start with `{ 0 }`. */
struct fl_stillness {
    int64_t dump;  /* the last that was compared */
    int64_t since; /* the first of those that were alike */
    int looks;     /* how many were; 0 if some process was busy outside MPI */
    uint64_t digest;
};

/* Whether the scene has a busy rank that shows no stack unless it is paused. */
bool fl_native_ranks_run(const struct fl_tree *tree);
/* Once the stacks of the dump at that time have been read. */
void fl_stillness_compare(struct fl_stillness *stillness, const struct fl_tree *tree, int64_t dump);
/* Since when no rank has run outside one call, or FL_UNKNOWN if that is not sure. */
int64_t fl_still_since(const struct fl_stillness *stillness);
/* Whether one more look would make it sure. */
bool fl_stillness_is_near(const struct fl_stillness *stillness);
#endif
