/* Weighs the calls of one flame graph, and writes only those that matter most. */
#ifndef FL_SCALES_H
#define FL_SCALES_H
#include "views/documents/flames/calls.h"

struct fl_scales {
    struct fl_calls *calls;
    uint32_t *places; /* by call: its place among the pans, plus 1 */
    /* Of the calls that were given anything, and of their callers, which come before them. */
    struct fl_pan {
        int64_t own, total, shown;
        uint32_t call, caller; /* the latter is a place */
        uint32_t holder;       /* the place of the nearest call that is written */
        uint16_t grade;
        uint8_t callees; /* up to 2 */
    } * pans;
    size_t count;
};

/* For a tree that has stopped growing. Free the scales even after a failure. 0 or -ENOMEM. */
int fl_scales_begin(struct fl_scales *scales, struct fl_calls *calls);
void fl_scales_free(struct fl_scales *scales);

/* An amount may be negative, but not the sum of a call's. */
void fl_scales_add(struct fl_scales *scales, uint32_t call, int64_t amount);
void fl_scales_empty(struct fl_scales *scales);

/* The keys `total`, `calls` and `amounts`, for about `limit` calls. What is left out counts for its
 * caller, so the amounts always add up to the total. */
void fl_scales_write(struct fl_scales *scales, size_t limit, bool as_seconds, struct fl_json *json);
#endif
