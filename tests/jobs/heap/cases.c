/* Each case checks what the sampler holds after some calls. The arguments name them. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "own_page.h"

enum {
    USABLE = PROT_READ | PROT_WRITE,
    PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS
};

/* Blocks are leaked, and calls made in handlers, on purpose. */
/* NOLINTBEGIN(bugprone-*,cert-sig30-c,clang-analyzer-unix.Malloc,performance-no-int-to-ptr) */
static uint32_t scope;

static size_t allocated(void)
{
    return held(scope, FL_HEAP_MALLOC);
}

static size_t mapped(void)
{
    return held(scope, FL_HEAP_MMAP);
}

static void family(void)
{
    void *blocks[] = {
        malloc(MIB),       calloc(2, MIB / 2), realloc(NULL, MIB),     reallocarray(NULL, MIB, 1),
        memalign(64, MIB), valloc(MIB),        aligned_alloc(64, MIB), NULL,
    };
    CHECK(posix_memalign(&blocks[7], 4096, MIB) == 0);
    CHECK(allocated() == 8 * MIB && mapped() == 0);
    errno = EDOM;
    for (int i = 0; i < 8; i++)
        free(blocks[i]);
    CHECK(errno == EDOM && allocated() == 0);
    volatile size_t huge = (size_t)1 << 62;
    CHECK(!malloc(huge) && errno == ENOMEM && !calloc(huge, 8) && !reallocarray(NULL, huge, 8));
    CHECK(posix_memalign(blocks, 3, MIB) == EINVAL && allocated() == 0);
}

static void resizing(void)
{
    uint32_t maker = scope;
    char *block = malloc(MIB);
    uint32_t grower = scope = enter("grower");
    block = realloc(block, 9 * MIB);
    CHECK(held(maker, FL_HEAP_MALLOC) == 0 && allocated() == 9 * MIB);
    enter("shrinker");
    block = realloc(block, 5 * MIB);
    CHECK(!realloc(block, (size_t)1 << 62) && held(grower, FL_HEAP_MALLOC) == 5 * MIB);
    free(block);
    CHECK(allocated() == 0);

    /* Many small steps must not give a buffer many chances to be sampled. */
    scope = enter("steps");
    for (int i = 0; i < 8000; i++)
        for (size_t size = 1000, at = 0; size <= 16000; size += 1000)
            at = (size_t)realloc((void *)at, size);
    CHECK(is_near(allocated(), 8000 * 16000, 0.3));
}

static void mappings(void)
{
    char *memory = mmap(NULL, 16 * MIB, USABLE, PRIVATE, -1, 0);
    CHECK(munmap(memory + 1, MIB) && mapped() == 16 * MIB);
    munmap(memory + 4 * MIB, 2 * MIB);
    munmap(memory + 15 * MIB, MIB);
    CHECK(mapped() == 13 * MIB);
    mmap64(memory + 3 * MIB, 4 * MIB, USABLE, PRIVATE | MAP_FIXED, -1, 0);
    CHECK(mapped() == 15 * MIB);
    mmap(memory, MIB, USABLE, MAP_PRIVATE | MAP_FIXED, open("/proc/self/exe", O_RDONLY), 0);
    CHECK(mapped() == 14 * MIB);
    munmap(memory, 15 * MIB);
    CHECK(mapped() == 0);

    memory = mmap(NULL, 4096, USABLE, PRIVATE, -1, 0);
    *memory = 1;
    memory = mremap(memory, 4096, 8 * MIB, MREMAP_MAYMOVE);
    memory = mremap(memory, 8 * MIB, 20 * MIB, MREMAP_MAYMOVE);
    CHECK(mremap(memory, 20 * MIB, (size_t)1 << 55, 0) == MAP_FAILED && mapped() == 20 * MIB);
    memory = mremap(memory, 20 * MIB, 2 * MIB, 0);
    CHECK(mapped() == 2 * MIB);
    munmap(memory, 2 * MIB);

    memory = mmap(NULL, 1024 * MIB, PROT_NONE, PRIVATE, -1, 0);
    CHECK(mapped() == 0);
    mprotect(memory + 8 * MIB, 2 * MIB, USABLE);
    mprotect(memory, 12 * MIB, USABLE);
    CHECK(mapped() == 12 * MIB);

    int file = memfd_create("shared", 0);
    CHECK(ftruncate(file, 3 * MIB) == 0);
    memory = mmap(NULL, 3 * MIB, USABLE, MAP_SHARED, file, 0);
    mmap(NULL, MIB, USABLE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(held(scope, FL_HEAP_SHARED) == 4 * MIB && mapped() == 12 * MIB);
    munmap(memory, 3 * MIB);
    CHECK(held(scope, FL_HEAP_SHARED) == MIB);
}

/* Whole MiB are mapped, reserved, made usable and unmapped at random, beside a model of them. */
static void random_ranges(void)
{
    enum {
        UNITS = 64
    };
    char *base = mmap(NULL, UNITS * MIB, PROT_NONE, PRIVATE, -1, 0);
    bool usable[UNITS] = { 0 };
    for (int i = 0; i < 3000; i++) {
        size_t from = (size_t)random() % UNITS, count = 1 + (size_t)random() % (UNITS - from) % 9;
        char *at = base + from * MIB;
        int action = (int)(random() % 4);
        if (action == 0)
            mprotect(at, count * MIB, USABLE);
        if (action == 3)
            munmap(at, count * MIB);
        if (action > 0)
            mmap(at, count * MIB, action == 1 ? USABLE : PROT_NONE, PRIVATE | MAP_FIXED, -1, 0);
        size_t expected = 0;
        for (size_t unit = 0; unit < UNITS; unit++) {
            if (unit - from < count)
                usable[unit] = action <= 1;
            expected += usable[unit] * MIB;
        }
        CHECK(mapped() == expected);
    }
}

static size_t at_peak(uint32_t wanted)
{
    const struct fl_heap_page *page = own_page();
    int64_t sum = 0;
    for (const struct fl_page_site *site = page->sites; site <= page->sites + page->site_count;
         site++)
        if (site->scope == wanted)
            sum += site->peak_serial == page->peak.serial ? site->peak_bytes : site->bytes;
    return (size_t)sum;
}

/* It needs a recorder that does not look. */
static void peak(void)
{
    uint32_t spike = scope;
    char *volatile block = malloc(128 * MIB);
    memset(block, 1, 64 * MIB);
    free(block);
    uint32_t reservation = enter("reservation");
    block = malloc(1024 * MIB);
    free(block);
    CHECK(is_near(at_peak(spike), 64 * MIB, 0.05) && at_peak(reservation) == 0);
}

static __attribute__((noinline)) void *wrapper(void)
{
    void *volatile block = malloc(MIB);
    return block;
}

static __attribute__((noinline)) void churn(void)
{
    void *volatile block = wrapper();
    free(block);
    block = NULL;
}

static __attribute__((noinline)) void leak(void)
{
    void *volatile block = wrapper();
    (void)block;
}

/* The two calls look alike until they are unwound. */
static void leak_in_churn(void)
{
    for (int i = 0; i < 100000; i++)
        (i % 1000 == 999 ? leak : churn)();
    const struct fl_heap_page *page = own_page();
    int64_t most = 0, sites = 0;
    for (uint32_t i = 1; i <= page->site_count; i++) {
        sites += page->sites[i].scope == scope;
        most = page->sites[i].bytes > most ? page->sites[i].bytes : most;
    }
    CHECK(sites == 2 && allocated() == 100 * MIB && most >= 98 * (int64_t)MIB);
}

static void *_Atomic passed[256];
static _Atomic bool finished;

static void map_in_handler(int number)
{
    (void)number;
    int saved_errno = errno;
    munmap(mmap(NULL, MIB, USABLE, PRIVATE, -1, 0), MIB);
    errno = saved_errno;
}

static void *pass_blocks(void *seed)
{
    enter("passed");
    for (unsigned state = (unsigned)(size_t)seed; !finished;) {
        size_t size = (size_t)1 << rand_r(&state) % 20;
        void *block = atomic_exchange(&passed[rand_r(&state) % 256], malloc(size));
        free(rand_r(&state) % 2 ? realloc(block, size) : block);
    }
    return NULL;
}

/* Threads with the smallest of stacks free each other's blocks, amid signals and forks. */
static void threads(void)
{
    signal(SIGUSR1, map_in_handler);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)sysconf(_SC_THREAD_STACK_MIN));
    pthread_t workers[4];
    for (size_t i = 0; i < 4; i++)
        CHECK(pthread_create(&workers[i], &small, pass_blocks, (void *)i) == 0);
    free(malloc(2 * MIB));
    for (int i = 0; i < 20; i++) {
        pthread_kill(workers[i % 4], SIGUSR1);
        pid_t child = fork();
        if (!child) {
            scope = enter("child");
            void *volatile block = malloc(3 * MIB);
            _exit(!block || allocated() != 3 * MIB || own_page()->site_count != 1);
        }
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    finished = true;
    for (size_t i = 0; i < 4; i++)
        pthread_join(workers[i], NULL);
    for (size_t i = 0; i < 256; i++)
        free(passed[i]);
    scope = enter("passed");
    CHECK(own_page()->dropped || allocated() == 0);
}

static volatile sig_atomic_t forks, is_child;

static void fork_in_handler(int number)
{
    (void)number;
    int status, saved_errno = errno;
    pid_t child = forks ? fork() : -1;
    is_child = !child;
    if (child > 0) {
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        forks--;
    }
    if (child && forks)
        setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 100 }, NULL);
    errno = saved_errno;
}

/* Each child returns to what was interrupted, which is mostly the sampler. */
static void forks_in_handler(void)
{
    forks = 300;
    signal(SIGALRM, fork_in_handler);
    for (raise(SIGALRM); forks && !is_child;) {
        void *volatile block = realloc(malloc(MIB / 2), MIB);
        free(block);
        block = mmap(NULL, MIB, USABLE, PRIVATE, -1, 0);
        munmap(mremap(block, MIB, 2 * MIB, MREMAP_MAYMOVE), 2 * MIB);
    }
    if (is_child)
        _exit(!malloc(3 * MIB));
}
/* NOLINTEND(bugprone-*,cert-sig30-c,clang-analyzer-unix.Malloc,performance-no-int-to-ptr) */

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "family", family },
        { "resizing", resizing },
        { "mappings", mappings },
        { "peak", peak },
        { "random_ranges", random_ranges },
        { "threads", threads },
        { "forks_in_handler", forks_in_handler },
        { "leak_in_churn", leak_in_churn },
    };
    void *volatile first = malloc(2 * MIB); /* past what a short process is spared */
    free(first);
    for (int word = 1; word < argc; word++) {
        size_t i = 0;
        while (strcmp(cases[i].name, argv[word]) != 0)
            CHECK(++i < sizeof cases / sizeof *cases);
        scope = enter(argv[word]);
        cases[i].run();
    }
    return 0;
}
