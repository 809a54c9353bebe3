/* Finds the processes on this node that bear a job's mark, and their descendants. */
#ifndef FL_REMOTE_SEARCH_H
#define FL_REMOTE_SEARCH_H
#include "launch/remote/mark.h"

/* Starts a thread that sends an FL_MESSAGE_FOUND to `socket` for each, parents first, for as long
 * as this process lives. 0 or -errno. */
int fl_search_start(const struct fl_mark_of_job *mark, int socket);
/* Whether one of them still exists. It may take 2 s to notice an end. */
bool fl_search_sees_job(void);
#endif
