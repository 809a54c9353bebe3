#include "launch/job.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/units.h"

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL_BASE = 128
};

static _Noreturn void become_job(char *const *argv, const struct fl_signals *signals,
                                 const struct fl_console *console, int exec_pipe)
{
    fl_console_redirect(console);
    fl_signals_restore(signals);
    execvp(argv[0], argv);
    int error = -errno;
    fl_write_all(exec_pipe, &error, sizeof error);
    _exit(EXIT_CANNOT_RUN);
}

void fl_job_start(struct fl_job *job, char *const *argv, const struct fl_signals *signals,
                  const struct fl_console *console)
{
    int ends[2] = { -1, -1 };
    pid_t pid = pipe2(ends, O_NONBLOCK | O_CLOEXEC) ? -1 : fork();
    if (pid == 0)
        become_job(argv, signals, console, ends[1]);
    if (pid < 0) {
        *job = (struct fl_job){ .exec_pipe = -1, .start_error = -errno, .ended = true };
        fl_close(&ends[0]);
    } else {
        *job = (struct fl_job){ .pid = pid, .exec_pipe = ends[0] };
    }
    fl_close(&ends[1]);
}

bool fl_job_confirm_start(struct fl_job *job)
{
    if (job->exec_pipe < 0 || read(job->exec_pipe, &job->start_error, sizeof job->start_error) < 0)
        return false;
    fl_close(&job->exec_pipe);
    return !job->start_error;
}

bool fl_job_is_still_stopped(const struct fl_job *job)
{
    siginfo_t change = { 0 };
    return !job->ended &&
           waitid(P_PID, (id_t)job->pid, &change, WEXITED | WCONTINUED | WNOHANG | WNOWAIT) == 0 &&
           !change.si_pid;
}

void fl_reap(pid_t pid, struct fl_message *reaped)
{
    *reaped = (struct fl_message){ .kind = FL_MESSAGE_REAPED, .pid = pid, .time = fl_now() };
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    fl_read_small(AT_FDCWD, path, reaped->text, sizeof reaped->text);
    struct rusage usage = { 0 };
    wait4(pid, &reaped->status, 0, &usage);
    reaped->max_rss = usage.ru_maxrss * FL_KIB;
}

void fl_exit_unstarted(const char *command, int error)
{
    bool is_path = strchr(command, '/') != NULL;
    if (error == -ENOENT && !is_path && access(command, F_OK) == 0)
        fl_say("%s: command not found; for the file here, write ./ or its interpreter before it",
               command);
    else if (error == -ENOENT && !is_path)
        fl_say("%s: command not found", command);
    else if (error == -ENOENT && access(command, F_OK) == 0)
        fl_say("cannot run %s: its interpreter is missing", command);
    else
        fl_say("cannot run %s: %s", command, strerror(-error));
    _exit(error == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

void fl_exit_like(int wait_status)
{
    if (WIFEXITED(wait_status))
        _exit(WEXITSTATUS(wait_status));
    /* A core of ours could overwrite the job's. Unlike RLIMIT_CORE, this stops piped ones too. */
    prctl(PR_SET_DUMPABLE, 0);
    fl_take_default_action(WTERMSIG(wait_status));
    _exit(EXIT_SIGNAL_BASE + WTERMSIG(wait_status)); /* pid 1 can't kill itself */
}
