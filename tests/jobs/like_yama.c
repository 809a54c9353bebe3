/* Preloaded, it refuses the files of /proc that Yama keeps from all but a process's ancestors.
 * YAMA_SCOPE may name a file that stands in for its setting. */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int open_unless_guarded(int folder, const char *path, int flags, va_list rest)
{
    if (!fnmatch("/proc/[0-9]*/mem", path, 0) || !fnmatch("*task/*/syscall", path, 0)) {
        errno = EACCES;
        return -1;
    }
    if (!fnmatch("*/ptrace_scope", path, 0) && getenv("YAMA_SCOPE"))
        path = getenv("YAMA_SCOPE");
    return (int)syscall(SYS_openat, folder, path, flags, flags & O_CREAT ? va_arg(rest, int) : 0);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_unless_guarded(AT_FDCWD, path, flags, rest);
    va_end(rest);
    return fd;
}

int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int fd = open_unless_guarded(folder, path, flags, rest);
    va_end(rest);
    return fd;
}
