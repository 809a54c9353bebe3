/* Takes memory in the way that its argument names, and waits for its input to end. A comment that
 * ends a line is the name by which tests/test_residency.py knows that line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)
#define MAP(size) mmap(NULL, (size), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

static void *volatile kept;

static void await_line(void)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n';)
        continue;
}

static void read_pages(const volatile char *block, long size)
{
    for (long at = 0; at < size; at += 4096)
        (void)block[at];
}

static void shapes(void)
{
    char *reserved = malloc(1024 * MIB); /* reserved */
    char *begun = malloc(2048 * MIB);    /* begun */
    char *zeros = calloc(1, 64 * MIB);   /* zeros */
    char *huge = MAP(34 * MIB);          /* huge */
    char *returned = MAP(32 * MIB);      /* returned */
    madvise(huge, 34 * MIB, MADV_HUGEPAGE);
    reserved[0] = 1;
    memset(begun, 1, 20 * MIB);
    read_pages(zeros, 64 * MIB);
    memset(huge, 1, 34 * MIB);
    memset(returned, 1, 32 * MIB);
    for (int i = 0; i < 3000; i++)
        kept = malloc(MIB); /* many */
    await_line();
    madvise(returned, 24 * MIB, MADV_DONTNEED);
    await_line();
    memset(reserved, 1, 16 * MIB);
    await_line();
}

static void forked(void)
{
    memset(kept = malloc(32 * MIB), 1, 32 * MIB); /* shared with a fork */
    kept = malloc(512 * MIB);                     /* not shared */
    if (fork() == 0)
        await_line();
    else
        wait(NULL);
}

static void fatal(void)
{
    kept = malloc(512 * MIB); /* old */
    memset(kept = malloc(12 * MIB), 1, 12 * MIB);
    await_line();
    memset(kept = malloc(1024 * MIB), 1, 1024 * MIB); /* fatal */
}

static void hidden(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    kept = malloc(512 * MIB);                     /* hidden reservation */
    memset(kept = malloc(40 * MIB), 1, 40 * MIB); /* hidden block */
    await_line();
}

static void replaced(char *program)
{
    memset(kept = malloc(32 * MIB), 1, 32 * MIB); /* before exec */
    await_line();
    execlp(program, program, (char *)NULL);
}

static void brief(void)
{
    char *block = malloc(48 * MIB); /* brief */
    kept = malloc(256 * MIB);       /* beside it */
    memset(block, 1, 48 * MIB);
    free(block);
}

static void hasty(void)
{
    char *half = malloc(64 * MIB); /* half filled */
    kept = malloc(24 * MIB);       /* smaller reservation */
    kept = malloc(1024 * MIB);     /* later reservation */
    madvise(half - (long)half % 4096, 64 * MIB, MADV_HUGEPAGE);
    memset(half, 1, 32 * MIB);
}

static void aborted(void)
{
    hasty();
    abort();
}

static void lingering(void)
{
    hasty();
    await_line();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = { { "shapes", shapes },   { "forked", forked },      { "fatal", fatal },
                  { "hidden", hidden },   { "brief", brief },        { "hasty", hasty },
                  { "aborted", aborted }, { "lingering", lingering } };
    if (argc == 3)
        replaced(argv[2]);
    for (size_t i = 0; i < sizeof cases / sizeof *cases && argc == 2; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return 0;
}
