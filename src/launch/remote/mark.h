/* The variables by which a job's processes are known on other nodes. */
#ifndef FL_REMOTE_MARK_H
#define FL_REMOTE_MARK_H
#include "base/buffer.h"

#define FL_MARK_VARIABLE "FLOODLINE_MARK"

struct fl_mark_of_job {
    char value[32];
    char pbs_job[256]; /* or empty */
};

struct fl_mark_of_job fl_mark_create(void);
/* These change our own environment. */
void fl_mark_export(const struct fl_mark_of_job *mark);
void fl_mark_forget(void);

/* `environment` is as /proc gives it. */
bool fl_mark_is_in(const struct fl_mark_of_job *mark, const struct fl_buffer *environment);
#endif
