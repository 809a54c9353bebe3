/* The rows of a memory_logger log at an even pace, from the windows of a run that is growing. */
#ifndef FL_MOOSE_LIVE_H
#define FL_MOOSE_LIVE_H
#include "recording/dictionary.h"
#include "recording/reader.h"

/* Set the first group of members and zero the rest. */
struct fl_moose_live {
    int64_t delay, period; /* before a host's first row, and between its rows */
    int64_t interval;      /* between readings; it divides the period */

    struct fl_buffer out; /* whole rows, for the caller to take */
    int64_t rows, peak;

    struct fl_dictionary streams;
    struct fl_moose_host *hosts;
    size_t host_capacity;
    struct fl_buffer output; /* since the last row */
    int64_t origin, time, total;
};
void fl_moose_live_free(struct fl_moose_live *live);

/* Adds the rows of the window (after, until]. 0 or -ENOMEM. */
int fl_moose_live_advance(struct fl_moose_live *live, struct fl_reader *reader, int64_t after,
                          int64_t until);
/* Adds each host's peak since its last row, and unless the recording is `cut` its row of 0.
 * `reader` may be NULL. */
void fl_moose_live_end(struct fl_moose_live *live, const struct fl_reader *reader, bool cut);
#endif
