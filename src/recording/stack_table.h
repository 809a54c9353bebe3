/* A stream's ids for stacks and sites, as read from its PARTS blocks, and the sites themselves. */
#ifndef FL_STACK_TABLE_H
#define FL_STACK_TABLE_H
#include "recording/catalog.h"
#include "recording/part_store.h"

/* Start with `{ .store = ... }`. */
struct fl_stack_table {
    struct fl_part_store *store;
    struct fl_id_page *pages; /* what each stored id stands for */
    uint32_t *slots;          /* a hash table of pages plus 1 */
    size_t page_count, page_capacity, slot_count;
    uint64_t left_out; /* parts, for lack of room */

    uint32_t *site_ids; /* the store's */
    size_t first_site, site_count, site_capacity;
    struct fl_site *sites; /* once built; `track` is NULL if the catalog lacks it */
};
void fl_stack_table_free(struct fl_stack_table *table);

/* Takes in a PARTS block; all of a stream's must come before another's. Parts that need one that is
 * missing are passed over. 0, -EBADMSG or -ENOMEM. */
int fl_stack_table_load(struct fl_stack_table *table, struct fl_cursor in, bool in_archive);
/* Makes the sites, once the store is built. 0 or -ENOMEM. */
int fl_stack_table_build(struct fl_stack_table *table, const struct fl_catalog *catalog);

/* By stored id. NULL if there is none. */
const struct fl_stack *fl_stack_table_stack(const struct fl_stack_table *table, uint32_t id,
                                            bool in_archive);
const struct fl_site *fl_stack_table_site(const struct fl_stack_table *table, uint32_t id,
                                          bool in_archive);
#endif
