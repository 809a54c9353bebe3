/* The job as a process: starting it, reaping it and its orphans, and ending as it did. */
#ifndef FL_JOB_H
#define FL_JOB_H
#include "launch/console.h"
#include "launch/signals.h"

struct fl_job {
    pid_t pid;
    int exec_pipe;   /* readable once the outcome of the exec is known; then -1 */
    int start_error; /* -errno of fork or exec */
    int stop_signal; /* of a stop that the supervisor has yet to follow; or 0 */
    bool ended;
    int status; /* as from wait */
};

/* Forks the job. On failure it has `ended` with a `start_error`. */
void fl_job_start(struct fl_job *job, char *const *argv, const struct fl_signals *signals,
                  const struct fl_console *console);

/* Reads `exec_pipe`. True the one time that this shows the command to be running. */
bool fl_job_confirm_start(struct fl_job *job);

/* Whether the job has neither continued nor ended since it stopped. */
bool fl_job_is_still_stopped(const struct fl_job *job);

/* Reaps a zombie child and describes it for the recorder. */
void fl_reap(pid_t pid, struct fl_message *reaped);

/* Says why the command did not start and exits as a shell would, with 127 or 126. */
_Noreturn void fl_exit_unstarted(const char *command, int error);

_Noreturn void fl_exit_like(int wait_status);
#endif
