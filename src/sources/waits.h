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

enum {
    FL_CALL_ARGUMENTS = 5
};

/* The system call that a thread waits in. -EBUSY if it runs; another negative if it is in none, or
 * we may not look. */
long fl_thread_call(int folder, pid_t tid, uint64_t arguments[static FL_CALL_ARGUMENTS]);
/* Whether it waits for outsiders' connections, or for anyone's datagrams. */
bool fl_socket_listens(struct fl_waits *waits, uint64_t inode);
/* `letter` is the state in the thread's `stat`. */
enum fl_thread_state fl_thread_state(struct fl_waits *waits, pid_t tid, char letter);
#endif
