/* How well one source of readings works, and when to try a failing one again. Each change of state
 * is recorded; those of a source that keeps changing are held back, and counted in later marks. */
#ifndef FL_HEALTH_H
#define FL_HEALTH_H
#include "recorder/session.h"

enum fl_health_state {
    FL_HEALTHY,
    FL_DEGRADED,  /* some of its readings are missing */
    FL_UNHEALTHY, /* it gives none. After the nth failure it waits 2^(n-1) s, 30 at most */
};

/* Starts as { .source, .track }. */
struct fl_health {
    const char *source;
    uint32_t track; /* which gets the marks: the host's, or a device's or process's */
    enum fl_health_state state;
    int64_t failures; /* in a row, and in this state */
    int64_t retry_at;
    int64_t since; /* for the next mark: when its trouble began, if that was earlier; or 0 */

    int64_t reported_at, time_degraded, time_unhealthy, recoveries;
    int64_t marks, next_mark;
    uint64_t reason_hash;
    bool in_use;    /* it has been reported on */
    bool held_back; /* a change has no mark yet */
};

static inline bool fl_health_is_due(const struct fl_health *health, int64_t now)
{
    return health->state != FL_UNHEALTHY || now >= health->retry_at;
}

/* Whether a source that goes on with what it has should now try to get the rest. */
static inline bool fl_health_wants_repair(const struct fl_health *health, int64_t now)
{
    return health->state == FL_DEGRADED && now >= health->retry_at;
}

/* The outcome of one try. It costs next to nothing while all is well. `reason` is NULL then. */
void fl_health_report(struct fl_health *health, struct fl_session *session,
                      enum fl_health_state state, const char *reason);
/* Before its track ends: records what was held back. */
void fl_health_finish(struct fl_health *health, struct fl_session *session);

/* Whatever this process has left out for lack of memory, the recording says so. */
void fl_record_shortages(const struct fl_session *session);
#endif
