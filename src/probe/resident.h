/* Reads the process's memory at the edges of scopes, as often as a small budget allows. The
 * recorder's samples alone would blame the end of one phase's growth on the next phase. */
#ifndef FL_RESIDENT_H
#define FL_RESIDENT_H
#include "probe/records.h"

/* The ticks from which fl_refresh_resident will read. */
uint64_t fl_next_reading(const struct fl_thread *thread);
/* Updates thread->resident if it is old and the budget allows. */
void fl_refresh_resident(struct fl_thread *thread, uint64_t now);
/* Gives the memory at the begin of a span, and returns its ticks. A scope that is new, or was long
 * last time, is read whatever the budget. */
uint64_t fl_measure_begin(struct fl_thread *thread, uint32_t scope, struct fl_resident *at_begin);
/* Gives the bytes of a span that ends now, if it is long enough, and otherwise FL_UNKNOWN. */
void fl_measure_span(struct fl_thread *thread, const struct fl_ended_span *span, int64_t *retained,
                     int64_t *peak);
void fl_forget_resident(struct fl_thread *thread);
#endif
