/* Our handler stands in for the default action of each fatal signal, and for nothing else. Whatever
 * the job sets goes to the kernel unchanged, and when it asks, it is told what it set. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "heap/crash.h"
#include "heap/interposed.h"
#include "heap/sampler.h"

static const uint32_t fatal_signals = 1U << SIGSEGV | 1U << SIGBUS | 1U << SIGFPE | 1U << SIGILL |
                                      1U << SIGABRT | 1U << SIGTRAP | 1U << SIGSYS;

static bool watching;
static struct disposition {
    /* Kept apart, since a child of vfork that resets its handlers writes here too. */
    struct sigaction by_default, once;
    bool had_handler;
} dispositions[32];

typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);

static int real_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    static void *_Atomic next;
    return ((sigaction_function *)fl_next_function(&next, "sigaction"))(number, action, old);
}

static bool is_watched(int number)
{
    return watching && (unsigned)number < 32 && (fatal_signals >> number & 1);
}

/* The same signal is queued again, and is taken as this returns: the core dump then has the first
 * one's siginfo and registers. Merely to return would not do, since a fault may not recur. */
static void die(int number, siginfo_t *info, void *context)
{
    static const struct sigaction by_default = { .sa_handler = SIG_DFL };
    int saved = errno;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    struct sigaction installed;
    real_sigaction(number, NULL, &installed);
    /* A library that goes round us to the kernel may have saved this, and call it in any way. */
    bool from_kernel = installed.sa_sigaction == die && installed.sa_flags & SA_SIGINFO;
    if (from_kernel) {
        fl_record_crash(info, context, dispositions[number].had_handler);
        sigdelset(&((ucontext_t *)context)->uc_sigmask, number);
    }
    real_sigaction(number, &by_default, NULL);
    if (!from_kernel || syscall(SYS_rt_tgsigqueueinfo, getpid(), syscall(SYS_gettid), number, info))
        raise(number);
    if (!from_kernel) {
        sigdelset(&all, number);
        sigprocmask(SIG_SETMASK, &all, NULL);
    }
    errno = saved;
}

static void watch(int number);

/* In place of a handler with SA_RESETHAND, which the kernel removes without telling us. */
static void handle_once(int number, siginfo_t *info, void *context)
{
    watch(number);
    dispositions[number].once.sa_sigaction(number, info, context);
}

/* What the job set, if the kernel has a handler of ours in its place; else NULL. */
static struct sigaction *hidden_by(int number, sighandler_t handler)
{
    struct sigaction action = { .sa_handler = handler };
    if (action.sa_sigaction == die)
        return &dispositions[number].by_default;
    return action.sa_sigaction == handle_once ? &dispositions[number].once : NULL;
}

/* Looks at what the kernel has now, and steps in if that is, or will become, the default. */
static void stand_in(int number)
{
    struct sigaction found, ours, replaced;
    if (real_sigaction(number, NULL, &found) || hidden_by(number, found.sa_handler) ||
        found.sa_handler == SIG_IGN)
        return;
    ours = found;
    if (found.sa_handler == SIG_DFL) {
        if (fl_signal_stack_is_tight())
            return;
        ours.sa_sigaction = die;
        ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
        sigfillset(&ours.sa_mask);
    } else {
        dispositions[number].had_handler = true;
        if (!(found.sa_flags & SA_RESETHAND))
            return;
        ours.sa_sigaction = handle_once;
    }
    *hidden_by(number, ours.sa_handler) = found;
    /* Another thread may have set something in between. */
    if (!real_sigaction(number, &ours, &replaced) && replaced.sa_handler != found.sa_handler)
        real_sigaction(number, &replaced, NULL);
}

static void watch(int number)
{
    int saved = errno;
    stand_in(number);
    errno = saved;
}

FL_EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    int result = real_sigaction(number, action, old);
    if (result || !is_watched(number))
        return result;
    const struct sigaction *hidden = old ? hidden_by(number, old->sa_handler) : NULL;
    if (hidden)
        *old = *hidden;
    if (action)
        watch(number);
    return 0;
}

static sighandler_t set_handler(void *function, int number, sighandler_t handler)
{
    sighandler_t old = ((sighandler_t(*)(int, sighandler_t))function)(number, handler);
    if (!is_watched(number))
        return old;
    const struct sigaction *hidden = hidden_by(number, old);
    if (hidden)
        old = hidden->sa_handler;
    watch(number);
    return old;
}

/* glibc's own reach the kernel without passing through sigaction(). */
#define HANDLER_SETTERS(X)                                                                         \
    X(signal) X(ssignal) X(bsd_signal) X(sysv_signal) X(__sysv_signal) X(sigset)
#define INTERPOSE(name)                                                                            \
    static void *_Atomic next_##name;                                                              \
    FL_EXPORTED sighandler_t name(int number, sighandler_t handler)                                \
    {                                                                                              \
        return set_handler(fl_next_function(&next_##name, #name), number, handler);                \
    }
#define LOOK_UP(name) fl_next_function(&next_##name, #name);

HANDLER_SETTERS(INTERPOSE)

__attribute__((constructor)) static void watch_fatal_signals(void)
{
    /* Now, since the first call may come from a signal handler. */
    HANDLER_SETTERS(LOOK_UP)
    real_sigaction(SIGSEGV, NULL, NULL);
    /* The first process of a pid namespace survives most signals that it has no handler for. */
    if (!fl_heap_is_on() || getpid() == 1)
        return;
    watching = true;
    fl_provide_signal_stacks();
    for (int number = 1; number < 32; number++)
        if (is_watched(number))
            watch(number);
}
