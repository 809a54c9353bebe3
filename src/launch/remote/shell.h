/* Runs the command that starts an agent on another host. */
#ifndef FL_REMOTE_SHELL_H
#define FL_REMOTE_SHELL_H
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    FL_MAX_SHELL_WORDS = 64,
    FL_MAX_AGENT_PATHS = 3
};

struct fl_remote_shell {
    struct fl_buffer text; /* that `words` point into */
    const char *words[FL_MAX_SHELL_WORDS];
    size_t word_count;
    struct fl_buffer paths[FL_MAX_AGENT_PATHS]; /* of floodline there, to be tried in turn */
    size_t path_count;
};

/* Splits `command` into words as a shell would, but expands nothing. `program` is floodline's path
 * on the other hosts, or NULL. 0 or -errno. */
int fl_shell_prepare(struct fl_remote_shell *shell, const char *command, const char *program,
                     struct fl_error *error);

struct fl_shell_process {
    pid_t pid;        /* 0 once it has been reaped */
    int link, errors; /* non-blocking: its standard input and output, and its standard error */
    int status;       /* as from wait */
};

/* The process dies with the calling thread. 0 or -errno. */
int fl_shell_start(const struct fl_remote_shell *shell, const char *host, size_t path,
                   struct fl_shell_process *process);
#endif
