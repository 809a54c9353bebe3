/* Ctrl-C and `| head` are usual ways to stop, so a job that they end has not failed. */
#ifndef FL_WATCH_ENDING_H
#define FL_WATCH_ENDING_H
#include "recording/reader.h"

/* Both are false for FL_NOT_ENDED. `reader` may be NULL. */
bool fl_job_was_interrupted(struct fl_reader *reader, int wait_status);
bool fl_job_failed(struct fl_reader *reader, int wait_status);
#endif
