/* Says what a run was read from. */
#ifndef FL_INPUT_FORMS_H
#define FL_INPUT_FORMS_H
#include "analysis/analysis.h"
#include "base/json.h"

/* Lines of the text verdict: the run and its inputs, and the command to give next. */
void fl_input_lines(const struct fl_analysis *analysis, struct fl_buffer *out);
void fl_next_line(const struct fl_run_info *run, bool brief, struct fl_buffer *out);

/* The keys `inputs` and, for Stormlog's files, `session`. */
void fl_inputs_json(struct fl_json *json, const struct fl_run_info *run);

/* The input that has Stormlog's sessions, or NULL. */
const struct fl_input_info *fl_stormlog_input(const struct fl_run_info *run);
/* That one, or else the first, whose runs then stand for sessions. */
const struct fl_input_info *fl_session_input(const struct fl_run_info *run);
/* Stormlog's `session`, with that key. */
void fl_session_json(struct fl_json *json, const struct fl_input_info *input);
#endif
