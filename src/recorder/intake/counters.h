/* The counters of one probed process. Start with `{ 0 }`, `writer` and `process`. */
#ifndef FL_COUNTERS_H
#define FL_COUNTERS_H
#include "recorder/allowance.h"
#include "recording/writer.h"

struct fl_counters {
    struct fl_writer *writer;
    uint32_t process; /* a track */
    struct fl_counter *items;
    size_t count, capacity;
    struct fl_allowance allowance;
    bool holding; /* values that wait for a flush */
};

/* A number from 1 on that stands for the counter of this name, or 0 if there are too many. */
uint32_t fl_counters_find(struct fl_counters *counters, const char *name);
/* Of a flood of values, only the least, the greatest and the last are kept until each flush. */
void fl_counters_set(struct fl_counters *counters, uint32_t number, int64_t time, double value);
void fl_counters_flush(struct fl_counters *counters);
/* Flushes, and retires their tracks. */
void fl_counters_close(struct fl_counters *counters, int64_t importance);
#endif
