/* Takes the readings of one tick, in the order that keeps them consistent. */
#ifndef FL_SAMPLER_H
#define FL_SAMPLER_H
#include "recorder/accounting.h"
#include "recorder/intake/intake.h"
#include "recorder/pss.h"
#include "recorder/stacks/stack_sampler.h"

struct fl_sampler {
    struct fl_session *session;
    struct fl_machine machine;
    struct fl_tree tree;
    struct fl_cgroups cgroups;
    struct fl_pss pss;
    struct fl_background *inquiries;
    struct fl_intake *intake; /* or NULL; the recorder's */
    struct fl_stack_sampler *stacks;
    struct fl_accounting accounting;
    int64_t sampled_at;
    int64_t next_due, calm_periods; /* of thorough samples */
    bool calm;                      /* nothing has stirred in this period */
    bool urgent; /* there is news that must not wait for the next regular commit */
};

/* Defines the host's and the job's tracks. Close it even if this returns false. */
bool fl_sampler_open(struct fl_sampler *sampler, struct fl_session *session, int events,
                     const struct fl_recorder_options *options);
void fl_sampler_close(struct fl_sampler *sampler);

/* Reads and records everything. */
void fl_sampler_sample(struct fl_sampler *sampler, bool thorough);
/* Between samples that are far apart: only looks for new processes and kills. */
void fl_sampler_watch(struct fl_sampler *sampler);
/* After each round of events: asks the kernel whether it killed the processes that have ended, and
 * takes an extra sample if one is due. */
void fl_sampler_serve(struct fl_sampler *sampler);
/* The memory that can yet be taken below the job's limits and the host's, or FL_UNKNOWN. */
int64_t fl_sampler_headroom(const struct fl_sampler *sampler);
#endif
