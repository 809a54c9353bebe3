/* Whether a thread's wait can end without help from another thread. None of this waits for a
 * memory map. */
#ifndef FL_BONDS_H
#define FL_BONDS_H
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct fl_bond {
    enum {
        FL_BOND_UNKNOWN, /* it runs, or we may not look */
        FL_BOND_LOOSE,   /* a timeout, the network or a signal can end it */
        FL_BOND_FIRM,    /* for a lock, a thread or a child, with no timeout */
        FL_BOND_PIPE,
        FL_BOND_LOCAL_SOCKET,
        FL_BOND_OUTSIDE, /* on a terminal, a named pipe, or a standard stream that is a socket */
    } kind;
    uint64_t pipe; /* its inode */
    bool writing;
};

/* `folder` is /proc/PID. */
struct fl_bond fl_bond_of(int folder, pid_t tid);
/* Whether the process has the other end of the bond's pipe. Each descriptor costs 1 of *budget. */
bool fl_holds_other_end(int folder, const struct fl_bond *bond, int *budget);
/* Calls `visit` with each number in a folder below /proc/PID, until it returns false. */
void fl_visit_numbers(int folder, const char *name, bool (*visit)(void *context, int number),
                      void *context);

/* Grows whenever the process's main thread runs. FL_UNKNOWN if the kernel does not say. */
int64_t fl_main_thread_clock(int folder);
bool fl_is_frozen(int folder);
#endif
