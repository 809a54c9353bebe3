/* The helper that serves the recording. Nothing ever waits for it. */
#ifndef FL_SERVICE_H
#define FL_SERVICE_H
#include "launch/events.h"

/* These do nothing for a launch without a service. */
void fl_service_start(struct fl_supervisor *supervisor);
void fl_service_stop(struct fl_supervisor *supervisor);

void fl_service_reaped(struct fl_supervisor *supervisor);
#endif
