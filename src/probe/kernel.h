/* What the probe asks of the kernel. These are safe in a signal handler, and unlike their
 * namesakes in libc are never points at which a thread is cancelled. They may change errno. */
#ifndef FL_KERNEL_H
#define FL_KERNEL_H
#include <stddef.h>

/* Zeroed and private, or NULL. `advice` is for madvise, and may be refused. */
void *fl_map_private(size_t size, int advice);
/* In the child of a fork, for memory that was not inherited. A signal handler that forks may return
 * to code that was using it. */
void fl_fill_hole(void *address, size_t size);
/* Reads the start of a file, and returns how many bytes: 0 if it can't be read. */
size_t fl_read_start(const char *path, char *buffer, size_t size);
void fl_close_uncancelled(int fd);
#endif
