/* Which rank's memory grew first. docs/first-cause.md has the rules. */
#ifndef FL_CROSS_RANK_H
#define FL_CROSS_RANK_H
#include "analysis/phase_at.h"

enum fl_memory_kind {
    FL_HOST_MEMORY,
    FL_GPU_MEMORY,
    FL_MEMORY_KINDS
};

struct fl_suspect {
    const struct fl_rank_facts *rank;
    int64_t time; /* of the first sample that shows its growth */
    int64_t lead; /* over the cluster's onset */
    int64_t bytes, samples;
    enum fl_confidence confidence;
    struct fl_phase phase;
};

struct fl_cross_rank {
    const struct fl_attempt *attempt;
    const int64_t *sample_counts;      /* by the attempt's ranks */
    const struct fl_suspect *suspects; /* the likeliest first */
    size_t suspect_count;
    enum fl_memory_kind memory; /* in which they grew */
    int64_t onset;              /* when a second rank grew, or FL_UNKNOWN */
    const char *remark;         /* why the suspects are no finding; NULL if they are one */
};
#endif
