/* Preloaded, it makes chosen calls fail in every process of floodline, and in no other program.
 *
 * $FAILING names a file that holds a `struct plan`. Each failure and each crash is appended to
 * that name + ".log", with its stack. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum kind {
    ALLOCATION,
    WRITE
};

static struct plan {
    int64_t kind, first, last; /* calls are counted from 1, over all processes */
    _Atomic int64_t calls;
} * plan;

static char log_path[PATH_MAX];
static _Thread_local __attribute__((tls_model("initial-exec"))) bool logging;

static void log_stack(const char *what)
{
    logging = true;
    char name[16] = "";
    void *frames[24];
    prctl(PR_GET_NAME, name);
    int fd = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dprintf(fd, "%s in %s\n", what, name);
    backtrace_symbols_fd(frames, backtrace(frames, sizeof frames / sizeof *frames), fd);
    close(fd);
    logging = false;
}

static void on_crash(int number)
{
    log_stack("crash");
    signal(number, SIG_DFL);
    raise(number);
}

static bool fails(enum kind kind)
{
    if (!plan || plan->kind != kind || logging)
        return false;
    int64_t number = ++plan->calls;
    if (number < plan->first || number > plan->last)
        return false;
    if (number == plan->first)
        log_stack("failure");
    errno = kind == WRITE ? ENOSPC : ENOMEM;
    return true;
}

static const int crashes[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };

__attribute__((constructor)) static void begin(void)
{
    char program[PATH_MAX] = "";
    const char *path = getenv("FAILING");
    if (!path || readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        strcmp(basename(program), "floodline") != 0)
        return;
    snprintf(log_path, sizeof log_path, "%s.log", path);
    backtrace(&(void *){ 0 }, 1); /* the first one loads a library */
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        sigaction(crashes[i], &(struct sigaction){ .sa_handler = on_crash }, NULL);
    int fd = open(path, O_RDWR);
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* dlsym may allocate, so these go to glibc by their other names. */
#define FAIL_ALLOCATOR(name, real, parameters, ...)                                                \
    void *real parameters;                                                                         \
    void *name parameters                                                                          \
    {                                                                                              \
        return fails(ALLOCATION) ? NULL : real(__VA_ARGS__);                                       \
    }

#define FAIL(kind, failure, type, name, parameters, ...)                                           \
    type name parameters                                                                           \
    {                                                                                              \
        static __typeof__(name) *_Atomic real;                                                     \
        if (!real)                                                                                 \
            real = dlsym(RTLD_NEXT, #name);                                                        \
        return fails(kind) ? (failure) : real(__VA_ARGS__);                                        \
    }

// clang-format off
// NOLINTBEGIN
FAIL_ALLOCATOR(malloc, __libc_malloc, (size_t size), size)
FAIL_ALLOCATOR(calloc, __libc_calloc, (size_t count, size_t size), count, size)
FAIL_ALLOCATOR(realloc, __libc_realloc, (void *block, size_t size), block, size)
FAIL_ALLOCATOR(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), alignment, size)
FAIL(ALLOCATION, MAP_FAILED, void *, mmap, (void *at, size_t size, int access, int flags, int fd, off_t offset), at, size, access, flags, fd, offset)
FAIL(ALLOCATION, -1, pid_t, fork, (void), )
FAIL(ALLOCATION, EAGAIN, int, pthread_create, (pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *argument), thread, options, run, argument)

FAIL(WRITE, -1, ssize_t, write, (int fd, const void *bytes, size_t len), fd, bytes, len)
FAIL(WRITE, -1, ssize_t, pwrite, (int fd, const void *bytes, size_t len, off_t at), fd, bytes, len, at)
FAIL(WRITE, 0, size_t, fwrite, (const void *items, size_t size, size_t count, FILE *file), items, size, count, file)
FAIL(WRITE, -1, int, fsync, (int fd), fd)
FAIL(WRITE, -1, int, fdatasync, (int fd), fd)
FAIL(WRITE, -1, int, ftruncate, (int fd, off_t size), fd, size)
FAIL(WRITE, ENOSPC, int, posix_fallocate, (int fd, off_t at, off_t len), fd, at, len)
FAIL(WRITE, -1, int, mkdir, (const char *path, mode_t mode), path, mode)
FAIL(WRITE, -1, int, mkdirat, (int folder, const char *path, mode_t mode), folder, path, mode)
FAIL(WRITE, NULL, char *, mkdtemp, (char *pattern), pattern)
FAIL(WRITE, -1, int, mkostemp, (char *pattern, int flags), pattern, flags)
FAIL(WRITE, -1, int, rename, (const char *from, const char *to), from, to)
FAIL(WRITE, -1, int, renameat, (int here, const char *from, int there, const char *to), here, from, there, to)
// NOLINTEND
// clang-format on

int openat(int folder, const char *path, int flags, ...)
{
    va_list more;
    va_start(more, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, mode_t) : 0;
    va_end(more);
    return mode && fails(WRITE) ? -1 : (int)syscall(SYS_openat, folder, path, flags, mode);
}
