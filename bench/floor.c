/* The least that sampling can cost: reads statm and stat of each pid from open descriptors, ten
 * times a second, until it is killed. Usage: floor PID... */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    MAX_FILES = 256
};

static int open_file(const char *pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%s/%s", pid, name);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        err(1, "%s", path);
    return fd;
}

int main(int argc, char **argv)
{
    int files[MAX_FILES];
    int count = 0;
    for (int i = 1; i < argc && count < MAX_FILES; i++) {
        files[count++] = open_file(argv[i], "statm");
        files[count++] = open_file(argv[i], "stat");
    }
    struct timespec tick = { .tv_nsec = 100000000 };
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    if (timerfd_settime(timer, 0, &(struct itimerspec){ tick, tick }, NULL))
        err(1, "timerfd");
    for (uint64_t ticks; read(timer, &ticks, sizeof ticks) > 0;) {
        char text[1024];
        for (int i = 0; i < count; i++)
            if (pread(files[i], text, sizeof text, 0) < 0)
                err(1, "read");
    }
    return 1;
}
