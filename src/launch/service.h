/* The helper that serves the recording. The job and the recorder never wait for it. */
#ifndef FL_SERVICE_H
#define FL_SERVICE_H
#include "launch/events.h"

/* Hands the service's sockets to a helper, which dies with the caller. Its pid, or -errno. */
pid_t fl_service_fork(const struct fl_service *service, const struct fl_folder *folder,
                      struct fl_helpers *helpers);
/* Tells it that the recording is complete. It leaves at once, unless a page is following the run.
 * Returns the time at which to kill it. */
int64_t fl_service_dismiss(pid_t server);

/* These do nothing for a launch without a service. */
void fl_service_start(struct fl_supervisor *supervisor);
void fl_service_stop(struct fl_supervisor *supervisor, int64_t deadline);

void fl_service_reaped(struct fl_supervisor *supervisor);
#endif
