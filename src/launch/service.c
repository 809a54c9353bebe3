#include "launch/service.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/array.h"
#include "launch/helper.h"

enum {
    NICENESS = 10
};

void fl_service_start(struct fl_supervisor *supervisor)
{
    const struct fl_service *service = supervisor->launch->service;
    if (!service)
        return;
    const struct fl_helper helper = { .name = "fl-server",
                                      .keep = service->sockets,
                                      .keep_count = FL_COUNT(service->sockets) };
    pid_t parent = getpid(), pid = fl_helper_fork(supervisor->helpers, &helper);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
        if (getppid() == parent)
            service->serve(&supervisor->folder, service);
        _exit(1);
    }
    for (size_t i = 0; i < FL_COUNT(service->sockets); i++)
        if (service->sockets[i] >= 0)
            close(service->sockets[i]);
    if (pid > 0)
        supervisor->server = pid;
    else
        fl_warn(supervisor->helpers, "cannot start the server (%s)", strerror(-pid));
}

void fl_service_stop(struct fl_supervisor *supervisor)
{
    if (supervisor->server)
        kill(supervisor->server, SIGKILL);
}

void fl_service_reaped(struct fl_supervisor *supervisor)
{
    supervisor->server = 0;
    if (!supervisor->job.ended)
        fl_warn(supervisor->helpers,
                "the server died; the job is still recorded, and 'floodline serve' can show it");
}
