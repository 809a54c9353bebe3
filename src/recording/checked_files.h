/* Remembers the blocks of intact files that have ended, so that a reader who follows a growing run
 * does not check them at every look. A file is checked again if it changes, or after ten minutes.
 */
#ifndef FL_CHECKED_FILES_H
#define FL_CHECKED_FILES_H
#include <sys/stat.h>

#include "recording/block_file.h"

struct fl_checked_file {
    struct fl_checked_file *next;
    struct stat status;
    int64_t expires;
    struct fl_found *blocks;
    size_t count, capacity;
};

/* It is the caller's until returned. It has no blocks if the file is not known as it is now. NULL
 * if the file is not worth remembering. */
struct fl_checked_file *fl_checked_file_take(const struct fl_block_file *file);
/* These two accept NULL. */
void fl_checked_file_add(struct fl_checked_file *checked, const struct fl_found *found);
/* Forgets it unless its blocks fill the file, up to an END. */
void fl_checked_file_return(struct fl_checked_file *checked);
#endif
