/* Sorting numbers, and searching what is sorted. */
#ifndef FL_ORDER_H
#define FL_ORDER_H
#include <stddef.h>
#include <stdint.h>

/* For qsort. */
static inline int fl_by_int64(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static inline int fl_by_uint64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Of structs that are sorted by `member`: how many have it below `key`, or at most `key`. That is
 * also the index of the first of the rest. */
#define FL_COUNT_BELOW(items, count, member, key) FL_BISECT(items, count, member, <, key)
#define FL_COUNT_UP_TO(items, count, member, key) FL_BISECT(items, count, member, <=, key)

#define FL_BISECT(items, count, member, precedes, key)                                             \
    ({                                                                                             \
        size_t bisect_low = 0, bisect_high = (count);                                              \
        while (bisect_low < bisect_high) {                                                         \
            size_t bisect_middle = (bisect_low + bisect_high) / 2;                                 \
            if ((items)[bisect_middle].member precedes(key))                                       \
                bisect_low = bisect_middle + 1;                                                    \
            else                                                                                   \
                bisect_high = bisect_middle;                                                       \
        }                                                                                          \
        bisect_low;                                                                                \
    })
#endif
