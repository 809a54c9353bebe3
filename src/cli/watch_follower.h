/* The process in which a watch's follower runs. */
#ifndef FL_WATCH_FOLLOWER_H
#define FL_WATCH_FOLLOWER_H
#include "cli/watch.h"

struct fl_watch_plan {
    const struct fl_watch_request *request;
    struct fl_target target; /* but for its pid and recording */
    bool temporary;          /* the recording is */
    bool may_miss_ranks;     /* the command is a launcher whose ranks may not be its descendants */
};

/* For fl_follower_plan, with such a plan. */
int fl_follow_watch(const void *plan, const struct fl_folder *folder, int socket);
#endif
