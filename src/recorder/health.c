#include "recorder/health.h"

#include <stdio.h>

#include "base/shortage.h"
#include "recording/dictionary.h"

#define LONGEST_WAIT (30 * FL_SECOND)
/* After these, each mark waits a step longer than the last: about 330 in five days. */
#define PROMPT_MARKS 32
#define MARK_STEP (10 * FL_SECOND)

static void add_time(struct fl_health *health, int64_t now)
{
    if (health->state == FL_DEGRADED)
        health->time_degraded += now - health->reported_at;
    if (health->state == FL_UNHEALTHY)
        health->time_unhealthy += now - health->reported_at;
    health->reported_at = now;
}

static void mark(struct fl_health *health, struct fl_session *session, const char *reason)
{
    static const char *const names[] = { "healthy", "degraded", "unhealthy" };
    int64_t now = health->reported_at;
    fl_writer_mark(
        session->writer, health->track, now, "health",
        FL_ATTRS(FL_TEXT("source", health->source), FL_TEXT("state", names[health->state]),
                 FL_TEXT("reason", reason), FL_NUMBER("failures", health->failures),
                 FL_TIME("retry", health->state == FL_UNHEALTHY ? health->retry_at : FL_UNKNOWN),
                 FL_TIME("since", health->since ? health->since : FL_UNKNOWN),
                 FL_NUMBER("time_degraded", health->time_degraded),
                 FL_NUMBER("time_unhealthy", health->time_unhealthy),
                 FL_NUMBER("recoveries", health->recoveries)));
    health->since = 0;
    health->marks++;
    health->next_mark = now + fl_max(health->marks - PROMPT_MARKS + 1, 0) * MARK_STEP;
    health->held_back = false;
}

void fl_health_report(struct fl_health *health, struct fl_session *session,
                      enum fl_health_state state, const char *reason)
{
    if (!health->in_use) {
        char key[64];
        snprintf(key, sizeof key, "source.%s", health->source);
        fl_writer_annotate(session->writer, health->track, FL_ATTRS(FL_NUMBER(key, 1)));
        health->in_use = true;
    }
    if (state == FL_HEALTHY && health->state == FL_HEALTHY && !health->held_back)
        return;
    int64_t now = fl_session_now(session);
    add_time(health, now);
    uint64_t hash = 0;
    for (const char *letter = reason; letter && *letter; letter++)
        hash = fl_hash_step(hash, (uint8_t)*letter);
    health->held_back |= state != health->state || hash != health->reason_hash;
    health->recoveries += state == FL_HEALTHY && health->state != FL_HEALTHY;
    health->reason_hash = hash;
    health->failures = (state == health->state ? health->failures : 0) + (state != FL_HEALTHY);
    health->state = state;
    if (health->failures)
        health->retry_at = now + fl_min(FL_SECOND << fl_min(health->failures - 1, 5), LONGEST_WAIT);
    if (health->held_back && now >= health->next_mark)
        mark(health, session, reason);
}

void fl_health_finish(struct fl_health *health, struct fl_session *session)
{
    if (!health->held_back)
        return;
    add_time(health, fl_session_now(session));
    mark(health, session, NULL);
}

void fl_record_shortages(const struct fl_session *session)
{
    static uint64_t recorded;
    uint64_t shortages = fl_shortages();
    if (shortages == recorded)
        return;
    fl_writer_lost(session->writer, shortages - recorded);
    fl_writer_annotate(session->writer, session->job,
                       FL_ATTRS(FL_NUMBER("shortages", (int64_t)shortages)));
    recorded = shortages;
}
