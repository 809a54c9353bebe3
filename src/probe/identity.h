/* Tells the recorder who a process is, in case it has gone before the recorder can look. */
#ifndef FL_PROBE_IDENTITY_H
#define FL_PROBE_IDENTITY_H
#include "recording/ring.h"

/* Reads the environment, which is not safe later: another thread may be changing it. */
void fl_remember_rank(void);
void fl_write_identity(struct fl_probe_page *page);
#endif
