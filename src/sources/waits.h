/* Tells what a thread of another process waits for. It may wait for the process's memory map. */
#ifndef FL_WAITS_H
#define FL_WAITS_H
#include <sys/types.h>

#include "recording/stacks.h"
#include "unwind/space.h"

/* Start with the rest zeroed. */
struct fl_waits {
    int folder;                   /* /proc/PID */
    const struct fl_space *space; /* or NULL */
    struct fl_known_socket {
        uint64_t inode;
        bool listens;
    } sockets[8];
};

struct fl_wait {
    enum fl_thread_state state;
    int fd;     /* the one descriptor that it waits on, or -1 */
    bool timed; /* it is known to have a timeout */
};

/* `letter` is the state in the thread's `stat`. */
struct fl_wait fl_thread_wait(struct fl_waits *waits, pid_t tid, char letter);
/* From the kernel function in `wchan`, which we may read even where `syscall` is denied. */
enum fl_thread_state fl_state_of_wait_channel(const char *function);
#endif
