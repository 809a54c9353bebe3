/* The job's output. A view keeps it, unless there is too much, so that a search decodes nothing. */
#ifndef FL_LINES_H
#define FL_LINES_H
#include "views/documents/documents.h"

/* Visits the lines in a range, and perhaps others, stream by stream. 0 or -ENOMEM. */
int fl_visit_lines(struct fl_view *view, struct fl_time_range range,
                   void (*take)(void *context, const struct fl_line *line), void *context);
void fl_forget_lines(void *kept);
#endif
