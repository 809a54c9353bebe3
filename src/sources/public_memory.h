/* Tells memory that any process can open by its name from memory that only a job's own share. */
#ifndef FL_PUBLIC_MEMORY_H
#define FL_PUBLIC_MEMORY_H
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

/* `folder` is /proc/PID. `maps` starts empty, and saves reading them again; the caller frees it.
 * True if it can't be told. */
bool fl_is_public_memory(int folder, struct fl_buffer *maps, uint64_t address);
#endif
