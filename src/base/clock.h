/* Every time in floodline is a signed count of nanoseconds. */
#ifndef FL_CLOCK_H
#define FL_CLOCK_H
#include <stdint.h>
#include <time.h>

#define FL_MICROSECOND INT64_C(1000)
#define FL_MILLISECOND INT64_C(1000000)
#define FL_SECOND INT64_C(1000000000)
#define FL_NEVER INT64_MAX

/* Reads any clock; -1 if it does not exist, as for the CPU clock of a reaped process. */
static inline int64_t fl_read_clock(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? -1 : now.tv_sec * FL_SECOND + now.tv_nsec;
}

static inline int64_t fl_now(void)
{
    return fl_read_clock(CLOCK_MONOTONIC);
}

static inline struct timespec fl_timespec(int64_t time)
{
    return (struct timespec){ .tv_sec = time / FL_SECOND, .tv_nsec = time % FL_SECOND };
}

/* A signal may cut it short. */
static inline void fl_sleep(int64_t time)
{
    const struct timespec rest = fl_timespec(time);
    nanosleep(&rest, NULL);
}

static inline double fl_seconds(int64_t time)
{
    return (double)time / FL_SECOND;
}
#endif
