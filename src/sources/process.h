/* Open handles on one process. They keep meaning that process even when its pid is reused. */
#ifndef FL_PROCESS_H
#define FL_PROCESS_H
#include <time.h>

#include "sources/procfs.h"

struct fl_process {
    pid_t pid;
    int folder, stat, status, io, descriptors;
    int pidfd; /* readable once it has ended; -1 before Linux 5.3 */
    clockid_t cpu_clock;
    bool has_cpu_clock;
};

/* /proc/PID/io, in bytes. It includes the children that the process has reaped. */
struct fl_io {
    int64_t read, written, disk_read, disk_written;
};

/* Also reads *stat. When descriptors run short, it does without `io`, `descriptors` and `pidfd`.
 * 0 or -errno; on failure there is nothing to close. */
int fl_process_open(struct fl_process *process, pid_t pid, struct fl_stat *stat);
void fl_process_close(struct fl_process *process);

/* None of these waits for the process's memory map. */

/* CPU time to the nanosecond, and far cheaper than any file. -1 if it can't be read. */
int64_t fl_process_cpu_clock(const struct fl_process *process);
/* -ESRCH once the process has been reaped. */
int fl_process_stat(const struct fl_process *process, struct fl_stat *stat);
bool fl_process_memory(struct fl_process *process, const struct fl_stat *stat,
                       struct fl_memory *memory);
bool fl_process_io(const struct fl_process *process, struct fl_io *io);
/* FL_UNKNOWN before Linux 6.2, where they must be counted one by one. */
int64_t fl_process_descriptors(const struct fl_process *process);
/* The wait status of a process that someone else has reaped. Needs Linux 6.15. */
bool fl_process_reaped_status(const struct fl_process *process, int *wait_status);

/* Whether two processes have one address space, as after vfork. False if it can't be told. */
bool fl_processes_share_memory(pid_t a, pid_t b);
#endif
