/* A run's memory, CPU and events, gathered into equal stretches of time. */
#ifndef FL_CHART_BUCKETS_H
#define FL_CHART_BUCKETS_H
#include "analysis/health.h"

enum {
    FL_EVENTS_PER_BUCKET = 4
};

/* From the least to the most worth keeping when a bucket is crowded. */
enum fl_chart_event_kind {
    FL_CHART_SOURCE_FAILED,
    FL_CHART_SOURCE_RECOVERED,
    FL_CHART_ALERT,
    FL_CHART_GPU_OOM,
    FL_CHART_DEATH,
    FL_CHART_SIGNAL,
    FL_CHART_OOM_COUNTER,
};

struct fl_chart_event {
    enum fl_chart_event_kind kind;
    int64_t time, signal;
    const struct fl_track *process; /* the one that died */
    const char *alert;              /* a constant that says what it was about */
    char *wording;                  /* another tool's, in place of that; the bucket owns it */
};

/* With several streams, the figures are sums of each stream's own. */
struct fl_bucket {
    int64_t memory;            /* the largest sample; FL_UNKNOWN in a gap */
    int64_t high;              /* the same, with spikes between samples */
    double cores;              /* the mean CPU use; negative if unknown */
    bool incomplete;           /* a stream that was recording has no sample here */
    int64_t gpu_memory;        /* of the fullest of the job's GPUs, or FL_UNKNOWN */
    int64_t gpu_allocated;     /* likewise, of what a framework's allocator has handed out */
    double gpu_busy, gpu_time; /* percent times nanoseconds, and the nanoseconds */
    struct fl_chart_event events[FL_EVENTS_PER_BUCKET]; /* oldest first */
    size_t event_count, events_left_out;
};

struct fl_buckets {
    struct fl_bucket *items;
    size_t count;         /* 0 if nothing was sampled */
    int64_t start, step;  /* bucket i begins at start + i * step */
    int64_t peak;         /* or FL_UNKNOWN */
    size_t streams;       /* that were summed */
    int64_t gpu_total;    /* the size of each of the GPUs, if they agree; else FL_UNKNOWN */
    bool only_gpus;       /* `memory`, `high` and `cores` are the GPUs' */
    bool only_allocators; /* then `memory` is what they allocated, and `high` reserved */
    bool has_gpus;        /* without it, the buckets say nothing of GPUs */
};

/* Gathers `process` or, if it is NULL, the whole job into at most `most` buckets, and never more
 * than there are samples. Without readings of host memory, `only_gpus` is implied. Free the
 * buckets, also after -ENOMEM. */
int fl_buckets_gather(struct fl_reader *reader, const struct fl_track *process, size_t most,
                      bool only_gpus, struct fl_buckets *buckets);
void fl_buckets_free(struct fl_buckets *buckets);

/* Adds deaths by signal, the marks that explain them, alerts, and the troubles of sources,
 * which also go into the log. 0 or -ENOMEM. */
int fl_buckets_add_events(struct fl_reader *reader, const struct fl_track *process,
                          struct fl_buckets *buckets, struct fl_source_log *sources);

/* Keeps sums of streams within the job's true peak. If wanted, adds the GPUs that the job, or the
 * process, used. 0 or -ENOMEM. */
int fl_buckets_add_facts(struct fl_reader *reader, const struct fl_track *process, bool with_gpus,
                         struct fl_buckets *buckets);

/* The bucket that holds `time`, or the nearest. There must be one. */
size_t fl_bucket_at(const struct fl_buckets *buckets, int64_t time);

/* Keeps a time from a damaged file in a range where arithmetic on it is safe. */
int64_t fl_chart_time(int64_t time);
#endif
