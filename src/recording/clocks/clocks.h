/* Puts the streams of a run on one clock; docs/clocks.md gives the rules. */
#ifndef FL_CLOCKS_H
#define FL_CLOCKS_H
#include "base/array.h"
#include "recording/reader_state.h"

/* Offsets stay this close to 0, so that Unix times less them cannot overflow. */
static inline int64_t fl_clamp_offset(int64_t offset)
{
    return fl_max(fl_min(offset, 2 * FL_MAX_TIME), -2 * FL_MAX_TIME);
}

/* Sets each stream's `shift`, `drift` and `clock`, and the run's wall origin. Catalogs must be
 * loaded with the streams' own times, which this corrects. 0 or -ENOMEM. */
int fl_align_clocks(struct fl_reader *reader);

/* One of the reader's own texts for `fl_clock_offset.source`, by its name; or NULL. */
const char *fl_clock_source_named(const char *name);
/* What follows "by" in a sentence. */
const char *fl_clock_source_wording(const char *source);
#endif
