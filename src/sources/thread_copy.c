#include "sources/thread_copy.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/io.h"

enum {
    PIECE = 4096,
    RED_ZONE =
        128, /* beneath the stack pointer, where a function that calls none may save things */
    TRACER_STACK = 64 << 10,
};
#define TRACER_LIFE (500 * FL_MILLISECOND)

static void copy_stack(const struct fl_space *space, struct fl_thread_copy *copy)
{
    copy->start = (copy->registers.values[FL_SP] - RED_ZONE) & -(uint64_t)PIECE;
    for (copy->size = 0; copy->size < sizeof copy->stack; copy->size += PIECE)
        if (!space->read(space->context, copy->start + copy->size, copy->stack + copy->size, PIECE))
            break;
}

/* The text is "running", or a call's number and arguments, if any, then sp and pc. */
static int parse_wait(char *text, struct fl_registers *registers)
{
    uint64_t sp = 0, pc = 0;
    char *at;
    strtol(text, &at, 10);
    if (at == text)
        return -EBUSY;
    while (at[0] == ' ' && at[1] == '0') {
        sp = pc;
        pc = strtoull(at, &at, 16);
    }
    *registers = (struct fl_registers){ .pc = pc, .interrupted = true };
    fl_set_register(registers, FL_SP, sp);
    return sp ? 0 : -ESRCH;
}

int fl_copy_waiting_thread(pid_t pid, pid_t tid, const struct fl_space *space,
                           struct fl_thread_copy *copy)
{
    char path[64], before[256], after[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/syscall", pid, tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t result = fd < 0 ? -errno : fl_reread(fd, before, sizeof before);
    if (result >= 0 && !(result = parse_wait(before, &copy->registers))) {
        copy_stack(space, copy);
        if ((result = fl_reread(fd, after, sizeof after)) >= 0)
            result = strcmp(before, after) ? -EBUSY : 0;
    }
    fl_close(&fd);
    return result == -ENOENT ? -ESRCH : result == -EACCES ? -EPERM : (int)result;
}

static long trace(int request, pid_t tid, uintptr_t address, uintptr_t data)
{
    return syscall(SYS_ptrace, request, tid, address, data) ? -errno : 0;
}

#if defined(__x86_64__)
static void take_registers(const struct user_regs_struct *from, struct fl_registers *to)
{
    *to = (struct fl_registers){
        .pc = from->rip,
        .interrupted = true,
        .known = (1U << FL_REGISTERS) - 1,
        .values = { from->rax, from->rdx, from->rcx, from->rbx, from->rsi, from->rdi, from->rbp,
                    from->rsp, from->r8, from->r9, from->r10, from->r11, from->r12, from->r13,
                    from->r14, from->r15, from->rip },
    };
}

/* A thread may begin to wait just as it is paused. Most calls then start again by themselves. These
 * fail with EINTR, having done nothing, so they are given the result with which the others do. */
static void resume_wait(pid_t tid, const struct user_regs_struct *registers)
{
    enum {
        RESTART_UNLESS_HANDLED = 514,
        IO_URING_ENTER_CALL = 426,
        EPOLL_PWAIT2_CALL = 441
    };
    static const unsigned calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait, EPOLL_PWAIT2_CALL, SYS_rt_sigtimedwait,
        SYS_semop,      SYS_semtimedop,  SYS_io_getevents,  IO_URING_ENTER_CALL,
        SYS_read,       SYS_readv,       SYS_write,         SYS_writev,
        SYS_recvfrom,   SYS_recvmsg,     SYS_recvmmsg,      SYS_sendto,
        SYS_sendmsg,    SYS_sendmmsg,    SYS_accept,        SYS_accept4,
        SYS_connect,
    };
    for (size_t i = 0; i < FL_COUNT(calls); i++)
        if (registers->orig_rax == calls[i] && (long)registers->rax == -EINTR)
            trace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax), -RESTART_UNLESS_HANDLED);
}
#else
static void take_registers(const struct user_regs_struct *from, struct fl_registers *to)
{
    *to = (struct fl_registers){ .pc = from->pc, .interrupted = true, .known = UINT32_MAX };
    memcpy(to->values, from->regs, sizeof from->regs);
    to->values[FL_SP] = from->sp;
}

/* By the time it pauses, the kernel has dropped the call's first argument. */
static void resume_wait(pid_t tid, const struct user_regs_struct *registers)
{
    (void)tid;
    (void)registers;
}
#endif

struct tracer {
    pid_t tid;
    const struct fl_space *space;
    struct fl_thread_copy *copy;
    int result;
};

static int copy_paused(const struct tracer *tracer)
{
    /* Left uncollected, a signal that the thread was about to take is still taken if we die. */
    siginfo_t stop = { 0 };
    if (syscall(SYS_waitid, P_PID, tracer->tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL, NULL))
        return -errno;
    if (stop.si_code != CLD_TRAPPED)
        return -ESRCH;
    bool for_signal = stop.si_status >> 8 != PTRACE_EVENT_STOP;
    struct user_regs_struct registers;
    struct iovec place = { &registers, sizeof registers };
    int result = (int)trace(PTRACE_GETREGSET, tracer->tid, NT_PRSTATUS, (uintptr_t)&place);
    if (!result && place.iov_len != sizeof registers)
        result = -ENOTSUP; /* a 32-bit program */
    if (!result) {
        /* Not where job control has stopped it, which would have ended the wait in any case. */
        if (for_signal || (stop.si_status & 0xff) == SIGTRAP)
            resume_wait(tracer->tid, &registers);
        take_registers(&registers, &tracer->copy->registers);
        copy_stack(tracer->space, tracer->copy);
    }
    trace(PTRACE_DETACH, tracer->tid, 0, for_signal ? stop.si_status : 0);
    return result;
}

/* The kernel lets a thread go when its tracer ends, and SIGKILL ends even one that is stopped. */
static int limit_own_life(void)
{
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    struct itimerspec life = { .it_value = fl_timespec(TRACER_LIFE) };
    int timer;
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) ||
        syscall(SYS_timer_settime, timer, 0, &life, NULL))
        return -errno;
    return 0;
}

static int run_tracer(void *argument)
{
    struct tracer *tracer = argument;
    int result = limit_own_life();
    setpgid(0, 0);
    if (!result)
        result = (int)trace(PTRACE_SEIZE, tracer->tid, 0, 0);
    if (!result)
        result = (int)trace(PTRACE_INTERRUPT, tracer->tid, 0, 0);
    tracer->result = result ? result : copy_paused(tracer);
    return 0;
}

/* The tracer is a process of its own that shares our memory, so it carries on if we are stopped. */
int fl_copy_running_thread(pid_t tid, const struct fl_space *space, struct fl_thread_copy *copy)
{
    struct tracer tracer = { tid, space, copy, -ETIMEDOUT };
    char *stack = malloc(TRACER_STACK);
    if (!stack)
        return -ENOMEM;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pid_t pid =
        clone(run_tracer, stack + TRACER_STACK, CLONE_VM | CLONE_VFORK | CLONE_FILES, &tracer);
    if (pid < 0)
        tracer.result = -errno;
    else
        waitpid(pid, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    free(stack);
    return tracer.result;
}
