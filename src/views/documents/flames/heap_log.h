/* What a heap holds is known only from all its changes. This keeps those of a long run, coarsely,
 * so that a question about one moment reads only the minutes before it. */
#ifndef FL_HEAP_LOG_H
#define FL_HEAP_LOG_H
#include "recording/reader.h"

struct fl_heap_log;

/* NULL when out of memory. */
struct fl_heap_log *fl_heap_log_read(struct fl_reader *reader);
/* Accepts NULL. */
void fl_heap_log_free(struct fl_heap_log *log);

/* Sets the bytes that each site held at `time`, by its index, on the tracks that a visitor's
 * `tracks` would name. They start as 0. Returns 0 or -ENOMEM. */
int fl_heap_log_at(const struct fl_heap_log *log, int64_t time, const bool *tracks, int64_t *bytes);
#endif
