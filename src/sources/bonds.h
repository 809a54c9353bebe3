/* What could end the waits of a process's threads. It may wait for the process's memory map. */
#ifndef FL_BONDS_H
#define FL_BONDS_H
#include <stdbool.h>
#include <stdint.h>

#include "sources/waits.h"

/* From the tightest to the loosest. */
enum fl_bond {
    FL_BOND_UNKNOWN, /* it runs, or we may not look */
    FL_BOND_FIRM,    /* for a lock, a thread, a child or pipes, with no timeout */
    FL_BOND_PEER,    /* on a local socket or a named semaphore, which any process may have */
    FL_BOND_TIMED,   /* as those, but with a timeout */
    FL_BOND_LOOSE,   /* on the network, a device or anything else */
    FL_BOND_OPEN,    /* for a client, a terminal, a named pipe or a standard stream's socket */
};

/* Start with `{ 0 }`. */
struct fl_bonds {
    enum fl_bond main, side; /* the latter is the loosest of the other threads' */
    bool alarmed;            /* it has a timer, or handles SIGALRM */
    bool joins_sleeper;      /* its main thread is in pthread_join, for a thread that sleeps */
    bool awaits_clients;     /* its main thread waits on a socket that listens */
    uint64_t handled;        /* signals with which another process could wake it */
    struct fl_pipe_end {
        uint64_t inode;
        enum fl_pipe_use {
            FL_PIPE_HELD,
            FL_PIPE_MAIN_WAITS,
            FL_PIPE_SIDE_WAITS
        } use;
        bool writing;
    } * ends;
    size_t end_count, end_capacity;
};

void fl_bonds_read(struct fl_bonds *bonds, struct fl_waits *waits, pid_t pid);
void fl_bonds_free(struct fl_bonds *bonds);
bool fl_holds_other_end(const struct fl_bonds *bonds, const struct fl_pipe_end *end);
#endif
