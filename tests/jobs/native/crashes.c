/* Dies in many ways, or nearly does, and prints what it can see of its signals. */
#include <assert.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cases.h"

static int *volatile nowhere = (int *)24; // NOLINT(performance-no-int-to-ptr)

FRAME static void bad_write(void)
{
    *nowhere = 1;
}

FRAME static void bad_call(void)
{
    static void (*volatile function)(void);
    function(); // NOLINT(clang-analyzer-core.CallAndMessage)
    STAY();
}

FRAME static void short_file(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0) = 1;
}

FRAME static void bad_instruction(void)
{
    __builtin_trap();
}

FRAME static void failed_assertion(void)
{
    assert(!nowhere);
}

FRAME static void raised(void)
{
    raise(SIGSYS);
    STAY();
}

FRAME static void double_free(void)
{
    void *volatile block = malloc(100000), *volatile next = malloc(100000);
    free(block);
    free(block); // NOLINT(clang-analyzer-unix.Malloc)
    free(next);
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void overflow(void)
{
    volatile char room[200];
    room[0] = 0;
    if (nowhere)
        overflow();
    room[1] = room[0];
}

static void *in_thread(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static void run_in_threads(void (*function)(void), int count)
{
    pthread_t threads[8];
    for (int i = 0; i < count; i++)
        CHECK(!pthread_create(&threads[i], NULL, in_thread, function));
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void nothing(void)
{
}

static void overflow_in_thread(void)
{
    for (int i = 0; i < 300; i++)
        run_in_threads(nothing, 1);
    run_in_threads(overflow, 1);
}

static void all_at_once(void)
{
    run_in_threads(bad_write, 8);
}

static void note(int number)
{
    (void)number;
    CHECK(write(1, "handled\n", 8) == 8);
}

static void raise_again(int number)
{
    note(number);
    signal(number, SIG_DFL);
    raise(number);
}

static void handled_and_raised(void)
{
    sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = raise_again, .sa_flags = SA_NODEFER },
              NULL);
    bad_write();
}

static void handled_once(void)
{
    sysv_signal(SIGSEGV, note);
    /* As Python's subprocess does. */
    if (!vfork()) {               // NOLINT(*vfork,*Vfork)
        signal(SIGSEGV, SIG_DFL); // NOLINT(*Vfork)
        _exit(0);
    }
    bad_write();
}

static void small_signal_stack(void)
{
    size_t size = sysconf(_SC_PAGESIZE) + 12288;
    CHECK(!sigaltstack(&(stack_t){ .ss_sp = malloc(size), .ss_size = size }, NULL));
    failed_assertion();
}

static sigjmp_buf recovery;

static void recover(int number)
{
    siglongjmp(recovery, number);
}

static void survived(void)
{
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        bad_write();
    signal(SIGSEGV, SIG_DFL);
    signal(SIGABRT, SIG_IGN);
    execlp("sh", "sh", "-c", "kill -ABRT $$; echo ignored", NULL);
}

static const char *name_of(sighandler_t handler)
{
    return handler == SIG_DFL   ? "default"
           : handler == SIG_IGN ? "ignored"
           : handler == note    ? "note"
                                : "other";
}

static void print_signal_stack(void)
{
    stack_t stack;
    CHECK(!sigaltstack(NULL, &stack));
    printf("%d %zu %d\n", stack.ss_flags, stack.ss_size, stack.ss_sp != NULL);
}

static void inspected(void)
{
    static char room[1 << 16];
    static const int numbers[] = { SIGSEGV, SIGABRT, SIGTRAP, SIGUSR1, SIGKILL, 0, 99 };
    static const int flags[] = { 0, SA_RESETHAND, SA_ONSTACK | SA_RESTART, SA_NODEFER };
    const sighandler_t handlers[] = { SIG_DFL, SIG_IGN, note };
    for (int i = 0; i < 3000; i++) {
        int number = numbers[random() % 7], choice = random() % 5;
        struct sigaction action = { .sa_handler = handlers[random() % 3] }, old = { 0 };
        action.sa_flags = flags[random() % 4];
        sigaddset(&action.sa_mask, 1 + random() % 8);
        if (choice < 2) {
            printf("%s\n", name_of((choice ? signal : sysv_signal)(number, action.sa_handler)));
            continue;
        }
        int result = sigaction(number, choice == 2 ? &action : NULL, &old);
        printf("%d %s %x %lx\n", result, name_of(old.sa_handler), old.sa_flags,
               old.sa_mask.__val[0]);
        if (choice == 3 && old.sa_handler == note)
            raise(number);
    }
    print_signal_stack();
    run_in_threads(print_signal_stack, 1);
    stack_t old;
    CHECK(!sigaltstack(&(stack_t){ .ss_sp = room, .ss_size = sizeof room }, &old));
    print_signal_stack();
    CHECK(!sigaltstack(&old, NULL));
    print_signal_stack();
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(bad_write),          CASE(bad_call),
        CASE(short_file),         CASE(bad_instruction),
        CASE(failed_assertion),   CASE(raised),
        CASE(double_free),        CASE(overflow),
        CASE(overflow_in_thread), CASE(all_at_once),
        CASE(handled_and_raised), CASE(handled_once),
        CASE(small_signal_stack), CASE(survived),
        CASE(inspected),          { 0 },
    };
    CHECK(argc == 2);
    return run_case(cases, argv[1]);
}
