/* A run's output in the order of time, across its streams. */
#ifndef FL_MERGED_LINES_H
#define FL_MERGED_LINES_H
#include "recording/reader.h"

/* Calls `visit` for every line. Several streams are merged through a temporary file, so memory
 * does not grow with the output. 0 or -errno. */
int fl_merged_lines(struct fl_reader *reader,
                    void (*visit)(void *context, const struct fl_line *line), void *context);
#endif
