/* How a run stands at its newest data. Only its last minutes are read, however long it is. Any
 * number may be FL_UNKNOWN, and any real NAN. docs/top.md has the rules. */
#ifndef FL_PRESENT_H
#define FL_PRESENT_H
#include "analysis/facts.h"
#include "recording/schema.h"

enum {
    FL_HISTORY_CELLS = 12
};

/* Memory, and where it is heading. */
struct fl_course {
    int64_t bytes;
    int64_t bytes_per_s; /* of a steady rise; 0 without one, and unknown if it is too early */
    int64_t rising_for;
    int64_t history[FL_HISTORY_CELLS]; /* the most in each part of what was read */
};

struct fl_outlook {
    int64_t time_left; /* until the limit, if the rise lasts */
    bool believed;     /* it is unlikely to be loading, or a tooth of a saw */
};

/* A host, a rank, a process or a GPU. What does not apply to its kind is unknown. */
struct fl_party {
    const struct fl_node *node;
    const struct fl_process_facts *process; /* of a rank, its main one */
    const struct fl_gpu *gpu;
    bool current; /* it was there at the newest data; if not, its figures are its last */

    struct fl_course memory;
    struct fl_outlook outlook; /* of a rank or process that grows, its host's */
    int64_t limit;
    int64_t room;             /* that a host has left, whoever holds the rest */
    const char *limit_source; /* of a host: "cgroup", a scheduler's variable or "host" */
    int64_t rss, processes;
    int64_t cpu; /* in all */
    double cores;
    int64_t gpu_memory;            /* the job's part, on a GPU */
    const struct fl_track *scopes; /* whose open spans it is in; or NULL */
    double step, steps_per_s;      /* of the job's counter "step" */
    int64_t stalled_for;           /* 0 if a host's job is not */
    int64_t host_total, host_available;
    int64_t device[FL_DEVICE_COLUMNS]; /* a GPU's reading */
    bool unread;                       /* its driver has given none lately */
};

struct fl_parties {
    struct fl_party *items;
    size_t count;
};

/* What one process has on one GPU. */
struct fl_share {
    const struct fl_gpu_holder *holder;
    int64_t used; /* as the driver counts */
    int64_t allocator[FL_ALLOCATOR_COLUMNS];
};

struct fl_present {
    /* Its tracks, ranks, alerts and lines are whole, but it has no figures from rows. */
    struct fl_facts facts;
    bool live;        /* a recorder is still writing */
    int64_t from, to; /* of what was read */
    /* If it ended by a failure, the moment before that, which is the one shown; else FL_NEVER. */
    int64_t downfall;
    struct fl_parties hosts, ranks, processes, gpus;
    struct fl_share *shares; /* of current processes */
    size_t share_count;
    struct fl_alert_count {
        const char *kind;
        int64_t count;
    } alert_counts[7];
};

/* Free it even after a failure, and do not move it. It borrows from the reader. 0 or -ENOMEM. */
int fl_present_read(struct fl_present *present, struct fl_reader *reader);
void fl_present_free(struct fl_present *present);

/* False for a pack, another tool's files, and a selection that ends. */
bool fl_run_can_grow(const struct fl_run_info *run);
/* Whether a recorder is adding to it now. */
bool fl_run_is_live(const struct fl_run_info *run);
/* The Unix time of a stream's newest data. */
int64_t fl_last_heard(const struct fl_run_info *run, const struct fl_stream_info *stream);

/* By heat or the power supply, as opposed to a cap that someone chose. */
static inline bool fl_is_held_down(int64_t throttle)
{
    return throttle > 0 &&
           throttle & (FL_THROTTLE_THERMAL | FL_THROTTLE_HARDWARE | FL_THROTTLE_POWER_BRAKE);
}

/* The sum of those that are known. */
static inline int64_t fl_known_sum(int64_t a, int64_t b)
{
    return a == FL_UNKNOWN ? b : b == FL_UNKNOWN ? a : fl_saturated_sum(a, b);
}
#endif
