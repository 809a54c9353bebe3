/* Matches the kernel's OOM kills with deaths in the job. SIGKILL alone proves nothing. */
#ifndef FL_KILLS_H
#define FL_KILLS_H
#include "analysis/facts.h"
#include "base/clock.h"

/* Launchers give the other ranks up to half a minute before killing them. */
#define FL_CLEAN_UP_TIME (60 * FL_SECOND)

enum fl_kill_evidence {
    FL_KILL_LOGGED,         /* the kernel's log names its pid */
    FL_KILL_REPORTED,       /* imported events say so, and not how that was known */
    FL_KILL_CGROUP_COUNTER, /* it took SIGKILL as its cgroup's kill counter rose */
    FL_KILL_VANISHED,       /* it was large, and ended unseen as that counter rose */
    FL_KILL_HOST_COUNTER,   /* it took SIGKILL as the host's counter rose; its cgroup has none */
    FL_KILL_NEVER_SAMPLED,  /* the counter rose as a large child that we never saw ended */
    FL_KILL_RECORDER_DIED,  /* the recording stops with memory near the limit */
    FL_KILL_BEYOND_GRANT,   /* it was killed holding more than the scheduler granted */
};

struct fl_kill {
    enum fl_kill_evidence evidence;
    bool proven;
    const struct fl_node *node;
    const struct fl_process_facts *victim; /* may be NULL if not proven */
    const struct fl_track *cgroup;         /* the victim's; may be NULL */
    int64_t time;
};

struct fl_kills {
    struct fl_kill *items; /* oldest first */
    size_t count, capacity;
    const struct fl_event *neighbour; /* a kill in the job's cgroup that seems another's */
};

/* 0 or -ENOMEM. The caller frees `items`. */
int fl_find_kills(const struct fl_facts *facts, struct fl_kills *kills);
/* Kills come in episodes, in which the first leads to the rest. The one to explain begins the
 * episode that ended the job; if the job succeeded all the same, the very first. There must be one.
 */
const struct fl_kill *fl_leading_kill(const struct fl_kills *kills,
                                      const struct fl_process_facts *root, int64_t exit_code);
#endif
