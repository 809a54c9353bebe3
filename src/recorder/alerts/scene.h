/* Works out what each process of a silent job waits for, after a survey of its threads. */
#ifndef FL_SCENE_H
#define FL_SCENE_H
#include "recorder/alerts/pulses.h"
#include "recorder/alerts/stall_grade.h"
#include "recorder/tree.h"

struct fl_scene_notes {
    bool paused;                     /* the job is stopped or frozen */
    int64_t moved_at;                /* when a main thread that is now held last ran */
    const struct fl_member *suspect; /* the likeliest to hold up the rest, or NULL */
};

/* `rhythm` may be NULL. `ours` are the signals that actions send: a handler for one of them does
 * not show that the job waits for it. Fills in all of the scene but `overdue`. */
struct fl_scene_notes fl_scene_survey(struct fl_scene *scene, struct fl_tree *tree,
                                      const struct fl_pulse *rhythm, uint64_t ours, int64_t now);
#endif
