/* How the rows of one track become the values of a series. */
#ifndef FL_RECIPES_H
#define FL_RECIPES_H
#include "analysis/facts.h"
#include "views/series/curve.h"

struct fl_recipe {
    const char *layout; /* NULL for the occupancy of kernels */
    enum {
        FL_LEVEL,      /* the first column; the second, if any, is the most since the last row */
        FL_OWN_MEMORY, /* of a process */
        FL_DIFFERENCE, /* the first less the second */
        FL_RATE,       /* of the first, for each nanosecond */
        FL_SHARE,      /* of the first in the growth of all three */
        FL_WATCHED,    /* 1 for as long as rows keep coming */
    } form;
    const char *columns[3];
    double scale;   /* 0 is 1 */
    bool on_change; /* even another tool's rows may pause for any time */
};

/* One recipe of one track, while it is being read. */
struct fl_reading {
    const struct fl_recipe *recipe;
    const struct fl_node *node;
    struct fl_curve *curve;
    int64_t resolution; /* of the rows that were asked for; 0 for all */
    int64_t time;       /* of the latest row; at first FL_UNKNOWN, as are the next */
    int64_t since;      /* when the counts were taken */
    int64_t counts[2];
};

/* How far beyond a range the rows may lie that its values depend on. */
int64_t fl_reading_reach(const struct fl_reading *reading, int64_t time);
void fl_reading_take(struct fl_reading *reading, const struct fl_rows *rows);
/* `end` is when the track ended. */
void fl_reading_end(struct fl_reading *reading, int64_t end);
#endif
