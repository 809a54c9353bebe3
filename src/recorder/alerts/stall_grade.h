/* Judges a job that makes no progress by what its processes wait for. */
#ifndef FL_STALL_GRADE_H
#define FL_STALL_GRADE_H
#include <stdbool.h>

#include "recording/stall.h"

/* Of a process. */
enum fl_posture {
    FL_POSTURE_BUSY,
    FL_POSTURE_ASLEEP,
    FL_POSTURE_OPEN, /* it waits for the outside world: a client, input, a reader of its output */
    FL_POSTURE_WAITING, /* its main thread's wait has a timeout, or is on the network, or unknown */
    FL_POSTURE_HELD,    /* only the job can free its main thread, but other threads may wake */
    FL_POSTURE_BOUND,   /* only the job can free any of its threads */
    FL_POSTURES
};

/* Launchers and helpers are not in it. */
struct fl_scene {
    /* Principals have no ancestor in the scene; dependents, such as workers, do. */
    int principals[FL_POSTURES], dependents[FL_POSTURES];
    bool ranks;        /* there is more than one */
    bool distant;      /* the job has more ranks than are here */
    bool peers;        /* several principals run one program */
    bool locked;       /* some main thread waits on a lock */
    bool blind;        /* we may not see what some main thread waits on, or for how long */
    bool lone;         /* there is one thread in all */
    bool slow_thread;  /* a side thread is in one long sleep or exchange */
    bool frozen_busy;  /* those that are busy are inside MPI, or have Python stacks that do not
                          change */
    bool rhythm;       /* the job was stepping steadily */
    bool main_stepped; /* and a principal's main thread was running then */
    bool overdue;      /* it has been silent for very many steps */
    bool wakeable;     /* a signal, a peer, a parent or a launcher could end a wait */
    bool alarmed;      /* so could a timer */
    bool serves;       /* a side thread waits for the outside world, and its main thread idles */
    bool listens;      /* one does, but its main thread was stepping and is now held */
    bool joins;        /* some main thread waits for threads that sleep */
};

enum fl_stall_grade fl_grade_scene(const struct fl_scene *scene);
/* Whether it waits for the outside world, so that no timeout of the user's makes it a stall. */
bool fl_scene_is_idle(const struct fl_scene *scene);
#endif
