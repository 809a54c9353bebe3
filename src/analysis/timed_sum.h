/* The peak of a sum of series, whose changes come in any order. */
#ifndef FL_TIMED_SUM_H
#define FL_TIMED_SUM_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Start with `{ 0 }` to keep every change. Or set the first three, and changes count as if at the
 * start of their cell, in memory that does not grow with their number. */
struct fl_timed_sum {
    int64_t begin, width;
    size_t cells;
    struct fl_sum_step {
        int64_t time, change, spike;
    } * steps;
    size_t count, capacity;
    bool failed; /* for lack of memory */
};

/* `spike` is how far above its new value that one series was for a moment. Two spikes are never
 * taken to have come together. */
void fl_sum_change(struct fl_timed_sum *sum, int64_t time, int64_t change, int64_t spike);
/* Both were started alike. Frees `part`. */
void fl_sum_merge(struct fl_timed_sum *sum, struct fl_timed_sum *part);
/* Frees the sum. The peak, or FL_UNKNOWN if it never changed; *time is when it was first reached.
 */
int64_t fl_sum_finish(struct fl_timed_sum *sum, int64_t *time);
#endif
