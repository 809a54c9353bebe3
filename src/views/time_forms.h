/* Where the time went and where threads were last seen, as parts of the verdict. */
#ifndef FL_TIME_FORMS_H
#define FL_TIME_FORMS_H
#include "analysis/analysis.h"
#include "base/json.h"

void fl_time_tables(const struct fl_analysis *analysis, struct fl_buffer *out);
/* The key `time`. */
void fl_time_json(struct fl_json *json, const struct fl_analysis *analysis);

/* The line that says where a killed process was, unless a finding does. */
void fl_where_line(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_last_stacks_text(const struct fl_analysis *analysis, struct fl_buffer *out);
/* The key `last_stacks`. */
void fl_last_stacks_json(struct fl_json *json, const struct fl_analysis *analysis);
#endif
