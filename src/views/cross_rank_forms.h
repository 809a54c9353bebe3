/* The comparison of ranks in a verdict. Both do nothing for a run with fewer than two ranks. */
#ifndef FL_CROSS_RANK_FORMS_H
#define FL_CROSS_RANK_FORMS_H
#include "analysis/analysis.h"
#include "base/json.h"

/* Stormlog's `cross_rank_analysis`, with that key. */
void fl_cross_rank_json(struct fl_json *json, const struct fl_analysis *analysis);
/* What the comparison showed, where that is no finding. */
void fl_cross_rank_line(const struct fl_analysis *analysis, struct fl_buffer *out);
#endif
