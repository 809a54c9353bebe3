#include "probe/kernel.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *fl_map_private(size_t size, int advice)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    if (advice != MADV_NORMAL)
        madvise(memory, size, advice);
    return memory;
}

void fl_fill_hole(void *address, size_t size)
{
    int saved_errno = errno;
    /* Not MAP_FIXED: another library's handler may have come first. */
    syscall(SYS_mmap, address, size, (long)(PROT_READ | PROT_WRITE),
            (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);
    errno = saved_errno;
}

size_t fl_read_start(const char *path, char *buffer, size_t size)
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    long got = syscall(SYS_read, fd, buffer, size);
    fl_close_uncancelled(fd);
    return got < 0 ? 0 : (size_t)got;
}

void fl_close_uncancelled(int fd)
{
    syscall(SYS_close, fd);
}
