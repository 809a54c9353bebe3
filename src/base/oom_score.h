/* Whom a kernel that runs out of memory kills. */
#ifndef FL_OOM_SCORE_H
#define FL_OOM_SCORE_H
#include <fcntl.h>
#include <string.h>

#include "base/io.h"

#define FL_OOM_SCORE_FILE "/proc/self/oom_score_adj"
#define FL_OOM_FIRST "1000"

static inline void fl_adjust_oom_score(const char *adjustment)
{
    int fd = open(FL_OOM_SCORE_FILE, O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        fl_write_all(fd, adjustment, strlen(adjustment));
    fl_close(&fd);
}
#endif
