#include "symbols/namer_link.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"

#define LEAVING_PATIENCE (50 * FL_MILLISECOND)

enum {
    NICENESS = 10
};

static _Noreturn void become_namer(int socket, pid_t parent, bool niced)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0); /* out of a terminal's reach */
    signal(SIGCHLD, SIG_DFL);
    if (niced)
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    int nothing = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (getppid() == parent && dup2(socket, STDIN_FILENO) >= 0 &&
        !fcntl(STDIN_FILENO, F_SETFD, 0)) {
        dup2(nothing, STDOUT_FILENO);
        dup2(nothing, STDERR_FILENO);
        execl("/proc/self/exe", "fl-symbols", FL_NAMER_COMMAND, (char *)NULL);
    }
    _exit(1);
}

static pid_t *free_place(struct fl_namer_link *link)
{
    for (size_t i = 0; i < FL_MOST_UNREAPED; i++)
        if (!link->unreaped[i])
            return &link->unreaped[i];
    return NULL;
}

/* Not posix_spawn, which would wait for the program to be read from its disk. */
bool fl_namer_start(struct fl_namer_link *link, bool niced)
{
    int sockets[2];
    fl_namer_reap(link);
    if (!free_place(link) || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets))
        return false;
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become_namer(sockets[1], parent, niced);
    close(sockets[1]);
    link->socket = sockets[0];
    link->pid = pid;
    if (pid < 0)
        fl_close(&link->socket);
    return pid > 0;
}

bool fl_namer_ask(const struct fl_namer_link *link, const struct fl_naming_request *request)
{
    return send(link->socket, request, sizeof *request, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

enum fl_namer_news fl_namer_hear(const struct fl_namer_link *link, struct fl_naming_answer *answer,
                                 struct fl_location locations[static FL_MAX_INLINED])
{
    ssize_t len = recv(link->socket, answer, sizeof *answer, MSG_DONTWAIT);
    if (len < 0 && (errno == EAGAIN || errno == EINTR))
        return FL_NAMER_SILENT;
    if (len < (ssize_t)offsetof(struct fl_naming_answer, lines) || answer->count > FL_MAX_INLINED)
        return FL_NAMER_DIED;
    const char *text = answer->texts, *end = (const char *)answer + len;
    for (size_t i = 0; i < answer->count; i++) {
        const char *middle = text < end ? memchr(text, '\0', (size_t)(end - text)) : NULL;
        const char *last = middle ? memchr(middle + 1, '\0', (size_t)(end - middle - 1)) : NULL;
        if (!last)
            return FL_NAMER_DIED;
        locations[i] = (struct fl_location){ text, middle + 1, answer->lines[i] };
        text = last + 1;
    }
    return answer->count ? FL_NAMER_NAMED : FL_NAMER_DONE;
}

void fl_namer_dismiss(struct fl_namer_link *link)
{
    if (link->socket < 0)
        return;
    /* Where SIGCHLD is ignored, a namer that has died no longer holds its pid. */
    if (waitpid(link->pid, NULL, WNOHANG) == 0) {
        kill(link->pid, SIGKILL);
        *free_place(link) = link->pid;
    }
    fl_close(&link->socket);
}

bool fl_namer_reap(struct fl_namer_link *link)
{
    bool left = false;
    for (size_t i = 0; i < FL_MOST_UNREAPED; i++) {
        if (link->unreaped[i] && waitpid(link->unreaped[i], NULL, WNOHANG))
            link->unreaped[i] = 0;
        left |= link->unreaped[i] != 0;
    }
    return left;
}

void fl_namer_close(struct fl_namer_link *link)
{
    fl_namer_dismiss(link);
    for (int64_t start = fl_now(); fl_namer_reap(link) && fl_now() - start < LEAVING_PATIENCE;)
        usleep(100);
}
