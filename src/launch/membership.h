/* Whether this `floodline run` is one wrapped task of a launch, and of which. */
#ifndef FL_MEMBERSHIP_H
#define FL_MEMBERSHIP_H
#include "base/error.h"
#include "recording/meeting.h"
#include "sources/environment.h"

struct fl_membership {
    bool shared;          /* other tasks record into the same run */
    bool by_hand;         /* only flags say so, and each task may have a terminal of its own */
    struct fl_rank rank;  /* of the command */
    bool stated;          /* flags had a part in that */
    int64_t local_tasks;  /* that are started on this host; or FL_UNKNOWN */
    const char *job_id;   /* or NULL */
    const char *launcher; /* that started us; or NULL */
    /* The descriptor that the launcher watches; or -1. If it closes before we end, MPICH's kills
     * every task at once, and reports its own SIGKILL as the failure. */
    int lifeline;
    struct fl_meeting meeting;
};

/* From flags; NULL and FL_UNKNOWN where none was given. */
struct fl_stated_identity {
    const char *job_id;
    int64_t rank, local_rank, world_size;
};

/* `argv` is the command. -EINVAL if the flags contradict each other or the environment. */
int fl_membership_find(char *const *environment, char *const *argv,
                       const struct fl_stated_identity *stated, struct fl_membership *membership,
                       struct fl_error *error);
#endif
