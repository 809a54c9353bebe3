/* TOTALS blocks: a tally as bytes. */
#ifndef FL_TOTALS_BLOCK_H
#define FL_TOTALS_BLOCK_H
#include "recording/tally.h"

/* Drafts the totals in about `budget` bytes, giving up detail only if it must. */
void fl_totals_draft(const struct fl_tally *tally, int64_t budget, struct fl_buffer *drafts);

/* Adds a payload to the tally, and `shift` to its times. 0, -EBADMSG or -ENOMEM. */
int fl_totals_apply(struct fl_tally *tally, struct fl_cursor in, int64_t shift);
/* Likewise, under the ranks that `rank` gives for the stored ones. */
int fl_totals_apply_ranked(struct fl_tally *tally, struct fl_cursor in, int64_t shift,
                           int64_t (*rank)(void *context, int64_t stored), void *context);
#endif
