#include "launch/service.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/array.h"
#include "launch/helper.h"

#define DISMISSAL SIGRTMAX /* which no scheduler sends to every process */
#define LAST_CALL (2 * FL_SECOND)
#define DEATH_PATIENCE (500 * FL_MILLISECOND)

enum {
    NICENESS = 10
};

pid_t fl_service_fork(const struct fl_service *service, const struct fl_folder *folder,
                      struct fl_helpers *helpers)
{
    const struct fl_helper helper = { .name = "fl-server",
                                      .keep = service->sockets,
                                      .keep_count = FL_COUNT(service->sockets) };
    pid_t parent = getpid(), pid = fl_helper_fork(helpers, &helper);
    if (pid == 0) {
        sigset_t dismissal;
        sigemptyset(&dismissal);
        sigaddset(&dismissal, DISMISSAL);
        sigprocmask(SIG_BLOCK, &dismissal, NULL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
        if (getppid() == parent)
            service->serve(folder, service, signalfd(-1, &dismissal, SFD_CLOEXEC));
        _exit(0);
    }
    for (size_t i = 0; i < FL_COUNT(service->sockets); i++)
        if (service->sockets[i] >= 0)
            close(service->sockets[i]);
    return pid;
}

int64_t fl_service_dismiss(pid_t server)
{
    if (server)
        kill(server, DISMISSAL);
    return fl_now() + LAST_CALL;
}

void fl_service_start(struct fl_supervisor *supervisor)
{
    const struct fl_service *service = supervisor->launch->service;
    pid_t pid = service ? fl_service_fork(service, &supervisor->folder, supervisor->helpers) : 0;
    if (pid >= 0)
        supervisor->server = pid;
    else
        fl_warn(supervisor->helpers, "cannot start the server (%s)", strerror(-pid));
}

static bool server_has_left(const struct fl_supervisor *supervisor)
{
    return !supervisor->server;
}

void fl_service_stop(struct fl_supervisor *supervisor, int64_t deadline)
{
    if (!supervisor->server || fl_events_await(supervisor, server_has_left, deadline - fl_now()))
        return;
    kill(supervisor->server, SIGKILL);
    fl_events_await(supervisor, server_has_left, DEATH_PATIENCE);
}

void fl_service_reaped(struct fl_supervisor *supervisor)
{
    supervisor->server = 0;
    if (!supervisor->job.ended)
        fl_warn(supervisor->helpers,
                "the server died; the job is still recorded, and 'floodline serve' can show it");
}
