/* Prometheus's text format, kept valid whatever the labels hold. */
#ifndef FL_EXPOSITION_H
#define FL_EXPOSITION_H
#include "recording/dictionary.h"

enum {
    FL_MOST_SERIES = 16384 /* of one metric */
};

struct fl_metric {
    const char *name; /* after "floodline_" */
    const char *type, *help;
    bool adds_up; /* what comes with equal labels; otherwise the first counts */
};

/* Start with `{ .out = ... }`. Running out of memory makes `out` fail. */
struct fl_exposition {
    struct fl_buffer *out;
    struct fl_buffer labels;     /* of the next sample */
    struct fl_dictionary series; /* of the metric in hand: a suffix, then labels */
    double *values;
    size_t capacity;
    int64_t dropped; /* series beyond the most */
};

/* These add a label to the next sample, unless its value is NULL, empty or FL_UNKNOWN. */
void fl_label_text(struct fl_exposition *exposition, const char *name, const char *value);
void fl_label_number(struct fl_exposition *exposition, const char *name, int64_t value);
/* Uses up the labels. NAN is left out. `suffix` is "", or a summary's "_sum" or "_count". */
void fl_expose(struct fl_exposition *exposition, const struct fl_metric *metric, const char *suffix,
               double value);
/* Writes the metric, unless it had no samples. */
void fl_end_metric(struct fl_exposition *exposition, const struct fl_metric *metric);
void fl_exposition_free(struct fl_exposition *exposition);
#endif
