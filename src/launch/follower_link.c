#include "launch/follower_link.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "launch/events.h"
#include "launch/helper.h"

#define PATIENCE (600 * FL_SECOND) /* it may have files to upload */
#define HURRIED_PATIENCE (30 * FL_SECOND)
#define DEATH_PATIENCE (500 * FL_MILLISECOND)

static _Noreturn void become_follower(const struct fl_follower_plan *plan,
                                      const struct fl_folder *folder, int socket, pid_t parent)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int status = getppid() == parent ? plan->follow(plan->context, folder, socket) : 1;
    fflush(NULL);
    _exit(status);
}

int fl_follower_fork(struct fl_follower_link *link, const struct fl_follower_plan *plan,
                     const struct fl_folder *folder, struct fl_helpers *helpers)
{
    *link = (struct fl_follower_link){ .socket = -1, .status = 1 };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    int keep[FL_FOLLOWER_MOST_KEPT + 3] = { STDOUT_FILENO, STDERR_FILENO, ends[1] };
    memcpy(keep + 3, plan->keep, plan->keep_count * sizeof *keep);
    const struct fl_helper helper = { .name = "fl-follower",
                                      .keep = keep,
                                      .keep_count = plan->keep_count + 3 };
    pid_t parent = getpid(), pid = fl_helper_fork(helpers, &helper);
    if (pid == 0)
        become_follower(plan, folder, ends[1], parent);
    for (size_t i = 2; i < helper.keep_count; i++)
        close(keep[i]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    link->pid = pid;
    link->socket = ends[0];
    return 0;
}

void fl_follower_tell(const struct fl_follower_link *link, struct fl_follower_news news)
{
    if (link->pid)
        send(link->socket, &news, sizeof news, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void fl_follower_signal(const struct fl_follower_link *link, int signal)
{
    if (link->pid)
        kill(link->pid, signal);
}

int fl_follower_ended(struct fl_follower_link *link, int wait_status, const char *recording,
                      struct fl_error *error)
{
    link->pid = 0;
    fl_close(&link->socket);
    if (WIFSIGNALED(wait_status))
        return fl_fail(error, -EINTR,
                       "the process that writes the outputs was ended by %s, so they are "
                       "incomplete; the recording is in %.800s",
                       fl_signal_name(WTERMSIG(wait_status)).text, recording);
    link->status = WEXITSTATUS(wait_status);
    return 0;
}

static bool has_left(const struct fl_supervisor *supervisor)
{
    return !supervisor->follower.pid;
}

void fl_follower_finish(struct fl_supervisor *supervisor, bool readable)
{
    if (has_left(supervisor))
        return;
    fl_follower_tell(&supervisor->follower,
                     (struct fl_follower_news){ .status = supervisor->job.status });
    /* The signals so far were meant for the job. Only a further one cuts this wait short. */
    supervisor->leave_time = FL_NEVER;
    if (fl_events_await(supervisor, has_left,
                        readable && !supervisor->told_to_end ? PATIENCE : HURRIED_PATIENCE))
        return;
    fl_follower_signal(&supervisor->follower, SIGKILL);
    supervisor->leave_time = FL_NEVER;
    fl_events_await(supervisor, has_left, DEATH_PATIENCE);
    fl_events_await(supervisor, fl_events_helpers_have_left, DEATH_PATIENCE);
}
