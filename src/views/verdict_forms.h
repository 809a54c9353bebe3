/* The forms that verdict.c chooses between. */
#ifndef FL_VERDICT_FORMS_H
#define FL_VERDICT_FORMS_H
#include "analysis/analysis.h"

void fl_verdict_text(const struct fl_analysis *analysis, bool brief, struct fl_buffer *out);
void fl_verdict_json(const struct fl_analysis *analysis, struct fl_buffer *out);
/* The largest processes, the root, and those that findings name. */
void fl_process_table(const struct fl_analysis *analysis, struct fl_buffer *out);

/* A memory request as each scheduler spells it. */
struct fl_request_lines {
    char slurm[48], pbs[48], kubernetes[112];
};
struct fl_request_lines fl_request_lines(int64_t bytes);
#endif
