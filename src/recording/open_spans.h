/* A track's open spans. The catalog holds them as stored; only a reader unpacks them. */
#ifndef FL_OPEN_SPANS_H
#define FL_OPEN_SPANS_H
#include "recording/catalog.h"
#include "recording/dictionary.h"

/* Replaces them, unless they are unchanged. `scopes` has their ids, and 0 stands in for any other.
 * Beyond `limit` bytes, the outermost and the innermost stay. 0 or -ENOMEM. */
int fl_open_spans_set(struct fl_catalog *catalog, struct fl_entry *entry,
                      const struct fl_dictionary *scopes, const struct fl_span *spans, size_t count,
                      size_t limit);
/* Replaces them with stored ones. 0, -EBADMSG or -ENOMEM. */
int fl_open_spans_apply(struct fl_catalog *catalog, struct fl_entry *entry, struct fl_cursor in);
/* Sets the track's `open`, adding `shift` to the times. They may not change again. 0 or -ENOMEM. */
int fl_open_spans_unpack(struct fl_entry *entry, int64_t shift);
#endif
