/* The memory of another process, read while it runs. A read may wait for its memory map. */
#ifndef FL_REMOTE_SPACE_H
#define FL_REMOTE_SPACE_H
#include <sys/types.h>

#include "unwind/space.h"

struct fl_remote_space {
    struct fl_space space; /* points back here, so the whole must not move */
    pid_t pid;
    int file; /* its /proc/PID/mem, or -1 to use process_vm_readv */
};

/* Takes over `lent`: the /proc/self/mem that the process opened for us, or -1. Close the space
 * whatever the result. 0, -EPERM if the kernel allows no way, or -ESRCH. */
int fl_remote_space_open(struct fl_remote_space *remote, pid_t pid, int lent);
void fl_remote_space_close(struct fl_remote_space *remote);

/* False for a file that a read could wait on for ever, or take something from. */
bool fl_may_be_memory_file(int fd);

enum fl_inspection {
    FL_MAY_NOT_INSPECT,
    FL_MAY_READ,
    FL_MAY_TRACE
};
/* What we may do to a process of our user that is not our descendant. It forks, and waits. */
enum fl_inspection fl_try_inspection(void);
/* Yama's ptrace_scope, or FL_UNKNOWN without Yama. */
int64_t fl_ptrace_scope(void);
#endif
