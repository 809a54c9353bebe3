/* A tracker's rank by Stormlog's rules, which are stricter than those of `run`. */
#ifndef FL_CLI_TRACKING_IDENTITY_H
#define FL_CLI_TRACKING_IDENTITY_H
#include "cli/options.h"
#include "sources/environment.h"

/* Each number is its flag's, or else the environment's, or else the default. All are FL_UNKNOWN if
 * neither gives any. Returns the exit status, having explained a failure. */
int fl_read_tracker_rank(const struct fl_arguments *arguments, struct fl_rank *rank);
#endif
