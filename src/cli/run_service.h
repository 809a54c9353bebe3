/* --listen for `run` and `attach`. */
#ifndef FL_RUN_SERVICE_H
#define FL_RUN_SERVICE_H
#include "cli/options.h"
#include "launch/supervisor.h"

/* Starts listening. *service is NULL if none is asked for, or another task on this host serves.
 * `membership` may be NULL. Returns the exit status, having explained a failure. */
int fl_prepare_service(const struct fl_arguments *arguments, const struct fl_membership *membership,
                       const struct fl_service **service);
#endif
