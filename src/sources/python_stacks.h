/* Reads the Python stacks of another process while it runs. A read may wait for its memory map. */
#ifndef FL_PYTHON_STACKS_H
#define FL_PYTHON_STACKS_H
#include <sys/types.h>

#include "recording/stacks.h"
#include "unwind/space.h"

struct fl_python_stacks;

/* Finds the interpreter without any help from the process. `space` must outlive the result.
 * -ENOENT if it has none (yet), -ENOTSUP for a version that we can't read, or another -errno. */
int fl_python_stacks_open(pid_t pid, const struct fl_space *space, struct fl_python_stacks **out);
void fl_python_stacks_close(struct fl_python_stacks *stacks);

struct fl_python_thread {
    uint64_t state; /* the address of its PyThreadState */
    int64_t tid;    /* in the process's own pid namespace, or FL_UNKNOWN */
    bool is_main;
};

/* The number of threads stored, or -errno. */
int fl_python_stacks_threads(struct fl_python_stacks *stacks, struct fl_python_thread *threads,
                             size_t capacity);
/* The number of calls stored, innermost first; their text lasts until the next read. -EAGAIN if
 * the stack changed under us, or another -errno. */
int fl_python_stacks_read(struct fl_python_stacks *stacks, const struct fl_python_thread *thread,
                          struct fl_location calls[static FL_MAX_STACK_DEPTH]);
#endif
