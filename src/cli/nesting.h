/* For a `floodline run` whose command is a launcher. */
#ifndef FL_NESTING_H
#define FL_NESTING_H
#include "cli/options.h"

/* Our words before the command `argv`, without any "--", for the rest of the process's life. NULL
 * unless the command is a launcher. */
char **fl_invocation_before_launcher(const struct fl_arguments *arguments, char *const *argv);

/* If the launcher wraps its tasks in floodline, they would be recorded twice. This then becomes the
 * launcher, with our options passed on to them. */
void fl_yield_to_wrapped_tasks(char *const *invocation, char *const *argv);
#endif
