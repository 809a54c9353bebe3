/* A run as Stormlog's keys see it: the memory of one thing over time, and the alerts. */
#ifndef FL_WANDB_TIMELINE_H
#define FL_WANDB_TIMELINE_H
#include "analysis/analysis.h"
#include "base/json.h"

/* The process with the most in a framework's allocator; or else the fullest GPU that the job used;
 * or else the job's own memory. Any part may be NULL. */
struct fl_wandb_subject {
    const struct fl_node *node;
    const struct fl_gpu *gpu;
    const struct fl_gpu_holder *holder;
};
/* `wanted` is the job or GPU to take; or NULL. */
struct fl_wandb_subject fl_wandb_choose_subject(const struct fl_analysis *analysis,
                                                const struct fl_track *wanted);

/* Writes the keys `timeline`, `alerts` and `counts`. 0 or -ENOMEM. */
int fl_wandb_timeline_json(struct fl_json *json, const struct fl_facts *facts,
                           const struct fl_wandb_subject *subject);
#endif
