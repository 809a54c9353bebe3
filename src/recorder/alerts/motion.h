/* Which of the job's processes run, read, write or grow. */
#ifndef FL_MOTION_H
#define FL_MOTION_H
#include "recorder/tree.h"

/* Of the job, without its launchers and helpers. Start with `{ 0 }`. */
struct fl_motion {
    int64_t time;                  /* of the last look */
    int64_t moved_after, moved_by; /* a main thread last ran between these */
    int64_t ran_at;                /* the last look before which any thread had run */
    uint64_t census;               /* changes when a process comes or goes */

    /* Between the last two looks: */
    bool busy;     /* some process used a good part of a core */
    bool progress; /* of a kind that needs no output or steps */
    bool side_io;  /* only side threads read or wrote, and only a little */
};

/* With `thorough` it also reads I/O, which is not needed while the job shows other progress. */
void fl_motion_look(struct fl_motion *motion, struct fl_tree *tree, int64_t now, bool thorough);
#endif
