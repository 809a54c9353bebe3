/* Captures its own stack in awkward places, and compares it with glibc's backtrace(). */
#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"
#include "heap/capture.h"
#include "unwind/machine.h"

static struct fl_stack_tables tables;
static struct fl_capture capture;
static void *expected[1024];
static int expected_count;

static bool is_at(uint64_t address, const void *return_address)
{
    return (uint64_t)return_address - address <= 1;
}

/* Twice, since the second time comes from the cache. */
FRAME static void compare(void)
{
    expected_count = backtrace(expected, 1024);
    size_t count = expected_count, kept = count < FL_MAX_STACK_DEPTH ? count : FL_MAX_STACK_DEPTH;
    for (int round = 0; round < 2; round++) {
        errno = EDOM;
        fl_capture_native(&capture, NULL);
        CHECK(fl_intern_capture(&tables, &capture) && errno == EDOM);
        /* aarch64 has no rules for its PLT, where only backtrace() gives up. */
        CHECK(capture.native_count == kept || (!FL_CALLS_PUSH && count == 4));
        for (size_t i = 1; i < kept; i++)
            CHECK(is_at(capture.native[i], expected[i < 192 ? i : count - kept + i]));
    }
}

FRAME static void only_capture(void)
{
    fl_capture_native(&capture, NULL);
    CHECK(fl_intern_capture(&tables, &capture));
}

/* Prints the module of one frame of the last capture. */
static void print_module(size_t depth)
{
    uint32_t stack = fl_intern_capture(&tables, &capture);
    while (depth--)
        stack = tables.stacks[stack].caller;
    const struct fl_page_frame *frame = &tables.frames[tables.stacks[stack].frame];
    const struct fl_page_module *module = &tables.modules[frame->module];
    printf("%s %s %lx\n", tables.texts + module->path, tables.texts + module->build_id,
           frame->offset);
}

static int compare_in_libc(const void *a, const void *b)
{
    compare();
    return a < b;
}

static volatile size_t unknown_size = 100;

FRAME static void realigned(void)
{
    _Alignas(64) volatile char aligned[64];
    volatile char *sized = alloca(unknown_size);
    aligned[0] = sized[0] = 1;
    qsort((int[2]){ 0 }, 2, sizeof(int), compare_in_libc);
    sized[1] = aligned[0];
}

FRAME static void large(void)
{
    volatile char room[300000];
    room[0] = 1;
    realigned();
    room[1] = room[0];
}

static void *in_thread(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

static void unusual_frames(void)
{
    pthread_t thread;
    large();
    CHECK(!pthread_create(&thread, NULL, in_thread, large) && !pthread_join(thread, NULL));
}

// NOLINTNEXTLINE(misc-no-recursion)
FRAME static void recurse(int depth)
{
    if (!depth)
        compare();
    else if (depth % 3)
        recurse(depth - 1);
    else
        qsort((int[1]){ 0 }, 1, sizeof(int), compare_in_libc), recurse(depth - 1);
    STAY();
}

static void deep(void)
{
    for (int depth = 240; depth < 700; depth += depth < 260 ? 1 : 37)
        recurse(depth);
}

static volatile sig_atomic_t ticks;

static void on_tick(int number)
{
    (void)number;
    compare();
    ticks++;
}

/* At any instruction: in prologues, the PLT and the vDSO, and with a stack of its own or not. */
static void interrupted(void)
{
    static char stack[1 << 16];
    compare();
    sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, NULL);
    for (int round = 1; round <= 2; round++) {
        struct sigaction action = { .sa_handler = on_tick,
                                    .sa_flags = round == 2 ? SA_ONSTACK : 0 };
        sigaction(SIGALRM, &action, NULL);
        while (ticks < 300 * round) {
            int before = ticks;
            ualarm(50, 0);
            for (char text[32]; ticks == before;) {
                struct timespec now;
                clock_gettime(CLOCK_MONOTONIC, &now);
                snprintf(text, sizeof text, "%ld", now.tv_nsec);
            }
        }
    }
}

static char *guarded(size_t size)
{
    size_t page = getpagesize();
    char *start = mmap(NULL, size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!mprotect(start + page, size, PROT_READ | PROT_WRITE));
    return start + page;
}

static void run_fiber(void (*function)(void), char *stack, size_t size)
{
    ucontext_t home, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = size };
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    swapcontext(&home, &fiber);
}

/* Prints how much of its stack the first capture of all needs. */
static void fiber(void)
{
    enum {
        SIZE = 1 << 16
    };
    char *stack = memset(guarded(SIZE), 1, SIZE);
    run_fiber(only_capture, stack, SIZE);
    CHECK(capture.native_count >= 1 && capture.native_count <= 2);
    printf("%zu\n", SIZE - strspn(stack, "\1"));
    compare();
}

static uint64_t scrambled_words[512];

/* Everything above the innermost frames is replaced while the capture is taken. */
FRAME static void capture_scrambled(void)
{
    static uint64_t saved[512], *words;
    static size_t count;
    words = __builtin_frame_address(0);
    count = (4096 - (uint64_t)words % 4096) / sizeof *words;
    memcpy(saved, words, count * sizeof *words);
    memcpy(words, scrambled_words, count * sizeof *words);
    only_capture();
    memcpy(words, saved, count * sizeof *words);
    STAY();
}

FRAME static void scrambled_fiber(void)
{
    volatile char room[1024];
    room[0] = 0;
    capture_scrambled();
    room[1] = room[0];
}

static void scrambled(void)
{
    enum {
        SIZE = 1 << 16
    };
    char *stack = guarded(SIZE);
    interrupted();
    for (int round = 0; round < 1500; round++) {
        for (size_t i = 0; i < 512; i++) {
            uint64_t choices[] = { (uint64_t)expected[random() % expected_count],
                                   (uint64_t)printf + random() % 300000,
                                   (uint64_t)stack + SIZE - 2048 + random() % 512 * 8,
                                   (uint64_t)random() << random() % 40 };
            scrambled_words[i] = choices[random() % 4];
        }
        run_fiber(scrambled_fiber, stack, SIZE);
    }
}

static void generated_code(void)
{
#if defined(__x86_64__)
    /* push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret */
    static const uint8_t code[] = { 0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3 };
#else
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret */
    static const uint32_t code[] = { 0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0 };
#endif
    char *page = guarded(1 << 16), *function = memcpy(page + 64, code, sizeof code);
    CHECK(!mprotect(page, 1 << 16, PROT_READ | PROT_EXEC));
    __builtin___clear_cache(function, function + sizeof code);
    compare();
    ((void (*)(void (*)(void)))function)(only_capture);
    CHECK(capture.native_count == (size_t)expected_count + 1);
    CHECK(is_at(capture.native[expected_count], expected[expected_count - 1]));
    print_module(1);
}

/* Both are loaded at one address, by names that mean nothing by the time they are used. */
static void plugins(void)
{
    const char *folder = getenv("PLUGINS");
    void (*first)(void (*)(void)) = NULL;
    for (int i = 0; i < 4; i++) {
        CHECK(folder && !chdir(folder));
        void *plugin = dlopen(i % 2 ? "./large.so" : "./small.so", RTLD_NOW);
        CHECK(plugin && !chdir("/"));
        void (*call_back)(void (*)(void)) = dlsym(plugin, "call_back");
        first = first ? first : call_back;
        call_back(compare);
        print_module(1);
        CHECK(call_back == first && !dlclose(plugin));
    }
    print_module(0);
}

static sem_t locked;

static int hold_lock(struct dl_phdr_info *module, size_t size, void *context)
{
    (void)module, (void)size, (void)context;
    sem_post(&locked);
    return pause();
}

static void hold_loader_lock(void)
{
    dl_iterate_phdr(hold_lock, NULL);
}

static void loader_locked(void)
{
    pthread_t thread;
    sem_init(&locked, 0, 0);
    CHECK(!pthread_create(&thread, NULL, in_thread, hold_loader_lock) && !sem_wait(&locked));
    pid_t child = fork();
    only_capture();
    CHECK(capture.native_count >= 4);
    int status = 0;
    CHECK(!child || (waitpid(child, &status, 0) == child && !status));
    _exit(0);
}

int main(int argc, char **argv)
{
    static const struct named_case cases[] = {
        CASE(unusual_frames), CASE(deep),    CASE(interrupted),   CASE(fiber), CASE(scrambled),
        CASE(generated_code), CASE(plugins), CASE(loader_locked), { 0 },
    };
    CHECK(argc == 2);
    return run_case(cases, argv[1]);
}
