/* DEFINITIONS blocks: a catalog as bytes. Applying the same block twice changes nothing. */
#ifndef FL_DEFINITIONS_H
#define FL_DEFINITIONS_H
#include "recording/catalog.h"
#include "recording/wire.h"

/* Drafts what changed at or after stamp `since`, if anything did. Returns how many of the bytes
 * are open spans. */
size_t fl_definitions_draft(const struct fl_catalog *catalog, uint64_t since,
                            struct fl_buffer *drafts);

/* Merges a payload into the catalog. 0, -EBADMSG or -ENOMEM. */
int fl_definitions_apply(struct fl_catalog *catalog, struct fl_cursor in);
#endif
