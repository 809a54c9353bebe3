#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

int fl_write_all(int fd, const void *bytes, size_t len)
{
    const char *next = bytes;
    while (len) {
        ssize_t written = write(fd, next, len);
        if (written >= 0) {
            next += written;
            len -= (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){ .fd = fd, .events = POLLOUT }, 1, -1);
        } else if (errno != EINTR) {
            return -errno;
        }
    }
    return 0;
}

ssize_t fl_reread(int fd, char *text, size_t size)
{
    ssize_t len = fd < 0 ? -1 : pread(fd, text, size - 1, 0);
    text[len > 0 ? len : 0] = '\0';
    if (len >= 0)
        return len;
    return fd < 0 ? -EBADF : -errno;
}

ssize_t fl_read_small(int folder, const char *path, char *text, size_t size)
{
    text[0] = '\0';
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    ssize_t len = fl_reread(fd, text, size);
    close(fd);
    return len;
}

int fl_read_file(int folder, const char *path, struct fl_buffer *contents, size_t limit)
{
    enum {
        CHUNK = 16384
    };
    int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = 0;
    while (limit && !result) {
        size_t wanted = limit < CHUNK ? limit : CHUNK;
        char *room = fl_buffer_room(contents, wanted);
        ssize_t len = room ? read(fd, room, wanted) : -1;
        if (len == 0)
            break;
        if (len > 0) {
            fl_buffer_advance(contents, (size_t)len);
            limit -= (size_t)len;
        } else if (!room || errno != EINTR) {
            result = room ? -errno : -ENOMEM;
        }
    }
    close(fd);
    return result;
}

DIR *fl_open_entries(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        fl_close(&fd);
    return entries;
}

void fl_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void fl_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
