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

/* `letter` is the state in the thread's `stat`. */
enum fl_thread_state fl_thread_state(struct fl_waits *waits, pid_t tid, char letter);
#endif
