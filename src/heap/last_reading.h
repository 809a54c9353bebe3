/* The recorder can read no pages of a process that has ended, so one that sees its end coming reads
 * its own. */
#ifndef FL_LAST_READING_H
#define FL_LAST_READING_H

/* It takes no lock, and may be called by a signal handler. */
void fl_take_last_reading(void);
#endif
