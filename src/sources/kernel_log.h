/* OOM kills as the kernel logs them. Most users may not read the log; it only ever confirms. */
#ifndef FL_KERNEL_LOG_H
#define FL_KERNEL_LOG_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct fl_logged_kill {
    pid_t pid;
    int64_t anon, shmem; /* resident bytes at its death */
    bool by_cgroup;      /* a cgroup's limit was met, not the host's memory */
};

/* A descriptor for messages from now on; or -errno. -EXDEV: the log can be read, but we are in a
 * pid namespace, so its pids are not ours. */
int fl_kernel_log_open(void);
/* The next kill that has been logged; false if there is none. Never blocks. */
bool fl_kernel_log_next_kill(int log, struct fl_logged_kill *kill);
bool fl_parse_logged_kill(const char *record, struct fl_logged_kill *kill);
#endif
