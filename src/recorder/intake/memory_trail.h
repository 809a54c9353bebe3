/* The readings of a process's RSS that could be the peak of a span that is still to come. */
#ifndef FL_MEMORY_TRAIL_H
#define FL_MEMORY_TRAIL_H
#include <stddef.h>
#include <stdint.h>

/* Start with `{ 0 }`. */
struct fl_memory_trail {
    struct fl_memory_level {
        int64_t from, until; /* it was reached at some moment between these */
        int64_t bytes;
    } * levels;
    size_t count, capacity;
};

/* `until` never falls from one call to the next. */
void fl_memory_trail_add(struct fl_memory_trail *trail, struct fl_memory_level level);
/* The highest level that was surely reached within these times, or FL_UNKNOWN. */
int64_t fl_memory_trail_peak(const struct fl_memory_trail *trail, int64_t begin, int64_t end);
void fl_memory_trail_free(struct fl_memory_trail *trail);
#endif
