/* Reads the native stack of one thread of another process, with no debugger. A read may wait for
 * its memory map. However we die or stall, the thread is not left stopped. */
#ifndef FL_NATIVE_STACKS_H
#define FL_NATIVE_STACKS_H
#include <sys/types.h>

#include "recording/stacks.h"
#include "unwind/space.h"

struct fl_native_stacks;

struct fl_native_call {
    const struct fl_module *module; /* lasts until the stacks are closed */
    uint64_t offset;                /* as in fl_frame */
    bool is_python_loop;            /* Python's frames take over here */
};

/* `space` must outlive the result. NULL when out of memory. */
struct fl_native_stacks *fl_native_stacks_open(pid_t pid, const struct fl_space *space);
void fl_native_stacks_close(struct fl_native_stacks *stacks);

/* The number of calls stored, innermost first, or -errno. A thread that waits in the kernel is
 * read where it lies and can't tell. One that runs must be paused while its stack is copied: that
 * is -EBUSY unless `may_pause`. */
int fl_native_stacks_read(struct fl_native_stacks *stacks, pid_t tid, bool may_pause,
                          struct fl_native_call calls[static FL_MAX_STACK_DEPTH]);
/* If the thread that was last read is inside MPI, a digest of that call's frame and of its
 * callers'; else 0. It stays the same while the call waits, and a loop's variables change it
 * between calls. */
uint64_t fl_native_stacks_mpi_digest(const struct fl_native_stacks *stacks);
#endif
