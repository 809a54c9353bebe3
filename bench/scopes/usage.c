/* Runs a command, and prints its CPU seconds and peak bytes on stderr. Usage: usage PROGRAM... */
#include <err.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: usage PROGRAM...");
    if (fork() == 0) {
        execv(argv[1], argv + 1);
        err(127, "%s", argv[1]);
    }
    int status;
    struct rusage usage;
    if (wait3(&status, 0, &usage) < 0)
        err(1, "wait");
    fprintf(stderr, "%.6f %ld\n", seconds(usage.ru_utime) + seconds(usage.ru_stime),
            usage.ru_maxrss * 1024);
    return status != 0;
}
