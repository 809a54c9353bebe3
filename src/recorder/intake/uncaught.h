/* Records the exceptions that probes report as uncaught. */
#ifndef FL_RECORDER_UNCAUGHT_H
#define FL_RECORDER_UNCAUGHT_H
#include "recorder/intake/guest.h"

/* Reads the report that waits on `connection`. */
void fl_uncaught_receive(struct fl_tree *tree, pid_t pid, int connection);
/* Writes the one that a guest holds, unless its secrets are yet to be learnt. */
void fl_uncaught_flush(struct fl_guest *guest);
#endif
