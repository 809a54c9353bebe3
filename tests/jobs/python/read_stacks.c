/* read_stacks PID: for each byte of input, prints the process's Python stacks as a line of JSON.
 * Exits with the errno if it has none that can be read. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#include "sources/python_stacks.h"

static pid_t pid;
static int reads;

static bool read_remote(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    reads++;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    struct iovec here = { out, size }, there = { (void *)(uintptr_t)address, size };
    return process_vm_readv(pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static void print_stack(struct fl_python_stacks *stacks, const struct fl_python_thread *thread)
{
    struct fl_location calls[FL_MAX_STACK_DEPTH];
    reads = 0;
    int count = fl_python_stacks_read(stacks, thread, calls);
    printf("{\"tid\": %lld, \"main\": %d, \"torn\": %d, \"reads\": %d, \"calls\": [",
           (long long)thread->tid, thread->is_main, count == -EAGAIN, reads);
    for (int i = 0; i < count; i++)
        printf("%s[\"%s\", \"%s\", %u]", i ? ", " : "", calls[i].function, calls[i].file,
               calls[i].line);
    fputs("]}", stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    pid = (pid_t)strtol(argv[1], NULL, 10);
    struct fl_space space = { .read = read_remote };
    struct fl_python_stacks *stacks;
    int result = fl_python_stacks_open(pid, &space, &stacks);
    if (result != 0)
        return -result;
    while (getchar() != EOF) {
        struct fl_python_thread threads[64];
        int count = fl_python_stacks_threads(stacks, threads, 64);
        putchar('[');
        for (int i = 0; i < count; i++) {
            fputs(i ? ", " : "", stdout);
            print_stack(stacks, &threads[i]);
        }
        puts("]");
        fflush(stdout);
    }
    fl_python_stacks_close(stacks);
    return 0;
}
