#include "sources/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"

/* Left for the recording's own files. */
#define SPARE_DESCRIPTORS 16

/* These are newer than the headers of glibc 2.28, and the same on every architecture. */
enum {
    PIDFD_OPEN_CALL = 434,
    PIDFD_WANT_EXIT = 1 << 3
};
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t wait_status;
};
_Static_assert(sizeof(struct pidfd_facts) == 64, "the first version of struct pidfd_info");
#define PIDFD_GET_FACTS _IOWR(0xFF, 11, struct pidfd_facts)

int fl_process_open(struct fl_process *process, pid_t pid, struct fl_stat *stat)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", pid);
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    *process = (struct fl_process){
        .pid = pid, .folder = folder, .io = -1, .descriptors = -1, .pidfd = -1
    };
    process->stat = openat(folder, "stat", O_RDONLY | O_CLOEXEC);
    process->status = openat(folder, "status", O_RDONLY | O_CLOEXEC);
    int result = process->stat < 0 || process->status < 0 ? -errno : 0;
    /* Descriptors are handed out lowest first, so the newest shows how many are left. */
    long limit = sysconf(_SC_OPEN_MAX);
    if (process->status >= limit - SPARE_DESCRIPTORS)
        result = -EMFILE;
    if (process->status < limit / 2) {
        process->pidfd = (int)syscall(PIDFD_OPEN_CALL, pid, 0);
        process->io = openat(folder, "io", O_RDONLY | O_CLOEXEC);
        process->descriptors = openat(folder, "fd", O_PATH | O_CLOEXEC);
    }
    process->has_cpu_clock = clock_getcpuclockid(pid, &process->cpu_clock) == 0;
    /* Read last: it proves that the pid was not reused while we opened the rest. */
    if (!result)
        result = fl_process_stat(process, stat);
    if (result)
        fl_process_close(process);
    return result;
}

void fl_process_close(struct fl_process *process)
{
    fl_close(&process->folder);
    fl_close(&process->stat);
    fl_close(&process->status);
    fl_close(&process->io);
    fl_close(&process->descriptors);
    fl_close(&process->pidfd);
}

int64_t fl_process_cpu_clock(const struct fl_process *process)
{
    return process->has_cpu_clock ? fl_read_clock(process->cpu_clock) : -1;
}

int fl_process_stat(const struct fl_process *process, struct fl_stat *stat)
{
    char text[1024];
    ssize_t len = fl_reread(process->stat, text, sizeof text);
    if (len < 0)
        return len == -ENOENT ? -ESRCH : (int)len;
    /* While a process is being reaped, the kernel reports it with no threads and no figures. */
    return fl_parse_stat(text, stat) && stat->threads > 0 ? 0 : -ESRCH;
}

static bool read_status(int fd, struct fl_memory *memory)
{
    char text[16384]; /* the list of groups comes first, and can be long */
    return fl_reread(fd, text, sizeof text) > 0 && fl_parse_status(text, memory);
}

/* When the first thread has ended, only the others still show the process's memory. */
static bool read_status_of_live_thread(struct fl_process *process, struct fl_memory *memory)
{
    int fd = openat(process->folder, "task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *threads = fd < 0 ? NULL : fdopendir(fd);
    if (!threads) {
        fl_close(&fd);
        return false;
    }
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(threads));) {
        char path[sizeof entry->d_name + 8];
        snprintf(path, sizeof path, "%s/status", entry->d_name);
        int status = entry->d_name[0] == '.' ? -1 : openat(fd, path, O_RDONLY | O_CLOEXEC);
        found = read_status(status, memory);
        if (found) {
            fl_close(&process->status);
            process->status = status;
        } else {
            fl_close(&status);
        }
    }
    closedir(threads);
    return found;
}

bool fl_process_memory(struct fl_process *process, const struct fl_stat *stat,
                       struct fl_memory *memory)
{
    return read_status(process->status, memory) ||
           (stat->zombie && stat->threads > 1 && read_status_of_live_thread(process, memory));
}

bool fl_process_io(const struct fl_process *process, struct fl_io *io)
{
    char text[512];
    if (fl_reread(process->io, text, sizeof text) <= 0)
        return false;
    *io = (struct fl_io){
        .read = fl_proc_field(text, "rchar:"),
        .written = fl_proc_field(text, "wchar:"),
        .disk_read = fl_proc_field(text, "read_bytes:"),
        .disk_written = fl_proc_field(text, "write_bytes:"),
    };
    return true;
}

int64_t fl_process_descriptors(const struct fl_process *process)
{
    struct stat folder;
    if (process->descriptors < 0 || fstat(process->descriptors, &folder) || !folder.st_size)
        return FL_UNKNOWN;
    return folder.st_size;
}

bool fl_process_reaped_status(const struct fl_process *process, int *wait_status)
{
    struct pidfd_facts facts = { .mask = PIDFD_WANT_EXIT };
    if (ioctl(process->pidfd, PIDFD_GET_FACTS, &facts) || !(facts.mask & PIDFD_WANT_EXIT))
        return false;
    *wait_status = facts.wait_status;
    return true;
}

bool fl_processes_share_memory(pid_t a, pid_t b)
{
    return syscall(SYS_kcmp, a, b, KCMP_VM, 0, 0) == 0;
}
