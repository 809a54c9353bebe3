/* Helpers for fixed and growing arrays. */
#ifndef FL_ARRAY_H
#define FL_ARRAY_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FL_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Makes room for `needed` elements in the heap array `items`, whose capacity is `capacity`.
 * False when out of memory; the array is then unchanged. */
#define FL_RESERVE(items, capacity, needed)                                                        \
    fl_reserve(&(items), &(capacity), (needed), sizeof(__typeof__((items)[0])))
bool fl_reserve(void *items_address, size_t *capacity, size_t needed, size_t item_size);

static inline int64_t fl_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t fl_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}
#endif
