/* A thread whose stack has overflowed can run a handler only on another. Each is lent one for as
 * long as the job gives it none, and the job is not told. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/array.h"
#include "heap/crash.h"
#include "heap/interposed.h"

enum {
    /* The job's handlers run on it too, if they ask for SA_ONSTACK. It is untouched until then. */
    STACK_BYTES = 1 << 20,
    GUARD_BYTES = 64 << 10,
    HANDLER_BYTES = 2048,      /* what ours needs beyond the kernel's frame */
    SIGNAL_FRAME_SIZE_KEY = 51 /* AT_MINSIGSTKSZ */
};

/* Mapped when first taken, and kept for the next thread. */
static struct loan {
    _Atomic bool taken;
    void *stack;
    void *(*routine)(void *), *argument;
} loans[256];

static void *_Atomic next_create;
static bool lending_to_threads;
static pthread_key_t return_at_exit;
static __thread __attribute__((tls_model("initial-exec"))) struct loan *own_loan;

static int real_sigaltstack(const stack_t *stack, stack_t *old)
{
    return (int)syscall(SYS_sigaltstack, stack, old);
}

/* Not through mmap(), which would count it as the job's. */
static void *map_stack(void)
{
    long start = syscall(SYS_mmap, NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (start == -1)
        return NULL;
    if (!syscall(SYS_mprotect, start + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE))
        return (void *)(start + GUARD_BYTES); // NOLINT(performance-no-int-to-ptr)
    syscall(SYS_munmap, start, GUARD_BYTES + STACK_BYTES);
    return NULL;
}

static bool is_unlimited(int resource)
{
    struct rlimit limit;
    return !getrlimit(resource, &limit) && limit.rlim_cur == RLIM_INFINITY;
}

static struct loan *take_loan(void)
{
    for (struct loan *loan = loans; loan < loans + FL_COUNT(loans); loan++) {
        if (loan->taken || atomic_exchange(&loan->taken, true))
            continue;
        int saved = errno;
        /* Where address space is rationed, it is the job's. */
        if (!loan->stack &&
            (loan == loans || (is_unlimited(RLIMIT_AS) && is_unlimited(RLIMIT_DATA))))
            loan->stack = map_stack();
        errno = saved;
        if (loan->stack)
            return loan;
        loan->taken = false;
        break;
    }
    return NULL;
}

static void lend_if_needed(void)
{
    int saved = errno;
    stack_t current;
    if (own_loan && !real_sigaltstack(NULL, &current) && current.ss_flags & SS_DISABLE)
        real_sigaltstack(&(stack_t){ .ss_sp = own_loan->stack, .ss_size = STACK_BYTES }, NULL);
    errno = saved;
}

static void return_loan(void *argument)
{
    struct loan *loan = argument;
    stack_t current;
    own_loan = NULL;
    if (!real_sigaltstack(NULL, &current) &&
        (current.ss_sp != loan->stack ||
         !real_sigaltstack(&(stack_t){ .ss_flags = SS_DISABLE }, NULL)))
        loan->taken = false;
}

__attribute__((noinline)) static void accept_loan(struct loan *loan)
{
    if (!pthread_setspecific(return_at_exit, loan))
        own_loan = loan;
    lend_if_needed();
}

static void *start_thread(void *argument)
{
    struct loan *loan = argument;
    accept_loan(loan);
    return loan->routine(loan->argument);
}

__attribute__((constructor)) static void find_thread_creator(void)
{
    fl_next_function(&next_create, "pthread_create");
}

FL_EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                               void *(*routine)(void *), void *argument)
{
    find_thread_creator();
    __typeof__(pthread_create) *create = next_create;
    struct loan *loan = lending_to_threads ? take_loan() : NULL;
    if (!loan)
        return create(thread, attributes, routine, argument);
    loan->routine = routine;
    loan->argument = argument;
    int result = create(thread, attributes, start_thread, loan);
    if (result)
        loan->taken = false;
    return result;
}

FL_EXPORTED int sigaltstack(const stack_t *stack, stack_t *old)
{
    int result = real_sigaltstack(stack, old);
    if (result || !own_loan)
        return result;
    if (old && old->ss_sp == own_loan->stack)
        *old = (stack_t){ .ss_flags = SS_DISABLE };
    if (stack)
        lend_if_needed();
    return 0;
}

bool fl_signal_stack_is_tight(void)
{
    stack_t current;
    if (real_sigaltstack(NULL, &current) || !(current.ss_flags & SS_ONSTACK))
        return false;
    int64_t room = (char *)__builtin_frame_address(0) - (char *)current.ss_sp;
    /* One of the kernel's frames is in what has been used. */
    int64_t used = (int64_t)current.ss_size - room, largest = getauxval(SIGNAL_FRAME_SIZE_KEY);
    return room < (largest ? fl_min(used, largest) : used) + HANDLER_BYTES;
}

void fl_provide_signal_stacks(void)
{
    own_loan = take_loan();
    lend_if_needed();
    lending_to_threads = !pthread_key_create(&return_at_exit, return_loan);
}
