/* Counts of durations, in buckets at most 2% wide. Only buckets in use take memory. */
#ifndef FL_HISTOGRAM_H
#define FL_HISTOGRAM_H
#include "recording/wire.h"

enum {
    FL_OCTAVE_BITS = 6, /* each doubling has 64 buckets */
    FL_BUCKET_COUNT_BITS = 52,
};
#define FL_BUCKET_FULL ((UINT64_C(1) << FL_BUCKET_COUNT_BITS) - 1)

/* Start with `{ 0 }`. */
struct fl_histogram {
    uint64_t *slots; /* a hash table: the bucket above the count, or 0 */
    uint16_t used, capacity;
    uint8_t coarseness; /* some counts came from buckets 2^this times as wide */
};
void fl_histogram_free(struct fl_histogram *histogram);

/* These return false when out of memory. */
bool fl_histogram_count(struct fl_histogram *histogram, uint32_t bucket, uint64_t count);
bool fl_histogram_merge(struct fl_histogram *into, const struct fl_histogram *from);

/* The middle of the bucket that holds the `place`th shortest duration, from 1. */
int64_t fl_histogram_at(const struct fl_histogram *histogram, uint64_t place);

/* The mean and the standard deviation of the `kept` shortest durations. */
struct fl_moments {
    double mean, deviation;
};
struct fl_moments fl_histogram_moments(const struct fl_histogram *histogram, uint64_t kept);
/* How many durations are longer than this one, to within its bucket. */
uint64_t fl_histogram_above(const struct fl_histogram *histogram, int64_t duration);

/* Joins 2^coarseness buckets into one, up to FL_OCTAVE_BITS. */
void fl_put_histogram(struct fl_buffer *out, const struct fl_histogram *histogram,
                      unsigned coarseness);
/* False when out of memory. */
bool fl_get_histogram(struct fl_cursor *in, struct fl_histogram *histogram);

static inline uint32_t fl_histogram_home(const struct fl_histogram *histogram, uint32_t bucket)
{
    return (bucket * 40503 & UINT16_MAX) * histogram->capacity >> 16; /* by the golden ratio */
}

static inline uint32_t fl_histogram_bucket(int64_t duration)
{
    uint64_t value = (uint64_t)duration;
    uint32_t shift = 63 - FL_OCTAVE_BITS - (uint32_t)__builtin_clzll(value | 1 << FL_OCTAVE_BITS);
    return (shift << FL_OCTAVE_BITS) + (uint32_t)(value >> shift);
}

/* Fetches the memory that adding this duration will need. */
__attribute__((always_inline)) static inline void
fl_histogram_expect(const struct fl_histogram *histogram, int64_t duration)
{
    if (histogram->capacity)
        __builtin_prefetch(
            &histogram->slots[fl_histogram_home(histogram, fl_histogram_bucket(duration))]);
}

static inline bool fl_histogram_add(struct fl_histogram *histogram, int64_t duration)
{
    uint32_t bucket = fl_histogram_bucket(duration);
    if (histogram->capacity) {
        uint64_t *slot = &histogram->slots[fl_histogram_home(histogram, bucket)];
        /* It is this bucket's, and neither empty nor full. */
        if (*slot - ((uint64_t)bucket << FL_BUCKET_COUNT_BITS) - 1 < FL_BUCKET_FULL - 1) {
            ++*slot;
            return true;
        }
    }
    return fl_histogram_count(histogram, bucket, 1);
}
#endif
