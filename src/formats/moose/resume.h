/* Makes a log ready for more rows, however its logger ended. */
#ifndef FL_MOOSE_RESUME_H
#define FL_MOOSE_RESUME_H
#include "base/error.h"

/* Removes half a row from its end, and gives a row of 0 to each host that lacks one. `fd` is open
 * to read and append. It changes nothing in a file that is no such log. */
int fl_moose_resume(int fd, const char *path, struct fl_error *error);
#endif
