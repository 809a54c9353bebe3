/* Spreads independent pieces of work over the cores that this process may use. */
#ifndef FL_LANES_H
#define FL_LANES_H
#include <stddef.h>

enum {
    FL_MAX_LANES = 8 /* a login node is shared */
};

/* Calls `work` once for each piece, in up to `lanes` threads, of which the caller's is lane 0. Each
 * lane gets its pieces in rising order. After a failure no more are begun. Returns 0, or the
 * result of the lowest piece that failed. */
int fl_in_lanes(size_t lanes, size_t pieces, int (*work)(void *context, size_t piece),
                void *context);
/* The calling thread's lane, below FL_MAX_LANES; 0 outside fl_in_lanes. */
size_t fl_lane(void);
#endif
