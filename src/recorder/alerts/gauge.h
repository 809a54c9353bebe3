/* How close the job is to the nearest of its limits. */
#ifndef FL_GAUGE_H
#define FL_GAUGE_H
#include "recorder/sampler.h"

struct fl_gauge {
    int64_t job; /* the job's memory */
    int64_t used,
        limit;          /* what can't be reclaimed, neighbours' included; `limit` is 0 if unknown */
    const char *source; /* "cgroup", "host" or the scheduler's variable */
    const struct fl_cgroup_level *level; /* or NULL */
};

/* From the last sample; it reads nothing. */
struct fl_gauge fl_gauge_read(const struct fl_sampler *sampler);
/* Bytes to go until the threshold, which may be negative; INT64_MAX if it does not apply. */
int64_t fl_gauge_distance(const struct fl_gauge *gauge, struct fl_threshold threshold);
/* False while the job is too small a part of a shared limit to be what fills it. */
bool fl_gauge_concerns_job(const struct fl_gauge *gauge);
/* Appends "the 2.0 GiB cgroup limit" or the like. */
void fl_gauge_name_limit(struct fl_buffer *out, const struct fl_gauge *gauge);
#endif
