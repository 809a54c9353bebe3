/* What `gpumemprof analyze` writes and prints, from floodline's analysis. */
#ifndef FL_GPUMEMPROF_REPORT_H
#define FL_GPUMEMPROF_REPORT_H
#include "analysis/analysis.h"
#include "parsing/value.h"

/* Whether Stormlog would try to load this JSON as events, and find some. */
bool fl_looks_like_events(const struct fl_json_value *value);

/* The report, as JSON. `other` is the input if that is JSON which does not look like events.
 * Either may be NULL. */
void fl_gpumemprof_report(const struct fl_analysis *analysis, const struct fl_json_value *other,
                          struct fl_buffer *out);

/* The console's summary of such a report, so that the two cannot disagree. */
void fl_gpumemprof_report_lines(const struct fl_buffer *report, const char *input, int64_t size,
                                struct fl_buffer *out);
/* Says which session or run was read, if it has an id. */
void fl_gpumemprof_session_line(const struct fl_analysis *analysis, struct fl_buffer *out);
#endif
