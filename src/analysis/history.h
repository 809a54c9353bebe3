/* How a node's series led up to one moment, in a fixed amount of memory per series however long
 * the run: evenly spaced probes cover the whole run, and ever closer ones its last moments. */
#ifndef FL_HISTORY_H
#define FL_HISTORY_H
#include "analysis/facts.h"

enum {
    FL_EVEN_PROBES = 32,
    FL_CLOSING_PROBES = 64
};
enum {
    FL_PROBES = FL_EVEN_PROBES + FL_CLOSING_PROBES + 1
};

struct fl_series {
    int64_t value[FL_PROBES]; /* at each probe; 0 before the first row */
    int64_t low[FL_PROBES];   /* the least since the probe before */
    int64_t high_before;      /* the most that it reached in the last samples before the moment */
    int64_t high_after;       /* and from the moment to just after things had settled */
    int64_t settled;          /* in the first row after they had, or FL_UNKNOWN */
    size_t filled;
    bool seen;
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
    int64_t moment, probes[FL_PROBES]; /* ascending; the last is the moment */
    int64_t settled;                   /* when what happened at the moment was over */
    struct fl_series **series;         /* by track index and kind */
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
/* The value at the last probe that is not after `time`. */
int64_t fl_history_at(const struct fl_history *history, const struct fl_series *series,
                      int64_t time);
/* The least value after `from` and up to `to`. */
int64_t fl_history_low(const struct fl_history *history, const struct fl_series *series,
                       int64_t from, int64_t to);

static inline int64_t fl_series_last(const struct fl_series *series)
{
    return series->value[FL_PROBES - 1];
}
#endif
