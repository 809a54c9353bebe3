/* Finds what belongs to one rank without a walk through every other rank's. */
#ifndef FL_BY_RANK_H
#define FL_BY_RANK_H
#include "analysis/analysis.h"

struct fl_ranked_range {
    struct fl_ranked {
        int64_t rank;
        size_t place; /* in its own list, whose order a rank's things keep */
        const void *thing;
    } * items;
    size_t count;
};

struct fl_by_rank {
    struct fl_ranked_range totals, holders; /* of fl_total and fl_gpu_holder */
};

/* It lasts as long as the analysis. 0 or -ENOMEM. */
int fl_index_by_rank(struct fl_by_rank *index, struct fl_analysis *analysis);
/* FL_UNKNOWN is a rank like any other. */
struct fl_ranked_range fl_of_rank(struct fl_ranked_range all, int64_t rank);
#endif
