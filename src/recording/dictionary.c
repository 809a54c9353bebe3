#include "recording/dictionary.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void fl_dictionary_free(struct fl_dictionary *dictionary)
{
    fl_buffer_free(&dictionary->bytes);
    fl_buffer_free(&dictionary->scratch);
    free(dictionary->ends);
    free(dictionary->slots);
    *dictionary = (struct fl_dictionary){ 0 };
}

static uint64_t hash_of(const char *bytes, size_t len)
{
    uint64_t hash = len, word;
    for (; len >= sizeof word; bytes += sizeof word, len -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = fl_hash_step(hash, word);
    }
    for (word = 0; len; len--)
        word = word << 8 | (uint8_t)*bytes++;
    return fl_hash_step(fl_hash_step(hash, word), 0);
}

static uint32_t id_mask(const struct fl_dictionary *dictionary)
{
    return (uint32_t)(dictionary->slot_count - 1);
}

static uint32_t tag_of(const struct fl_dictionary *dictionary, uint64_t hash)
{
    return (uint32_t)(hash >> 32) & ~id_mask(dictionary);
}

static uint32_t find(const struct fl_dictionary *dictionary, uint64_t hash, const void *bytes,
                     size_t len)
{
    uint32_t mask = id_mask(dictionary), tag = tag_of(dictionary, hash), slot;
    for (size_t at = hash & mask; (slot = dictionary->slots[at]); at = (at + 1) & mask) {
        if ((slot & ~mask) != tag)
            continue;
        struct fl_cursor entry = fl_dictionary_entry(dictionary, (slot & mask) - 1);
        if (entry.left == len && (!len || memcmp(entry.at, bytes, len) == 0))
            return (slot & mask) - 1;
    }
    return FL_NO_ID;
}

static void place(struct fl_dictionary *dictionary, uint64_t hash, uint32_t id)
{
    size_t mask = id_mask(dictionary), at = hash & mask;
    while (dictionary->slots[at])
        at = (at + 1) & mask;
    dictionary->slots[at] = tag_of(dictionary, hash) | (id + 1);
}

static bool make_room(struct fl_dictionary *dictionary)
{
    if (dictionary->count >= UINT32_MAX / 4 ||
        !FL_RESERVE(dictionary->ends, dictionary->capacity, dictionary->count + 1))
        return false;
    if (dictionary->count * 2 < dictionary->slot_count)
        return true;
    size_t count = dictionary->slot_count ? dictionary->slot_count * 2 : 16;
    uint32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    free(dictionary->slots);
    dictionary->slots = slots;
    dictionary->slot_count = count;
    for (uint32_t id = 0; id < dictionary->count; id++) {
        struct fl_cursor entry = fl_dictionary_entry(dictionary, id);
        place(dictionary, hash_of(entry.at, entry.left), id);
    }
    return true;
}

uint32_t fl_dictionary_id(struct fl_dictionary *dictionary, const void *bytes, size_t len,
                          bool may_add)
{
    uint64_t hash = hash_of(bytes, len);
    uint32_t id = dictionary->count ? find(dictionary, hash, bytes, len) : FL_NO_ID;
    if (id != FL_NO_ID || !may_add || dictionary->bytes.len + len > UINT32_MAX ||
        !make_room(dictionary))
        return id;
    fl_buffer_append(&dictionary->bytes, bytes, len);
    if (dictionary->bytes.failed) {
        dictionary->bytes.failed = false;
        return FL_NO_ID;
    }
    id = (uint32_t)dictionary->count++;
    dictionary->ends[id] = (uint32_t)dictionary->bytes.len;
    place(dictionary, hash, id);
    return id;
}

uint32_t fl_dictionary_scope(struct fl_dictionary *dictionary, const struct fl_scope *scope,
                             bool may_add)
{
    struct fl_buffer *key = &dictionary->scratch;
    fl_buffer_clear(key);
    fl_put_scope(key, scope);
    return key->failed ? FL_NO_ID : fl_dictionary_id(dictionary, key->data, key->len, may_add);
}
