/* Runs a user's shell command apart from both job and recorder. A process of ours stands between:
 * it adopts the command's orphans, so that none is taken for the job's, and keeps reading its
 * output after the recorder has gone. */
#ifndef FL_RUNNER_H
#define FL_RUNNER_H
#include <sys/types.h>

/* One to a datagram. */
struct fl_runner_report {
    enum {
        FL_RUNNER_LINE,  /* the command printed `text` */
        FL_RUNNER_ENDED, /* with wait status `number` */
    } kind;
    int number;
    char text[512];
};

/* `variables` are "NAME=VALUE", and end with NULL. Returns the pid of the process between, which
 * leads the command's process group and which the caller reaps; or -errno. *reports is a socket. */
pid_t fl_runner_start(const char *command, char *const *variables, int *reports);
#endif
