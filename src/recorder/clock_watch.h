/* Reads the clock of a host that shares its run with others against the two that they may have in
 * common: the file server's, and NTP's. A thread does it, since the server may stall. */
#ifndef FL_CLOCK_WATCH_H
#define FL_CLOCK_WATCH_H
#include "recorder/session.h"

struct fl_clock_watch;

/* `folder` must stay open as long as the process. NULL, which the others take, if out of memory. */
struct fl_clock_watch *fl_clock_watch_open(int folder, int64_t origin, int64_t wall_origin);
/* Records the new readings. */
void fl_clock_watch_tend(struct fl_clock_watch *watch, struct fl_session *session);
void fl_clock_watch_close(struct fl_clock_watch *watch, struct fl_session *session);
#endif
