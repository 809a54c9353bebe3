/* Whether memory has risen steadily, over any span from two seconds to ten days, in constant
 * memory. It follows the floor, so that temporaries and a sawtooth neither hide a rise nor make
 * one. */
#ifndef FL_TREND_H
#define FL_TREND_H
#include <stdbool.h>
#include <stdint.h>

enum {
    FL_TREND_SCALES = 19,
    FL_TREND_BUCKETS = 28,
    FL_GROWTH_SCALES = 10,
};

struct fl_trend_bucket {
    int64_t low, high;
};

/* Start with `{ 0 }`. Each scale's buckets are twice as long as those of the one before. */
struct fl_memory_trend {
    struct fl_trend_scale {
        struct fl_trend_bucket buckets[FL_TREND_BUCKETS]; /* a ring */
        int64_t count, judged;
    } scales[FL_TREND_SCALES];
    struct fl_trend_bucket open;
    int64_t last;
    bool begun;
};

struct fl_forecast {
    int64_t span; /* for how long it has risen, at least */
    int64_t bytes_per_s, time_left;
};

void fl_trend_add(struct fl_memory_trend *trend, int64_t time, int64_t bytes);
/* True if it has risen for long enough to believe that it will use up the `headroom` below
 * `limit` too. Each span is judged once. */
bool fl_trend_forecast(struct fl_memory_trend *trend, int64_t limit, int64_t headroom,
                       struct fl_forecast *forecast);

/* What one process held at a few moments of the past, ever further apart. Start with `{ 0 }`. */
struct fl_growth_marks {
    struct fl_growth_mark {
        int64_t time, bytes;
    } oldest[FL_GROWTH_SCALES], older[FL_GROWTH_SCALES], newer[FL_GROWTH_SCALES];
};

void fl_growth_marks_add(struct fl_growth_marks *marks, int64_t time, int64_t bytes);
/* Bytes per second, over as much of the last `span` as the marks allow. */
int64_t fl_growth_marks_rate(const struct fl_growth_marks *marks, int64_t time, int64_t bytes,
                             int64_t span);
/* The same without the span's last quarter, where a trend has yet to tell one large allocation from
 * growth. 0 for a newcomer. */
int64_t fl_growth_marks_lasting_rate(const struct fl_growth_marks *marks, int64_t time,
                                     int64_t span);
#endif
