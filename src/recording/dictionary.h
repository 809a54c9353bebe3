/* Numbers different runs of bytes from 0, in the order first seen. */
#ifndef FL_DICTIONARY_H
#define FL_DICTIONARY_H
#include "base/hash.h"
#include "recording/wire.h"

#define FL_NO_ID UINT32_MAX

/* Start with `{ 0 }`. */
struct fl_dictionary {
    struct fl_buffer bytes;
    uint32_t *ends; /* of each entry's bytes */
    size_t count, capacity;
    /* A hash table of ids plus 1. Their spare high bits hold more of the hash, so that a search
     * seldom fetches the bytes of another entry. */
    uint32_t *slots;
    size_t slot_count;
    struct fl_buffer scratch;
};
void fl_dictionary_free(struct fl_dictionary *dictionary);

/* Finds the bytes, or adds them if `may_add`. FL_NO_ID if they are absent or memory ran out. */
uint32_t fl_dictionary_id(struct fl_dictionary *dictionary, const void *bytes, size_t len,
                          bool may_add);
/* Likewise for a scope, as fl_put_scope stores it. */
uint32_t fl_dictionary_scope(struct fl_dictionary *dictionary, const struct fl_scope *scope,
                             bool may_add);

/* Valid until the next addition. */
static inline struct fl_cursor fl_dictionary_entry(const struct fl_dictionary *dictionary,
                                                   uint32_t id)
{
    uint32_t start = id ? dictionary->ends[id - 1] : 0;
    return (struct fl_cursor){ dictionary->bytes.data + start, dictionary->ends[id] - start,
                               false };
}
#endif
