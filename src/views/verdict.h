/* The analysis of a run, for people and for programs. */
#ifndef FL_VERDICT_H
#define FL_VERDICT_H
#include "base/buffer.h"
#include "recording/reader.h"

enum fl_verdict_form {
    FL_VERDICT_BRIEF, /* at the end of `run` and `attach` */
    FL_VERDICT_FULL,
    FL_VERDICT_JSON,
};

/* By fl_confidence. */
extern const char *const fl_confidence_names[3];

/* Analyses the run and appends the result to *out. 0 or -ENOMEM. */
int fl_verdict(struct fl_reader *reader, enum fl_verdict_form form, struct fl_buffer *out);
/* Likewise for a run that is already analysed. */
struct fl_analysis;
void fl_verdict_of(const struct fl_analysis *analysis, enum fl_verdict_form form,
                   struct fl_buffer *out);
#endif
