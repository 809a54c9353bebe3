/* What `attach` shares with the commands that watch. */
#ifndef FL_CLI_ATTACH_H
#define FL_CLI_ATTACH_H
#include <sys/types.h>

#include "base/error.h"

/* Whether it can be recorded. */
int fl_check_process(pid_t pid, struct fl_error *error);
/* Sets up signals for a recorder in this process. Its `stop`; or -errno, after saying why. */
int fl_prepare_to_attach(void);
#endif
