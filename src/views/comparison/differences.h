/* Figures that have names, such as the time of each scope, for several runs or groups of runs. */
#ifndef FL_DIFFERENCES_H
#define FL_DIFFERENCES_H
#include "analysis/analysis.h"
#include "recording/dictionary.h"

enum {
    FL_MAX_GROUPS = 256,
    FL_DIFFERENCE_KINDS = 6,
};

struct fl_difference_kind {
    const char *key, *title, *noun;
    bool is_time; /* or else bytes */
    bool of_lines;
};
extern const struct fl_difference_kind fl_difference_kinds[FL_DIFFERENCE_KINDS];

struct fl_difference {
    char *name, *file, *function; /* the last two may be NULL */
    int64_t line;                 /* or FL_UNKNOWN */
    int64_t *values;              /* by group; FL_UNKNOWN where the kind was not measured */
    size_t value_capacity;
    int64_t widest; /* distance from the first group's value */
};

/* Of one kind. Start with `{ 0 }`. */
struct fl_differences {
    struct fl_difference *rows; /* once finished, the widest first */
    size_t count, capacity;
    struct fl_dictionary ids;
    unsigned measured[FL_MAX_GROUPS]; /* how many of each group's runs have this kind */
};

/* Each takes one table of every kind, and the first two return 0 or -ENOMEM. */
int fl_differences_add(struct fl_differences *tables, size_t group,
                       const struct fl_analysis *analysis);
/* A group's value becomes the mean of its runs. */
int fl_differences_finish(struct fl_differences *tables, size_t group_count);
void fl_differences_free(struct fl_differences *tables);
#endif
