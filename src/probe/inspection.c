#include "probe/inspection.h"

#include <errno.h>
#include <fcntl.h>
#include <floodline.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "probe/kernel.h"
#include "probe/probe.h"

void fl_allow_tracing(const struct fl_recorder_address *recorder)
{
    if (!recorder->guarded || recorder->stacks == FL_STACKS_OFF)
        return;
    int saved_errno = errno;
    pid_t tracer = fl_recorder_pid(recorder);
    if (tracer > 0)
        prctl(PR_SET_PTRACER, (unsigned long)tracer, 0, 0, 0);
    errno = saved_errno;
}

void fl_lend_session_memory(struct fl_session *session)
{
    const struct fl_recorder_address *to = &session->recorder;
    if (!session->recorded || session->lent || to->stacks == FL_STACKS_OFF ||
        prctl(PR_GET_DUMPABLE) != 1)
        return;
    session->lent = true;
    int file = (int)syscall(SYS_openat, AT_FDCWD, "/proc/self/mem", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    struct fl_handover message = { FL_RING_VERSION, FL_HANDOVER_MEMORY, to->token, session->image };
    fl_send_to(to, &(struct iovec){ &message, sizeof message }, 1, file);
    fl_close_uncancelled(file);
}

static struct fl_session *recorded_session(void)
{
    return floodline_listeners & FL_LISTENER_RECORDER ? fl_open_session() : NULL;
}

void fl_lend_memory(void)
{
    struct fl_lock lock;
    fl_lock(&lock);
    struct fl_session *session = recorded_session();
    if (session)
        fl_lend_session_memory(session);
    fl_unlock(&lock);
}

void fl_report_uncaught(const char *traceback, size_t len, uint32_t scope)
{
    struct fl_lock lock;
    fl_lock(&lock);
    const struct fl_session *session = recorded_session();
    if (session) {
        struct fl_uncaught head = {
            .handover = { FL_RING_VERSION, FL_HANDOVER_UNCAUGHT, session->recorder.token,
                          session->image },
            .time = fl_now(),
            .tid = (int32_t)syscall(SYS_gettid),
            .pid = getpid(),
            .parent = getppid(),
            .scope = scope,
        };
        struct iovec parts[] = {
            { &head, sizeof head },
            { (void *)traceback, len < FL_MAX_TRACEBACK ? len : FL_MAX_TRACEBACK },
        };
        fl_send_to(&session->recorder, parts, 2, -1);
    }
    fl_unlock(&lock);
}
