/* The supervisor's last words, said through helpers so that neither the disk nor stderr holds it.
 */
#ifndef FL_REPORTING_H
#define FL_REPORTING_H
#include "launch/events.h"

/* As soon as the command has ended: a task that failed asks to speak for its launch. */
void fl_claim_verdict(struct fl_supervisor *supervisor);
/* Prints the verdict, if it is ours to print; only the status unless the recording is `readable`.
 */
void fl_give_verdict(struct fl_supervisor *supervisor, bool readable);
#endif
