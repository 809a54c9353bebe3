/* The job's memory on each host, however many streams recorded that, and on all hosts at once. */
#ifndef FL_ANALYSIS_HOSTS_H
#define FL_ANALYSIS_HOSTS_H
#include "recording/reader.h"

struct fl_facts;

/* Any number may be FL_UNKNOWN. */
struct fl_host_facts {
    const struct fl_node *fullest; /* of its streams; NULL if none has a job */
    int64_t peak, peak_time, limit;
    const char *limit_source; /* NULL without a limit */
};

struct fl_hosts {
    struct fl_host_facts *items; /* as the run numbers them */
    size_t count, measured;      /* the latter have a peak */
    int64_t peak, peak_time;     /* of their sum */
    int64_t cpu, earlier_cpu;    /* sums of the nodes' */
    bool rough;                  /* that was in thinned data, whose times are not exact */
    struct fl_host_reading *reading;
};

/* For facts.c, in this order. Rows of one host come from one lane, and then its end. Free them even
 * after a failure. 0 or -ENOMEM. */
int fl_hosts_begin(struct fl_hosts *hosts, const struct fl_facts *facts);
void fl_hosts_take_job_rows(struct fl_hosts *hosts, const struct fl_rows *rows);
void fl_hosts_end_stream(struct fl_hosts *hosts, size_t stream);
int fl_hosts_finish(struct fl_hosts *hosts);
void fl_hosts_free(struct fl_hosts *hosts);
#endif
