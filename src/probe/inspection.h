/* Lets the recorder read this process's stacks where the kernel would not, and tells it of an
 * uncaught exception. docs/stacks.md explains both. */
#ifndef FL_PROBE_INSPECTION_H
#define FL_PROBE_INSPECTION_H
#include "probe/process.h"

/* Under Yama: names the recorder as the one that may trace us. It is called as a process starts, so
 * that whatever the job chooses later stands. */
void fl_allow_tracing(const struct fl_recorder_address *recorder);
/* Needs the lock. */
void fl_lend_session_memory(struct fl_session *session);

/* As in fl_probe. */
void fl_lend_memory(void);
void fl_report_uncaught(const char *traceback, size_t len, uint32_t scope);
#endif
