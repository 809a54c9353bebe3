#include "recording/clock_log.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* A clock that was never set is some decades behind. */
#define MOST_OFFSET (2 * FL_MAX_TIME)

int64_t fl_clock_between(const struct fl_clock_reading *before,
                         const struct fl_clock_reading *after, int64_t time)
{
    double part = (double)(time - before->time) / (double)(after->time - before->time);
    return before->offset + (int64_t)(part * (double)(after->offset - before->offset));
}

/* What is lost without a reading: how far its neighbours are from it, beyond its own doubt. The
 * time that it bridges breaks ties, which keeps the rest spread out. */
static double worth(const struct fl_clock_reading *reading)
{
    int64_t miss =
        llabs(reading->offset - fl_clock_between(reading - 1, reading + 1, reading->time));
    double bridged = (double)(reading[1].time - reading[-1].time);
    return (double)fl_max(miss - reading->uncertainty, 0) +
           bridged / (double)(reading->uncertainty + FL_MILLISECOND);
}

static bool follows(const struct fl_clock_log *log, struct fl_clock_reading reading)
{
    return reading.time == fl_clamp_time(reading.time) && reading.offset > -MOST_OFFSET &&
           reading.offset < MOST_OFFSET && reading.uncertainty >= 0 &&
           reading.uncertainty < FL_MAX_TIME &&
           (!log->count || reading.time > log->readings[log->count - 1].time);
}

void fl_clock_log_add(struct fl_clock_log *log, struct fl_clock_reading reading)
{
    if (!follows(log, reading))
        return;
    log->readings[log->count++] = reading;
    if (log->count <= FL_MOST_CLOCK_READINGS)
        return;
    size_t least = 1;
    for (size_t i = 2; i + 1 < log->count; i++)
        if (worth(&log->readings[i]) < worth(&log->readings[least]))
            least = i;
    log->count--;
    memmove(&log->readings[least], &log->readings[least + 1],
            (log->count - least) * sizeof reading);
}

void fl_clock_log_put(struct fl_buffer *out, const struct fl_clock_log *log)
{
    fl_put_unsigned(out, log->count);
    for (size_t i = 0; i < log->count; i++) {
        fl_put_signed(out, log->readings[i].time);
        fl_put_signed(out, log->readings[i].offset);
        fl_put_unsigned(out, (uint64_t)log->readings[i].uncertainty);
    }
}

int fl_clock_log_get(struct fl_cursor *in, struct fl_clock_log *log)
{
    struct fl_clock_log read = { .stamp = log->stamp };
    for (size_t left = fl_get_at_most(in, FL_MOST_CLOCK_READINGS); left; left--) {
        struct fl_clock_reading reading = { .time = fl_get_signed(in) };
        reading.offset = fl_get_signed(in);
        reading.uncertainty = (int64_t)fl_get_unsigned(in);
        if (!follows(&read, reading))
            return -EBADMSG;
        read.readings[read.count++] = reading;
    }
    if (in->failed)
        return -EBADMSG;
    *log = read;
    return 0;
}
