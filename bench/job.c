/* The jobs that the benchmarks record. Usage: job KIND SECONDS */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)

enum {
    TREE_SIZE = 9
};

static double started, deadline;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void spin(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        ;
}

static void sleep_to_the_end(void)
{
    double left = deadline - now();
    if (left > 0)
        usleep((useconds_t)(left * 1e6));
}

static char *touch(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    return memset(memory, 1, size);
}

/* Returns in this process and in each child, with a different seed in each. */
static void fork_children(int count)
{
    for (int i = 1; i <= count; i++) {
        pid_t child = fork();
        if (child < 0)
            err(1, "fork");
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            srandom((unsigned)i + 1);
            return;
        }
    }
}

static void sleeping(void)
{
    fork_children(TREE_SIZE - 1);
    touch(16 * MIB);
    sleep_to_the_end();
}

/* Each process runs in every tick, yet nine of them fit on one core. */
static void busy(void)
{
    fork_children(TREE_SIZE - 1);
    touch(16 * MIB);
    while (now() < deadline) {
        spin(0.002);
        usleep(20000);
    }
}

/* CPU time, faults, RSS and I/O all change in every tick, by amounts that can't be foreseen. */
static void changing(void)
{
    fork_children(TREE_SIZE - 1);
    int zero = open("/dev/zero", O_RDWR);
    while (zero >= 0 && now() < deadline) {
        size_t size = MIB + (size_t)random() % (4 * MIB);
        char *memory = touch(size);
        if (read(zero, memory, (size_t)random() % 65536) < 0 ||
            write(zero, memory, (size_t)random() % 65536) < 0)
            err(1, "/dev/zero");
        spin(0.002);
        usleep(20000 + random() % 20000);
        munmap(memory, size);
    }
}

static int format_line(char *line, size_t size, long step)
{
    return snprintf(line, size, "step %9ld loss=0.%06ld lr=3.0e-04 tokens/s: %6ld grad_norm=%4ld\n",
                    step, random() % 1000000, random() % 1000000, random() % 10000);
}

static void report_rate(size_t bytes)
{
    fflush(stdout);
    fprintf(stderr, "%f\n", (double)bytes / (now() - started));
}

/* Works for as long as a block takes at 100 MB/s, then writes it. Time lost is never made up. */
static void paced(void)
{
    char block[8192];
    size_t bytes = 0;
    for (long step = 0; now() < deadline;) {
        double begun = now();
        size_t len = 0;
        while (len + 100 < sizeof block)
            len += (size_t)format_line(block + len, 100, step++);
        spin(begun + (double)len / 100e6 - now());
        if (write(STDOUT_FILENO, block, len) != (ssize_t)len)
            err(1, "write");
        bytes += len;
    }
    report_rate(bytes);
}

static void flat_out(void)
{
    size_t bytes = 0;
    for (long step = 0; step % 1024 || now() < deadline; step++) {
        char line[100];
        bytes += fwrite(line, 1, (size_t)format_line(line, sizeof line, step), stdout);
    }
    report_rate(bytes);
}

static void forks(void)
{
    touch(400 * MIB);
    fork_children(4);
    sleep_to_the_end();
}

static void spike(void)
{
    usleep(300000);
    munmap(touch(500 * MIB), 500 * MIB);
    sleep_to_the_end();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } kinds[] = {
        { "sleeping", sleeping }, { "busy", busy },   { "changing", changing }, { "paced", paced },
        { "flat-out", flat_out }, { "forks", forks }, { "spike", spike },
    };
    for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof kinds[0]; i++) {
        if (strcmp(argv[1], kinds[i].name) == 0) {
            started = now();
            deadline = started + strtod(argv[2], NULL);
            kinds[i].run();
            while (wait(NULL) > 0)
                ;
            return 0;
        }
    }
    errx(2, "usage: job KIND SECONDS");
}
