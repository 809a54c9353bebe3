/* Copies the registers and the inner end of the stack of another process's thread. */
#ifndef FL_THREAD_COPY_H
#define FL_THREAD_COPY_H
#include <sys/types.h>

#include "unwind/machine.h"

struct fl_thread_copy {
    struct fl_registers registers;
    uint64_t start;
    size_t size;
    uint8_t stack[64 << 10];
};

/* Of a thread that is not running, which can't tell. Only `pc` and the stack pointer are known.
 * -EBUSY if it runs, -ESRCH if it has ended, -EPERM if we may not, or another -errno. */
int fl_copy_waiting_thread(pid_t pid, pid_t tid, const struct fl_space *space,
                           struct fl_thread_copy *copy);
/* Of any thread, by pausing it. -EPERM if we may not or it has a debugger, -ETIMEDOUT if it would
 * not pause, or another -errno. */
int fl_copy_running_thread(pid_t tid, const struct fl_space *space, struct fl_thread_copy *copy);
#endif
