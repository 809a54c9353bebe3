/* The stacks and sites of a stream, as read from its PARTS blocks. */
#ifndef FL_STACK_TABLE_H
#define FL_STACK_TABLE_H
#include "recording/catalog.h"
#include "recording/parts.h"

/* Start with `{ .parts.limit = ... }`. It numbers the parts anew, so that equal ones are one. */
struct fl_stack_table {
    struct fl_parts parts;
    struct fl_dictionary stored_ids; /* an archive's are apart from the others */
    uint32_t *ids;                   /* ours, by those */
    size_t id_capacity;
    uint64_t left_out; /* parts, for lack of room */

    /* Once built. A part's place in the array of its type is in `places`, by its id less 1. */
    uint32_t *places;
    struct fl_module *modules;
    struct fl_location *locations;
    struct fl_frame *frames;
    struct fl_scope *scopes;
    struct fl_stack *stacks;
    struct fl_site *sites; /* `track` is NULL if the catalog lacks it */
    uint32_t *stack_ids, *site_ids;
    size_t frame_count, stack_count, site_count;
    void **late_names; /* by frame, once any has been named by the next function */
};
void fl_stack_table_free(struct fl_stack_table *table);

/* Takes in a PARTS block. Parts that need one that is missing are passed over. 0, -EBADMSG or
 * -ENOMEM. */
int fl_stack_table_load(struct fl_stack_table *table, struct fl_cursor in, bool in_archive);
/* Makes the objects, whose indexes start as given. Nothing may be loaded later. 0 or -ENOMEM. */
int fl_stack_table_build(struct fl_stack_table *table, const struct fl_catalog *catalog,
                         size_t first_stack, size_t first_site);

/* Gives a frame a copy of these locations, if there is memory for one. */
void fl_stack_table_name(struct fl_stack_table *table, size_t frame,
                         const struct fl_location *locations, size_t count);

/* By stored id. NULL if there is none. */
const struct fl_stack *fl_stack_table_stack(struct fl_stack_table *table, uint32_t id,
                                            bool in_archive);
const struct fl_site *fl_stack_table_site(struct fl_stack_table *table, uint32_t id,
                                          bool in_archive);
#endif
