/* Corrects the times of a stream whose clock ran fast or slow. Few do, so decoders add one shift,
 * and this takes off the rest on the way to the visitor. */
#ifndef FL_DRIFT_H
#define FL_DRIFT_H
#include "recording/stream.h"

/* What is left to take off a shifted time. 0 if `drift` is NULL. */
int64_t fl_drift_at(const struct fl_clock_log *drift, int64_t time);

static inline int64_t fl_stream_run_time(const struct fl_stream *stream, int64_t own_time)
{
    if (own_time == FL_UNKNOWN)
        return own_time;
    int64_t time = own_time + stream->shift;
    return stream->drift ? time - fl_drift_at(stream->drift, time) : time;
}

/* Start with the first two members. */
struct fl_drift_filter {
    const struct fl_clock_log *drift;
    const struct fl_visitor *target;
    bool failed; /* out of memory */
    int64_t *times;
    struct fl_span *spans;
    size_t time_capacity, span_capacity;
};

/* Wants what the target wants, and passes it on. */
struct fl_visitor fl_drift_visitor(struct fl_drift_filter *filter);
void fl_drift_filter_free(struct fl_drift_filter *filter);
#endif
