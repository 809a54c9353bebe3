/* How a node's series led up to one moment, and what they did just after it. */
#ifndef FL_HISTORY_H
#define FL_HISTORY_H
#include "analysis/facts.h"
#include "analysis/shape.h"

struct fl_series {
    struct fl_shape shape; /* up to the moment */
    int64_t high_before;   /* the most that it reached in the last samples before the moment */
    int64_t high_after;    /* and from the moment to just after things had settled */
    int64_t settled;       /* in the first row after they had, or FL_UNKNOWN */
};

enum fl_series_kind {
    FL_SERIES_OWN,          /* of a process that lived at the moment */
    FL_SERIES_ANON,         /* likewise */
    FL_SERIES_HIGH,         /* of the job */
    FL_SERIES_HELD,         /* of a cgroup */
    FL_SERIES_SHMEM,        /* of a cgroup or the job */
    FL_SERIES_MEMORY,       /* of the job */
    FL_SERIES_CHILD_FAULTS, /* of the job */
    FL_SERIES_AVAILABLE,    /* of the host */
    FL_SERIES_KINDS
};

struct fl_history {
    const struct fl_node *node;
    int64_t moment;
    int64_t settled;           /* when what happened at the moment was over */
    struct fl_series **series; /* by track index and kind */
    size_t series_count;
    bool failed;
};

/* Free the history even after a failure. 0 or -ENOMEM. */
int fl_history_read(struct fl_history *history, const struct fl_facts *facts,
                    const struct fl_node *node, int64_t moment, int64_t settled);
void fl_history_free(struct fl_history *history);

/* NULL if the track has no such series. */
const struct fl_series *fl_history_series(const struct fl_history *history,
                                          const struct fl_track *track, enum fl_series_kind kind);

static inline int64_t fl_series_last(const struct fl_series *series)
{
    return fl_shape_at(&series->shape, series->shape.end);
}
#endif
