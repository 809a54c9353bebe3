/* What the supervisor does about --spool. */
#ifndef FL_SPOOL_RESCUE_H
#define FL_SPOOL_RESCUE_H
#include "launch/events.h"

/* Ships what this host's recorders left, or says where it is. A run that is ours alone is then read
 * from there. False if the recording's folder cannot be read without a wait. */
bool fl_rescue_spool(struct fl_supervisor *supervisor);
#endif
