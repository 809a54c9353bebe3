#include "base/new_file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"

bool fl_is_stream(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

static mode_t mode_for(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return status.st_mode & 0777;
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

int fl_new_file_draft(struct fl_new_file *file, const char *path, const struct fl_buffer *contents)
{
    char *target = realpath(path, NULL);
    fl_buffer_puts(&file->path, target ? target : path);
    free(target);
    path = fl_buffer_text(&file->path);
    const char *slash = strrchr(path, '/');
    fl_buffer_printf(&file->draft, "%.*s.floodline-XXXXXX", slash ? (int)(slash + 1 - path) : 0,
                     path);
    int result = file->path.failed || file->draft.failed ? -ENOMEM : 0;
    int fd = result ? -1 : mkstemp(file->draft.data);
    if (fd < 0) {
        result = result ? result : -errno;
        fl_buffer_clear(&file->draft);
        return result;
    }
    fchmod(fd, mode_for(path)); /* some filesystems have no modes */
    result = fl_write_all(fd, contents->data, contents->len);
    /* A network filesystem reports a failed write as late as this. */
    if (close(fd) && errno != EINTR && !result)
        result = -errno;
    return result;
}

int fl_new_file_publish(struct fl_new_file *file)
{
    if (rename(file->draft.data, file->path.data))
        return -errno;
    fl_buffer_clear(&file->draft);
    return 0;
}

void fl_new_file_free(struct fl_new_file *file)
{
    if (file->draft.len)
        unlink(file->draft.data);
    fl_buffer_free(&file->draft);
    fl_buffer_free(&file->path);
}
