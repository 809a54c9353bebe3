#include "base/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"

enum {
    MOST_WITHOUT_PROC = 65536
};

struct selection {
    const int *keep;
    size_t count;
    bool only_inherited;
};

void fl_occupy_standard_descriptors(void)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR | O_CLOEXEC) < 0)
            open("/", O_PATH | O_CLOEXEC);
}

bool fl_is_inherited(int fd)
{
    return fcntl(fd, F_GETFD) == 0;
}

static void close_if_selected(int fd, const struct selection *selection)
{
    for (size_t i = 0; i < selection->count; i++)
        if (selection->keep[i] == fd)
            return;
    if (!selection->only_inherited || fl_is_inherited(fd))
        close(fd);
}

static void close_selected(const struct selection *selection)
{
    DIR *listing = opendir("/proc/self/fd");
    if (listing) {
        for (const struct dirent *entry; (entry = readdir(listing));) {
            int fd = (int)strtol(entry->d_name, NULL, 10);
            if (entry->d_name[0] != '.' && fd != dirfd(listing))
                close_if_selected(fd, selection);
        }
        closedir(listing);
    } else {
        int limit = (int)fl_min(sysconf(_SC_OPEN_MAX), MOST_WITHOUT_PROC);
        for (int fd = 0; fd < limit; fd++)
            close_if_selected(fd, selection);
    }
    fl_occupy_standard_descriptors();
}

void fl_drop_inherited_descriptors(int spared)
{
    const int keep[] = { STDERR_FILENO, spared };
    close_selected(
        &(struct selection){ .keep = keep, .count = FL_COUNT(keep), .only_inherited = true });
}

void fl_keep_only_descriptors(const int *keep, size_t count)
{
    close_selected(&(struct selection){ .keep = keep, .count = count });
}
