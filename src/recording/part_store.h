/* The frames and stacks of all the streams that are read together. Equal ones are one object, so a
 * thousand ranks that run the same program cost little more than one. */
#ifndef FL_PART_STORE_H
#define FL_PART_STORE_H
#include "recording/parts.h"

/* Start with `{ .parts.limit = ... }`. Each stream adds its parts through an fl_stack_table. */
struct fl_part_store {
    struct fl_parts parts;
    size_t site_count; /* of the streams so far */

    /* Once built. A part's place in the array of its type is in `places`, by its id less 1. */
    uint32_t *places;
    struct fl_module *modules;
    struct fl_location *locations;
    struct fl_frame *frames;
    struct fl_scope *scopes;
    struct fl_stack *stacks;
    struct fl_stack_memo *memos;
    uint32_t *stack_ids;
    size_t frame_count, stack_count;
    void **late_names; /* by frame, once any has been named by fl_part_store_name */
};
void fl_part_store_free(struct fl_part_store *store);

/* Makes the objects. Nothing may be added later. 0 or -ENOMEM. */
int fl_part_store_build(struct fl_part_store *store);
/* Gives a frame a copy of these locations, if there is memory for one. */
void fl_part_store_name(struct fl_part_store *store, size_t frame,
                        const struct fl_location *locations, size_t count);

#define FL_PART_IN(store, array, id) ((id) ? &(store)->array[(store)->places[(id)-1]] : NULL)
#endif
