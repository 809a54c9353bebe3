/* What a process's descriptors refer to. Reading it can wait for a filesystem. */
#ifndef FL_DESCRIPTOR_TARGETS_H
#define FL_DESCRIPTOR_TARGETS_H
#include <stdint.h>

#include "base/buffer.h"

/* Looks at some of the `count` that /proc/PID, open as `folder`, lists. If most are alike, appends
 * one: a path, or a kind such as "socket". */
void fl_typical_descriptor(int folder, int64_t count, struct fl_buffer *out);
#endif
