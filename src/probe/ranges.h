/* Free scopes: those that are on no thread's stack. probe.h describes these. */
#ifndef FL_RANGES_H
#define FL_RANGES_H
#include "probe/probe.h"

void fl_start_range(struct fl_range *range, uint32_t scope);
void fl_finish_range(struct fl_range *range, int64_t inner, int64_t stage_inner, unsigned flags,
                     const struct fl_probe_details *details);
/* Of the calling thread: its innermost nested scope, or a free one that it began later. */
uint32_t fl_innermost_open(void);
/* In the child of a fork, which may have interrupted that. */
void fl_replace_ring_in_use(void);
#endif
