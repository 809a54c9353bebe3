#include "recording/histogram.h"

#include <math.h>
#include <stdlib.h>

#include "base/order.h"

enum {
    PER_OCTAVE = 1 << FL_OCTAVE_BITS,
    OCTAVES = 64 - FL_OCTAVE_BITS,
    BUCKETS = OCTAVES * PER_OCTAVE,
};

static uint32_t bucket_of(uint64_t slot)
{
    return (uint32_t)(slot >> FL_BUCKET_COUNT_BITS);
}

static uint64_t count_of(uint64_t slot)
{
    return slot & FL_BUCKET_FULL;
}

void fl_histogram_free(struct fl_histogram *histogram)
{
    free(histogram->slots);
    *histogram = (struct fl_histogram){ 0 };
}

static uint64_t *slot_for(const struct fl_histogram *histogram, uint32_t bucket)
{
    uint32_t at = fl_histogram_home(histogram, bucket);
    while (histogram->slots[at] && bucket_of(histogram->slots[at]) != bucket)
        at = at + 1 < histogram->capacity ? at + 1 : 0;
    return &histogram->slots[at];
}

static bool grow(struct fl_histogram *histogram)
{
    struct fl_histogram grown = *histogram;
    grown.capacity = (uint16_t)(histogram->capacity * 3 / 2 + 3);
    grown.slots = calloc(grown.capacity, sizeof *grown.slots);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < histogram->capacity; i++)
        if (histogram->slots[i])
            *slot_for(&grown, bucket_of(histogram->slots[i])) = histogram->slots[i];
    free(histogram->slots);
    *histogram = grown;
    return true;
}

bool fl_histogram_count(struct fl_histogram *histogram, uint32_t bucket, uint64_t count)
{
    if (!count)
        return true;
    if ((histogram->used + 1) * 4 > histogram->capacity * 3 && !grow(histogram))
        return false;
    uint64_t *slot = slot_for(histogram, bucket), room = FL_BUCKET_FULL - count_of(*slot);
    histogram->used += !*slot;
    *slot = (*slot + (count < room ? count : room)) | (uint64_t)bucket << FL_BUCKET_COUNT_BITS;
    return true;
}

bool fl_histogram_merge(struct fl_histogram *into, const struct fl_histogram *from)
{
    if (from->coarseness > into->coarseness)
        into->coarseness = from->coarseness;
    for (size_t i = 0; i < from->capacity; i++)
        if (!fl_histogram_count(into, bucket_of(from->slots[i]), count_of(from->slots[i])))
            return false;
    return true;
}

/* The first of the counts that reach *place, which is lowered by those before it. */
static uint32_t reach(const uint64_t *counts, uint32_t size, uint64_t *place)
{
    uint32_t at = 0;
    for (; at + 1 < size && counts[at] < *place; at++)
        *place -= counts[at];
    return at;
}

static int64_t middle_of(uint32_t bucket)
{
    int64_t octave = bucket / PER_OCTAVE, step = bucket % PER_OCTAVE;
    if (!octave)
        return step;
    int64_t width = INT64_C(1) << (octave - 1);
    return (PER_OCTAVE + step) * width + width / 2;
}

int64_t fl_histogram_at(const struct fl_histogram *histogram, uint64_t place)
{
    uint64_t octaves[OCTAVES] = { 0 }, steps[PER_OCTAVE] = { 0 };
    for (size_t i = 0; i < histogram->capacity; i++)
        octaves[bucket_of(histogram->slots[i]) / PER_OCTAVE] += count_of(histogram->slots[i]);
    uint32_t octave = reach(octaves, OCTAVES, &place);
    for (size_t i = 0; i < histogram->capacity; i++)
        if (bucket_of(histogram->slots[i]) / PER_OCTAVE == octave)
            steps[bucket_of(histogram->slots[i]) % PER_OCTAVE] += count_of(histogram->slots[i]);
    return middle_of(octave * PER_OCTAVE + reach(steps, PER_OCTAVE, &place));
}

struct fl_moments fl_histogram_moments(const struct fl_histogram *histogram, uint64_t kept)
{
    int64_t longest = fl_histogram_at(histogram, kept);
    double sum = 0, squares = 0, count = 0;
    for (size_t i = 0; i < histogram->capacity; i++) {
        int64_t duration = middle_of(bucket_of(histogram->slots[i]));
        double weight = duration < longest ? (double)count_of(histogram->slots[i]) : 0;
        count += weight;
        sum += weight * (double)duration;
        squares += weight * (double)duration * (double)duration;
    }
    double rest = (double)kept - count, last = (double)longest;
    double mean = (sum + rest * last) / (double)kept;
    double variance = (squares + rest * last * last) / (double)kept - mean * mean;
    return (struct fl_moments){ mean, variance > 0 ? sqrt(variance) : 0 };
}

uint64_t fl_histogram_above(const struct fl_histogram *histogram, int64_t duration)
{
    uint64_t count = 0;
    for (size_t i = 0; i < histogram->capacity; i++)
        if (bucket_of(histogram->slots[i]) > fl_histogram_bucket(duration))
            count += count_of(histogram->slots[i]);
    return count;
}

/* The first octave's buckets are single nanoseconds, and are never joined. */
static uint32_t joined_bucket(uint32_t bucket, unsigned coarseness)
{
    return bucket < PER_OCTAVE ? bucket : PER_OCTAVE + ((bucket - PER_OCTAVE) >> coarseness);
}

static uint32_t middle_bucket(uint32_t joined, unsigned coarseness)
{
    if (joined < PER_OCTAVE)
        return joined;
    return PER_OCTAVE + ((joined - PER_OCTAVE) << coarseness) + (1U << coarseness) / 2;
}

void fl_put_histogram(struct fl_buffer *out, const struct fl_histogram *histogram,
                      unsigned coarseness)
{
    uint64_t *sorted = calloc(histogram->used + 1, sizeof *sorted);
    if (!sorted) {
        out->failed = true;
        return;
    }
    size_t count = 0;
    for (size_t i = 0; i < histogram->capacity; i++)
        if (histogram->slots[i])
            sorted[count++] = histogram->slots[i];
    qsort(sorted, count, sizeof *sorted, fl_by_uint64);
    coarseness = coarseness > histogram->coarseness ? coarseness : histogram->coarseness;
    fl_put_unsigned(out, coarseness);
    uint32_t before = 0;
    for (size_t i = 0; i < count;) {
        uint32_t joined = joined_bucket(bucket_of(sorted[i]), coarseness);
        uint64_t sum = 0;
        while (i < count && joined_bucket(bucket_of(sorted[i]), coarseness) == joined)
            sum += count_of(sorted[i++]);
        fl_put_unsigned(out, sum);
        fl_put_unsigned(out, joined - before);
        before = joined;
    }
    fl_put_unsigned(out, 0);
    free(sorted);
}

bool fl_get_histogram(struct fl_cursor *in, struct fl_histogram *histogram)
{
    uint32_t coarseness = fl_get_at_most(in, FL_OCTAVE_BITS), joined = 0;
    histogram->coarseness = (uint8_t)coarseness;
    for (uint64_t count; (count = fl_get_unsigned(in));) {
        joined += fl_get_at_most(in, joined_bucket(BUCKETS - 1, coarseness) - joined);
        if (!fl_histogram_count(histogram, middle_bucket(joined, coarseness), count))
            return false;
    }
    return true;
}
