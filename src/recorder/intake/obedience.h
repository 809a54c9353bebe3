/* Obeys the orders of recording/orders.h, and passes them on to the probes' pages. */
#ifndef FL_OBEDIENCE_H
#define FL_OBEDIENCE_H
#include "recorder/session.h"
#include "recording/ring.h"

struct fl_obedience {
    int socket; /* -1 if there is none */
    int64_t obeyed;
    int64_t disabled_from, disabled_until; /* the last time; the end may be FL_NEVER */
    int64_t enabled_at, reset_at;          /* on CLOCK_MONOTONIC, or 0 */
};

void fl_obedience_open(struct fl_obedience *obedience, const struct fl_session *session);
/* Takes a few orders at most, however many wait. Each is answered after `tell_all`. */
void fl_obedience_listen(struct fl_obedience *obedience, struct fl_session *session,
                         void (*tell_all)(void *context), void *context);
void fl_obedience_tell(const struct fl_obedience *obedience, struct fl_probe_page *page);

static inline bool fl_obedience_keeps(const struct fl_obedience *obedience,
                                      const struct fl_span *span)
{
    int64_t end = span->begin + span->duration;
    return end < obedience->disabled_from || end >= obedience->disabled_until;
}
#endif
