/* Has native frames named by a process of its own, whose answers go to the writer as they come.
 * Only the recorder's main thread calls these, and only the last one waits. */
#ifndef FL_RECORDER_SYMBOLS_H
#define FL_RECORDER_SYMBOLS_H
#include <sys/types.h>

#include "recorder/session.h"

/* Answers wake the epoll set `events` under `tag`. Until this is called, frames stay unnamed. */
void fl_symbols_open(struct fl_session *session, int events, uint64_t tag);
/* The writer's id for a frame of process `pid`. A new one is queued to be named. */
uint32_t fl_symbols_frame(struct fl_session *session, pid_t pid, const struct fl_module *module,
                          uint64_t offset);
/* Appends the user's own line of a frame, if it has been found to have one. */
bool fl_symbols_users_line(const struct fl_session *session, uint32_t frame, struct fl_buffer *out);
/* Whether fl_symbols_serve has anything to do. */
bool fl_symbols_pending(const struct fl_session *session);
/* At each tick and answer. `headroom` is the memory that the job can yet take, or FL_UNKNOWN. */
void fl_symbols_serve(struct fl_session *session, int64_t headroom);
/* Waits a little for the answers that are still due. */
void fl_symbols_finish(struct fl_session *session, int64_t headroom);
#endif
