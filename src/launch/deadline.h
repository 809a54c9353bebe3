/* Waiting on descriptors until a time on CLOCK_MONOTONIC. */
#ifndef FL_DEADLINE_H
#define FL_DEADLINE_H
#include <poll.h>
#include <stdbool.h>

#include "base/array.h"
#include "base/clock.h"

/* False if no descriptor became ready. Negative descriptors are skipped. */
static inline bool fl_poll_until(struct pollfd *watched, size_t count, int64_t deadline)
{
    if (deadline == FL_NEVER)
        return ppoll(watched, count, NULL, NULL) > 0;
    struct timespec left = fl_timespec(fl_max(deadline - fl_now(), 0));
    return ppoll(watched, count, &left, NULL) > 0;
}

static inline void fl_nap(int64_t duration)
{
    struct timespec time = fl_timespec(duration);
    nanosleep(&time, NULL);
}
#endif
