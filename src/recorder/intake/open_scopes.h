/* Records the scopes that have begun and not ended. */
#ifndef FL_OPEN_SCOPES_H
#define FL_OPEN_SCOPES_H
#include "recorder/intake/lane.h"

/* Looks at the guest's stacks and ranges, and tells the writer what has changed. Call it after
 * draining: a span that has been drained is then left out, even if it has kept its place. */
void fl_open_scopes_snapshot(struct fl_guest *guest);
#endif
