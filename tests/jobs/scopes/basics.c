/* The public API on one thread, up to its limits and in unfriendly surroundings. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "cases.h"

static void recurse(int levels) // NOLINT(misc-no-recursion)
{
    FLOODLINE_SCOPE("recursive");
    sleep_ms(2);
    if (levels > 1)
        recurse(levels - 1);
}

static void nested(void)
{
    floodline_end();
    floodline_begin("outer");
    for (int i = 1; i <= 3; i++) {
        FLOODLINE_SCOPE("inner");
        sleep_ms(5);
        floodline_counter("residual", 1.0 / (1 << i));
    }
    recurse(4);
    {
        FLOODLINE_SCOPE("outlives");
        floodline_end();
        sleep_ms(5);
    }
    floodline_end();
    floodline_mark("checkpoint \"written\"");
}

static inline __attribute__((always_inline)) void inlined(const char *name)
{
    FLOODLINE_SCOPE(name);
}

static void names(void)
{
    char name[4000];
    for (int i = 0; i < 6; i++) {
        snprintf(name, sizeof name, "made %d", i % 3);
        FLOODLINE_SCOPE(name);
        floodline_begin(name);
        memset(name, 'x', 6);
        floodline_end();
        FLOODLINE_SCOPE(i % 2 ? "odd" : "even");
    }
    inlined("first");
    inlined("second");
    for (size_t i = 0; i + 3 < sizeof name; i += 2)
        memcpy(name + i, "\xc3\xa9", 3);
    repeat(name, 1);
    repeat(NULL, 1);
    floodline_begin(NULL);
    floodline_end();
    floodline_counter(NULL, 1);
    floodline_mark(NULL);
}

static void deep(void)
{
    floodline_begin("never ended");
    for (long i = number_argument(); i > 0; i--)
        floodline_begin("deep");
    for (long i = number_argument(); i > 0; i--)
        floodline_end();
}

static void killed(void)
{
    FLOODLINE_SCOPE("solve");
    floodline_begin("assemble");
    repeat("element", number_argument());
    floodline_counter("step", 7);
    floodline_mark("last words");
    raise(SIGKILL);
}

static char *touch_mib(size_t mib)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    char *memory = mmap(NULL, mib << 20, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void memory(void)
{
    floodline_begin("grows");
    sleep_ms(60);
    char *kept = touch_mib(64);
    floodline_end();
    floodline_begin("rests");
    sleep_ms(60);
    floodline_end();
    floodline_begin("frees");
    munmap(kept, 32 << 20);
    sleep_ms(60);
    floodline_end();
    repeat("brief", 1);
}

static int lowest_free_descriptor(void)
{
    int fd = open("/", O_RDONLY);
    close(fd);
    return fd;
}

static void traceless(void)
{
    int lowest = lowest_free_descriptor();
    sigset_t blocked;
    errno = EDOM;
    for (int i = 0; i < 50000; i++) {
        FLOODLINE_SCOPE("scope");
        floodline_begin("begun");
        floodline_counter("counter", i);
        floodline_end();
        CHECK(errno == EDOM);
    }
    floodline_mark("mark");
    CHECK(errno == EDOM);
    CHECK(lowest_free_descriptor() == lowest);
    CHECK(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && sigisemptyset(&blocked));
}

static void closed_descriptors(void)
{
    for (int round = 0; round < 2; round++) {
        for (int fd = 0; fd < 1024; fd++)
            close(fd);
        repeat("work", 50000);
    }
    CHECK(lowest_free_descriptor() == 0);
}

static void no_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max });
    errno = EDOM;
    FLOODLINE_SCOPE("throughout");
    repeat("unheard", 10);
    CHECK(errno == EDOM);
    setrlimit(RLIMIT_NOFILE, &limit);
    sleep_ms(30);
    repeat("heard", 5);
}

static volatile long handled;

static void handle(int signal)
{
    char name[] = { 'h', (char)('a' + handled % 26), '\0' };
    FLOODLINE_SCOPE(name);
    floodline_begin("in handler");
    floodline_end();
    handled += signal == SIGALRM;
}

/* Prints how many scopes it made. */
static void signals(void)
{
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = handle }, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 50 }, { 0, 1 } }, NULL);
    long made = 0;
    for (; handled < 1000; made++) {
        char name[32];
        snprintf(name, sizeof name, "main %ld", made % 2000);
        repeat(name, 1);
    }
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", made + 2 * handled);
}

/* The test does something to the recorder at each word. */
static void flood(void)
{
    repeat("before", 1);
    hand_to_test("ready");
    errno = EDOM;
    floodline_begin("flood");
    repeat("drop", number_argument());
    floodline_begin("begun while full");
    CHECK(errno == EDOM);
    hand_to_test(floodline_listeners ? "heard" : "unheard");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        { "nested", nested },
        { "names", names },

        { "deep", deep },
        { "killed", killed },
        { "memory", memory },
        { "traceless", traceless },
        { "closed-descriptors", closed_descriptors },
        { "no-descriptors", no_descriptors },
        { "signals", signals },
        { "flood", flood },
    };
    (void)argc;
    return run_case(cases, FL_COUNT(cases), argv);
}
