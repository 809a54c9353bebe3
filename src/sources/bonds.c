#include "sources/bonds.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/array.h"
#include "base/io.h"
#include "base/text.h"
#include "sources/procfs.h"

struct descriptor {
    char path[24], target[64];
};

static struct descriptor look_up(int folder, int fd)
{
    struct descriptor descriptor = { "", "" };
    snprintf(descriptor.path, sizeof descriptor.path, "fd/%d", fd);
    if (readlinkat(folder, descriptor.path, descriptor.target, sizeof descriptor.target - 1) < 0)
        descriptor.target[0] = '\0';
    return descriptor;
}

static uint64_t pipe_of(const struct descriptor *descriptor)
{
    const char *target = descriptor->target;
    return fl_starts_with(target, "pipe:[") ? strtoull(target + strlen("pipe:["), NULL, 10) : 0;
}

static bool is_local(int folder, const struct descriptor *socket)
{
    char path[64], protocol[32] = "";
    snprintf(path, sizeof path, "/proc/self/fd/%d/%s", folder, socket->path);
    return getxattr(path, "system.sockprotoname", protocol, sizeof protocol - 1) > 0 &&
           fl_starts_with(protocol, "UNIX");
}

static struct fl_bond on_descriptor(int folder, int fd, bool writing)
{
    struct descriptor descriptor = look_up(folder, fd);
    struct fl_bond bond = { FL_BOND_OUTSIDE, pipe_of(&descriptor), writing };
    if (bond.pipe)
        bond.kind = FL_BOND_PIPE;
    else if (fl_starts_with(descriptor.target, "socket:") && fd > STDERR_FILENO)
        bond.kind = is_local(folder, &descriptor) ? FL_BOND_LOCAL_SOCKET : FL_BOND_LOOSE;
    else if (fl_starts_with(descriptor.target, "anon_inode:"))
        bond.kind = FL_BOND_LOOSE;
    return bond;
}

struct fl_bond fl_bond_of(int folder, pid_t tid)
{
    char path[48], text[256], *at;
    snprintf(path, sizeof path, "task/%d/syscall", tid);
    if (fl_read_small(folder, path, text, sizeof text) <= 0)
        return (struct fl_bond){ .kind = FL_BOND_UNKNOWN };
    long call = strtol(text, &at, 10);
    if (at == text || call < 0)
        return (struct fl_bond){ .kind = FL_BOND_UNKNOWN };
    uint64_t arguments[4];
    for (size_t i = 0; i < FL_COUNT(arguments); i++)
        arguments[i] = strtoull(at, &at, 16);
    switch (call) {
    case SYS_futex:
        return (struct fl_bond){ .kind = arguments[3] ? FL_BOND_LOOSE : FL_BOND_FIRM };
    case SYS_wait4:
    case SYS_waitid:
        return (struct fl_bond){ .kind = FL_BOND_FIRM };
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
        return on_descriptor(folder, (int)arguments[0], false);
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
        return on_descriptor(folder, (int)arguments[0], true);
    default:
        return (struct fl_bond){ .kind = FL_BOND_LOOSE };
    }
}

void fl_visit_numbers(int folder, const char *name, bool (*visit)(void *context, int number),
                      void *context)
{
    int fd = openat(folder, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries) {
        fl_close(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(entries));)
        if (entry->d_name[0] != '.' && !visit(context, (int)fl_proc_number(entry->d_name)))
            break;
    closedir(entries);
}

struct search {
    int folder;
    const struct fl_bond *bond;
    int *budget;
    bool found;
};

/* The link's own mode says which way the descriptor is open. */
static bool try_descriptor(void *context, int fd)
{
    struct search *search = context;
    struct descriptor descriptor = look_up(search->folder, fd);
    struct stat link;
    search->found = pipe_of(&descriptor) == search->bond->pipe &&
                    !fstatat(search->folder, descriptor.path, &link, AT_SYMLINK_NOFOLLOW) &&
                    link.st_mode & (search->bond->writing ? S_IRUSR : S_IWUSR);
    return --*search->budget > 0 && !search->found;
}

bool fl_holds_other_end(int folder, const struct fl_bond *bond, int *budget)
{
    struct search search = { folder, bond, budget, false };
    if (*budget > 0)
        fl_visit_numbers(folder, "fd", try_descriptor, &search);
    return search.found;
}

int64_t fl_main_thread_clock(int folder)
{
    char text[96];
    int64_t clock = fl_read_small(folder, "schedstat", text, sizeof text) > 0 ? fl_proc_number(text)
                                                                              : FL_UNKNOWN;
    return clock > 0 ? clock : FL_UNKNOWN;
}

static bool cgroup_says(const char *mount, const char *line, const char *file, const char *words)
{
    char path[PATH_MAX], text[256];
    snprintf(path, sizeof path, "%s%.*s/%s", mount, (int)strcspn(line, "\n"), line, file);
    return fl_read_small(AT_FDCWD, path, text, sizeof text) > 0 && strstr(text, words);
}

bool fl_is_frozen(int folder)
{
    char text[8192];
    if (fl_read_small(folder, "wchan", text, sizeof text) > 0 &&
        (strstr(text, "freezer") || strstr(text, "refrigerator") || strstr(text, "get_signal")))
        return true;
    if (fl_read_small(folder, "cgroup", text, sizeof text) <= 0)
        return false;
    const char *v1 = strstr(text, ":freezer:"), *v2 = strstr(text, "0::");
    return (v1 && cgroup_says("/sys/fs/cgroup/freezer", v1 + strlen(":freezer:"), "freezer.state",
                              "FROZEN")) ||
           (v2 && (cgroup_says("/sys/fs/cgroup", v2 + 3, "cgroup.events", "frozen 1") ||
                   cgroup_says("/sys/fs/cgroup/unified", v2 + 3, "cgroup.events", "frozen 1")));
}
