/* Starts the supervisor's own children and lists them, so that the recorder can tell them from
 * the job's. They inherit its signal mask, which blocks everything. */
#ifndef FL_HELPER_H
#define FL_HELPER_H
#include "recorder/recorder.h"

struct fl_helper {
    const char *name; /* as ps shows it */
    const int *keep;  /* the only descriptors it gets; -1 is skipped */
    size_t keep_count;
    bool in_job_group; /* otherwise it gets a process group of its own */
};

/* An empty list, shared with processes forked later. NULL on failure. */
struct fl_helpers *fl_helpers_create(void);
size_t fl_helpers_count(const struct fl_helpers *helpers);
bool fl_helpers_contain(const struct fl_helpers *helpers, pid_t pid);
void fl_helpers_remove(struct fl_helpers *helpers, pid_t pid);

/* Like fork: 0 in the helper, its pid in the caller, or -errno. */
pid_t fl_helper_fork(struct fl_helpers *helpers, const struct fl_helper *helper);

/* Overwrites this process's command line with `name` and `arguments`, which may be NULL. The
 * strings of main's argv are lost. */
void fl_helper_set_title(const char *name, char *const *arguments);

/* fl_say from a helper, because stderr may be a full pipe or a stalled disk. */
__attribute__((format(printf, 2, 3))) void fl_warn(struct fl_helpers *helpers, const char *format,
                                                   ...);
#endif
