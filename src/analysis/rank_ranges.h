/* Folds many ranks into ranges: "0-3, 7, 9-511". */
#ifndef FL_RANK_RANGES_H
#define FL_RANK_RANGES_H
#include <stdint.h>

#include "base/buffer.h"
#include "base/json.h"

/* Start with `{ 0 }`, and add ranks in rising order. */
struct fl_rank_ranges {
    struct fl_rank_range {
        int64_t first, last;
    } * items;
    size_t count, capacity;
    int64_t ranks;
    bool failed; /* for lack of memory */
};

/* Does nothing if `last` is below `first`. */
void fl_ranges_add(struct fl_rank_ranges *ranges, int64_t first, int64_t last);
void fl_ranges_free(struct fl_rank_ranges *ranges);

/* Appends "rank 3", "ranks 0-3, 7" or, beyond a few ranges, "256 ranks (0, 2, 4, ...)". */
void fl_name_ranks(struct fl_buffer *out, const struct fl_rank_ranges *ranges);
/* All of them, as "0-3,7"; null if there are none. */
void fl_json_ranks(struct fl_json *json, const char *key, const struct fl_rank_ranges *ranges);
#endif
