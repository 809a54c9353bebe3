#include "launch/witness.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/io.h"
#include "launch/deadline.h"
#include "launch/helper.h"

#define WATCH_PERIOD (50 * FL_MILLISECOND)

/* A request is the pid to watch, 0, or PING. The answer to PING is a signal numbered 0. */
enum {
    PING = -1
};

static void report(int socket, struct fl_signal signal)
{
    send(socket, &signal, sizeof signal, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void report_signals(int socket, int signals)
{
    struct signalfd_siginfo info;
    while (read(signals, &info, sizeof info) == sizeof info)
        report(socket,
               (struct fl_signal){ (int)info.ssi_signo, info.ssi_code, (pid_t)info.ssi_pid });
}

static bool has_left_stop(pid_t job)
{
    char path[64], stat[256];
    snprintf(path, sizeof path, "/proc/%d/stat", job);
    fl_read_small(AT_FDCWD, path, stat, sizeof stat);
    const char *name_end = strrchr(stat, ')');
    return name_end && name_end[1] && name_end[2] != 'T' && name_end[2] != 't';
}

static _Noreturn void run_witness(int socket, pid_t supervisor)
{
    sigset_t all;
    sigfillset(&all);
    int signals = signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
    pid_t job = 0;
    for (;;) {
        struct pollfd watched[] = { { .fd = socket, .events = POLLIN },
                                    { .fd = signals, .events = POLLIN } };
        fl_poll_until(watched, FL_COUNT(watched), job ? fl_now() + WATCH_PERIOD : FL_NEVER);
        pid_t request = job;
        if (watched[0].revents && recv(socket, &request, sizeof request, 0) <= 0)
            _exit(0);
        report_signals(socket, signals);
        if (request == PING)
            report(socket, (struct fl_signal){ 0 });
        else
            job = request;
        if (job && has_left_stop(job))
            kill(supervisor, SIGCONT);
    }
}

int fl_witness_start(struct fl_witness *witness, struct fl_helpers *helpers, char *const *argv)
{
    *witness = (struct fl_witness){ .socket = -1 };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    const struct fl_helper helper = {
        .name = "fl-witness", .keep = &ends[1], .keep_count = 1, .in_job_group = true
    };
    pid_t supervisor = getpid();
    pid_t pid = fl_helper_fork(helpers, &helper);
    if (pid == 0) {
        /* `pkill -f` must pick the witness exactly when it picks the job. */
        fl_helper_set_title(helper.name, argv);
        run_witness(ends[1], supervisor);
    }
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    *witness = (struct fl_witness){ .pid = pid, .socket = ends[0] };
    return 0;
}

bool fl_witness_next(struct fl_witness *witness, struct fl_signal *signal)
{
    while (witness->socket >= 0) {
        ssize_t len = recv(witness->socket, signal, sizeof *signal, MSG_DONTWAIT);
        if (len < 0 && errno == EAGAIN)
            break;
        if (len <= 0)
            fl_witness_dismiss(witness);
        else if (signal->number)
            return true;
        else if (witness->unanswered)
            witness->unanswered--;
    }
    return false;
}

static bool ask(const struct fl_witness *witness, pid_t request)
{
    return witness->socket >= 0 &&
           send(witness->socket, &request, sizeof request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

void fl_witness_ping(struct fl_witness *witness)
{
    witness->unanswered += ask(witness, PING);
}

void fl_witness_watch(struct fl_witness *witness, pid_t job)
{
    ask(witness, job);
}

void fl_witness_dismiss(struct fl_witness *witness)
{
    fl_close(&witness->socket);
    witness->unanswered = 0;
}
