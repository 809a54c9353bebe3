/* The figures of a diagnosis. They are of one memory: the fullest that a process of the job had on
 * a GPU, or else the job's on the host; or without a job, a GPU's or the host's. */
#ifndef FL_STORMLOG_BUNDLE_FIGURES_H
#define FL_STORMLOG_BUNDLE_FIGURES_H
#include "analysis/analysis.h"
#include "formats/stormlog/event.h"

struct fl_diagnosed {
    bool has_job;
    /* The GPU as the driver and the user count; FL_STORMLOG_CPU for none, or FL_UNKNOWN for any. */
    int64_t device, ordinal;
    int64_t interval;
};

struct fl_memory_reading {
    int64_t time, allocated, reserved, active, inactive; /* the last two may be FL_UNKNOWN */
};

struct fl_diagnosis_figures {
    const struct fl_track *track;       /* NULL if nothing was measured */
    const struct fl_gpu *gpu;           /* or NULL */
    const struct fl_gpu_holder *holder; /* or NULL */
    int64_t ordinal, total, peak, ooms;
    struct fl_memory_reading fullest;
    struct fl_memory_reading latest;    /* before it gave most of its memory back */
    struct fl_memory_reading *timeline; /* the fullest of each interval */
    size_t count, capacity;
};

/* The caller frees `timeline`, even after a failure. 0 or -ENOMEM. */
int fl_read_diagnosis_figures(struct fl_diagnosis_figures *figures, struct fl_analysis *analysis,
                              const struct fl_diagnosed *diagnosed);
#endif
