/* Puts the heap library into the job's LD_PRELOAD. */
#ifndef FL_PRELOADING_H
#define FL_PRELOADING_H
#include <limits.h>

#include "sources/preload.h"

struct fl_preloading {
    const char *state;      /* as fl_recorder_options has it */
    char library[PATH_MAX]; /* empty unless it is on */
    struct fl_preload_plan plan;
};

/* `package` is its folder, or empty. `command` is the job's first word. */
void fl_preloading_prepare(struct fl_preloading *preloading, const char *package,
                           const char *command);
/* Sets the variables in our own environment, and takes back those of a floodline around us. */
void fl_preloading_export(const struct fl_preloading *preloading);
#endif
