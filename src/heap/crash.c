#include "heap/crash.h"

#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/clock.h"
#include "heap/capture.h"
#include "heap/last_reading.h"
#include "heap/python_guest.h"
#include "heap/sampler.h"

enum {
    MOST_NAPS = 2000
};

/* The process in which a thread is recording. A child of vfork shares this with its parent. */
static _Atomic pid_t dying;

static struct {
    const siginfo_t *info;
    const ucontext_t *context;
    bool handled;
} fatal;

/* A handler without SA_SIGINFO is given no siginfo_t, but the CPU's account is in its context. */
static void describe_fault(const ucontext_t *context, int number, struct fl_page_crash *crash)
{
#if defined(__x86_64__)
    enum {
        INVALID_OPCODE = 6,
        PROTECTION = 13,
        PAGE_FAULT = 14,
        WAS_PRESENT = 1
    };
    const greg_t *registers = context->uc_mcontext.gregs;
    greg_t trap = registers[REG_TRAPNO];
    if (trap == PAGE_FAULT && (number == SIGSEGV || number == SIGBUS)) {
        crash->address = registers[REG_CR2];
        crash->code = number == SIGBUS                   ? BUS_ADRERR
                      : registers[REG_ERR] & WAS_PRESENT ? SEGV_ACCERR
                                                         : SEGV_MAPERR;
    } else if ((trap == PROTECTION && number == SIGSEGV) ||
               (trap == INVALID_OPCODE && number == SIGILL)) {
        crash->code = SI_KERNEL;
    }
#else
    if (context->uc_mcontext.fault_address && (number == SIGSEGV || number == SIGBUS)) {
        crash->address = context->uc_mcontext.fault_address;
        crash->code = number == SIGBUS ? BUS_ADRERR : SEGV_MAPERR;
    }
#endif
    if (crash->code > 0)
        crash->sender = 0;
}

static void record(void)
{
    static struct fl_capture capture;
    const siginfo_t *info = fatal.info;
    const ucontext_t *context = fatal.context;
    bool may_intern;
    struct fl_heap_page *page = fl_heap_seize_page(&may_intern);
    if (!page)
        return;
    struct fl_page_crash *crash = &page->crash;
    crash->code = info->si_code;
    crash->tid = (int32_t)syscall(SYS_gettid);
    crash->sender = info->si_code <= 0 ? info->si_pid : 0;
    crash->address = info->si_code > 0 ? (uint64_t)info->si_addr : 0;
    const ucontext_t *first =
        fatal.handled && crash->sender == getpid() ? fl_find_signal_context(context) : NULL;
    if (first)
        describe_fault(context = first, info->si_signo, crash);
#if defined(__x86_64__)
    crash->stack_pointer = (uint64_t)context->uc_mcontext.gregs[REG_RSP];
#else
    crash->stack_pointer = context->uc_mcontext.sp;
#endif
    if (may_intern) {
        fl_distrust_python();
        fl_capture_python(&capture);
        fl_capture_native(&capture, context);
        crash->stack = fl_intern_capture(&page->tables, &capture);
        fl_heap_release_page();
    }
    crash->signal = info->si_signo;
    fl_take_last_reading();
}

/* Without us, the thread that is recording would have ended the process by now. */
__attribute__((destructor)) static void await_death(void)
{
    for (int i = 0; i < MOST_NAPS && dying && dying == getpid(); i++)
        syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = FL_MILLISECOND }, NULL);
}

void fl_record_crash(const siginfo_t *info, const ucontext_t *context, bool handled)
{
    /* The handler may be on a small stack of the job's. */
    static char stack[64 << 10];
    static ucontext_t handler, recording;
    if (atomic_exchange(&dying, getpid()) == getpid()) {
        await_death();
        return;
    }
    fatal.info = info;
    fatal.context = context;
    fatal.handled = handled;
    getcontext(&recording);
    recording.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
    recording.uc_link = &handler;
    makecontext(&recording, record, 0);
    swapcontext(&handler, &recording);
}
