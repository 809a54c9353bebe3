/* Puts lines of ours on standard error in order, and between the job's lines. Where a relay carries
 * standard error, it does that; otherwise a helper does. */
#ifndef FL_NOTICES_H
#define FL_NOTICES_H
#include "launch/console.h"

struct fl_notices {
    const struct fl_console *console;
    int socket; /* to the helper; -1 until it is needed */
};

/* Never waits. */
void fl_notices_send(struct fl_notices *notices, const char *text);
/* Lets the helper leave once it has printed everything. */
void fl_notices_close(struct fl_notices *notices);
#endif
