/* Reads the process's memory at the edges of scopes, as often as a small budget allows. The
 * recorder's samples alone would blame the end of one phase's growth on the next phase. */
#ifndef FL_RESIDENT_H
#define FL_RESIDENT_H
#include "probe/thread.h"

/* The ticks from which fl_refresh_resident will read. */
uint64_t fl_next_reading(const struct fl_thread *thread);
/* Updates thread->resident if it is old and the budget allows. Returns whether it did. */
bool fl_refresh_resident(struct fl_thread *thread, uint64_t now);
/* Gives the bytes of a span that ends now, if it is long enough, and otherwise FL_UNKNOWN. */
void fl_measure_span(struct fl_thread *thread, const struct fl_resident *at_begin, uint64_t begin,
                     uint64_t now, int64_t *retained, int64_t *peak);
void fl_forget_resident(struct fl_thread *thread);
#endif
