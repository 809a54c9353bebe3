/* Whole reads and writes on descriptors. */
#ifndef FL_IO_H
#define FL_IO_H
#include <dirent.h>
#include <sys/types.h>

#include "base/buffer.h"

/* Writes every byte, waiting if the descriptor is non-blocking. 0 or -errno. */
int fl_write_all(int fd, const void *bytes, size_t len);

/* Reads a small kernel file from its start into a string. Its length, or -errno. */
ssize_t fl_reread(int fd, char *text, size_t size);
ssize_t fl_read_small(int folder, const char *path, char *text, size_t size);

/* Appends up to `limit` bytes of a file to *contents. 0 or -errno. */
int fl_read_file(int folder, const char *path, struct fl_buffer *contents, size_t limit);

/* Opens a folder below another for listing; or NULL. */
DIR *fl_open_entries(int folder, const char *name);

/* Closes *fd unless it is negative, and sets it to -1. */
void fl_close(int *fd);

/* Lifts the soft limit on open files to the hard one. Never call it in the job's parent. */
void fl_raise_descriptor_limit(void);
#endif
