/* Chooses which of the job's processes get a signal that the user asked for. docs/alerts.md gives
 * the rules. */
#ifndef FL_ADDRESSEES_H
#define FL_ADDRESSEES_H
#include "recorder/tree.h"

/* Sends it, and lists the first few pids. Returns how many processes got it. With no `pids`, it
 * sends nothing, and returns how many would. */
size_t fl_signal_job(const struct fl_tree *tree, int signal, struct fl_buffer *pids);
#endif
