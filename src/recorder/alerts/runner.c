#include "recorder/alerts/runner.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/descriptors.h"
#include "base/io.h"

enum {
    MAX_LINES = 1000,
    LAST_READS = 16, /* enough for a full pipe */
    CANNOT_RUN = 126
};

struct runner {
    int socket, output;
    struct fl_runner_report line;
    size_t len, lines;
};

static void report(const struct runner *runner, const struct fl_runner_report *news)
{
    send(runner->socket, news, sizeof *news, MSG_NOSIGNAL);
}

static void end_line(struct runner *runner)
{
    runner->line.text[runner->len] = '\0';
    runner->len = 0;
    if (runner->lines == MAX_LINES)
        snprintf(runner->line.text, sizeof runner->line.text, "(the rest is not shown)");
    if (runner->lines++ <= MAX_LINES)
        report(runner, &runner->line);
}

/* False if nothing was waiting. */
static bool copy_output(struct runner *runner)
{
    char bytes[4096];
    ssize_t len = read(runner->output, bytes, sizeof bytes);
    if (len == 0)
        fl_close(&runner->output);
    for (ssize_t i = 0; i < len; i++) {
        if (bytes[i] != '\n')
            runner->line.text[runner->len++] = bytes[i] == '\t' || !bytes[i] ? ' ' : bytes[i];
        if (bytes[i] == '\n' || runner->len == sizeof runner->line.text - 1)
            end_line(runner);
    }
    return len > 0;
}

static void report_end(struct runner *runner, int status)
{
    for (int i = 0; i < LAST_READS && copy_output(runner); i++)
        continue;
    if (runner->len)
        end_line(runner);
    report(runner, &(struct fl_runner_report){ .kind = FL_RUNNER_ENDED, .number = status });
}

static _Noreturn void become_command(const char *command, char *const *variables, int output)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (; *variables; variables++)
        putenv(*variables);
    fcntl(STDIN_FILENO, F_SETFD, 0);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execl("/bin/sh", "sh", "-c", command, (char *)NULL);
    _exit(CANNOT_RUN);
}

/* Until the command and all that it left behind have ended. */
static void attend(struct runner *runner, pid_t shell, int deaths)
{
    for (;;) {
        struct pollfd watched[] = { { .fd = runner->output, .events = POLLIN },
                                    { .fd = deaths, .events = POLLIN } };
        poll(watched, FL_COUNT(watched), -1);
        copy_output(runner);
        struct signalfd_siginfo death;
        if (read(deaths, &death, sizeof death) < 0)
            continue;
        int status;
        pid_t pid;
        while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
            if (pid == shell)
                report_end(runner, status);
        if (pid < 0)
            return;
    }
}

static _Noreturn void stand_between(const char *command, char *const *variables, int socket)
{
    fl_keep_only_descriptors(&socket, 1);
    setsid(); /* Ctrl-C and the job's hang-up are not for the command */
    prctl(PR_SET_NAME, "fl-action");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int ends[2], deaths = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    pid_t shell = deaths < 0 || pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (shell == 0)
        become_command(command, variables, ends[1]);
    if (shell < 0)
        _exit(CANNOT_RUN);
    close(ends[1]);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    attend(&(struct runner){ .socket = socket, .output = ends[0] }, shell, deaths);
    _exit(0);
}

pid_t fl_runner_start(const char *command, char *const *variables, int *reports)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        return -errno;
    pid_t pid = fork();
    if (pid == 0)
        stand_between(command, variables, ends[1]);
    if (pid < 0) {
        pid = -errno;
        fl_close(&ends[0]);
    }
    close(ends[1]);
    *reports = ends[0];
    return pid;
}
