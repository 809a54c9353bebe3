/* A quick hash. Its values are stored in packs, so it must not change. */
#ifndef FL_HASH_H
#define FL_HASH_H
#include <stdint.h>

static inline uint64_t fl_hash_step(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Accepts NULL. */
static inline uint64_t fl_hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = fl_hash_step(hash, (unsigned char)*text);
    return hash;
}
#endif
