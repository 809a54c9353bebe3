#include "sources/kernel_log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sources/procfs.h"

#define FIRST_PID_NAMESPACE_INODE 0xEFFFFFFCU
/* Higher priorities carry a facility: a program wrote the message, not the kernel. */
#define LAST_KERNEL_PRIORITY 7

int fl_kernel_log_open(void)
{
    int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (log < 0)
        return -errno;
    struct stat space;
    if (stat("/proc/self/ns/pid", &space) == 0 && space.st_ino != FIRST_PID_NAMESPACE_INODE) {
        close(log);
        return -EXDEV;
    }
    lseek(log, 0, SEEK_END);
    return log;
}

static int64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    return at ? fl_proc_number(at + strlen(label)) : FL_UNKNOWN;
}

static int64_t bytes_after(const char *text, const char *label)
{
    int64_t kib = number_after(text, label);
    return kib < 0 || kib > INT64_MAX / FL_KIB ? FL_UNKNOWN : kib * FL_KIB;
}

bool fl_parse_logged_kill(const char *record, struct fl_logged_kill *kill)
{
    int64_t priority = fl_proc_number(record), pid = number_after(record, "Killed process ");
    if (priority < 0 || priority > LAST_KERNEL_PRIORITY || pid <= 0 || pid > INT32_MAX)
        return false;
    *kill = (struct fl_logged_kill){
        .pid = (pid_t)pid,
        .anon = bytes_after(record, "anon-rss:"),
        .shmem = bytes_after(record, "shmem-rss:"),
        .by_cgroup = strstr(record, "Memory cgroup") != NULL,
    };
    return true;
}

bool fl_kernel_log_next_kill(int log, struct fl_logged_kill *kill)
{
    char record[8192];
    for (;;) {
        ssize_t len = read(log, record, sizeof record - 1);
        if (len < 0 && errno == EPIPE) /* messages were overwritten; later ones follow */
            continue;
        if (len <= 0)
            return false;
        record[len] = '\0';
        if (fl_parse_logged_kill(record, kill))
            return true;
    }
}
