/* Takes a command's operands as runs of their own, or as groups by a field, and not as one run. */
#ifndef FL_EACH_RUN_H
#define FL_EACH_RUN_H
#include "cli/options.h"
#include "recording/reader.h"

struct fl_one_run {
    struct fl_reader *reader; /* selected; it is closed after the call */
    const char *name;         /* short, and unlike that of the others */
    const char *group;        /* "rank=3", or NULL without a field */
    bool is_part;             /* the rest of its run is in other groups */
};

struct fl_run_visitor {
    const char *field; /* to group by, or NULL */
    /* False after saying why no more are wanted. */
    bool (*take)(void *context, const struct fl_one_run *run);
    void *context;
};

/* Gives at most FL_MAX_GROUPS. False after saying what went wrong. */
bool fl_each_run(const struct fl_arguments *arguments, const struct fl_run_visitor *visitor);

struct fl_words;
/* Says "no run has the `noun` `typed`", with the nearest of the known and a list of them. */
void fl_say_unknown(const char *noun, const char *typed, const struct fl_words *known);
#endif
