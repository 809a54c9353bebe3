/* The memory of a process, ours or another's, so that one walker serves the job and the recorder.
 * Nothing in this folder allocates, locks, keeps a descriptor or changes errno. */
#ifndef FL_SPACE_H
#define FL_SPACE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct fl_space {
    /* False unless all of it could be read. */
    bool (*read)(void *context, uint64_t address, void *out, size_t size);
    void *context;
};
#endif
