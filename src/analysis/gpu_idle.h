/* What the parts of the finding "gpu_idle" share. */
#ifndef FL_GPU_IDLE_H
#define FL_GPU_IDLE_H
#include "analysis/analysis.h"

/* Where a thread was while its GPU waited. */
struct fl_whereabouts {
    int64_t in_state[FL_STATES], total;
    struct fl_hot_spot line; /* its `stack` is NULL if no line stands out */
    bool in_worker;          /* the line is that of a process which loads data for it */
};

/* In the latest passes of `scope`, or if that is NULL, of the main thread between the two times.
 * It reads the recording again. 0 or -ENOMEM. */
int fl_find_whereabouts(struct fl_whereabouts *where, const struct fl_analysis *analysis,
                        const struct fl_process_facts *process, const struct fl_scope *scope,
                        int64_t from, int64_t to);

/* With both, the job passed it over for others, and it was not starved. */
bool fl_gpu_never_stirred(const struct fl_gpu *gpu);
bool fl_some_gpu_worked(const struct fl_gpus *gpus);
/* Adds minor findings for GPUs that the job holds and does not work on. */
void fl_find_unworked_gpus(struct fl_analysis *analysis);
#endif
