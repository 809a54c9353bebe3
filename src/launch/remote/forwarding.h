/* Carries the probe's settings to 'floodline inject' on other nodes. */
#ifndef FL_REMOTE_FORWARDING_H
#define FL_REMOTE_FORWARDING_H

/* Copies our FLOODLINE_ variables to names that OpenMPI passes on. */
void fl_forward_variables(void);
/* Copies them back, where the launcher has not passed on the originals. */
void fl_restore_forwarded_variables(void);
#endif
