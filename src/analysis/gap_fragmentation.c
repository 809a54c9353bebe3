/* Memory that the allocator reserves and its tensors never need. */
#include <math.h>
#include <stdlib.h>

#include "analysis/gaps.h"

#define LEAST_IDLE (128 * FL_MIB)
#define IDLE_SHARE 0.3
#define NEVER_NEEDED 0.2 /* of the most that was reserved, even by the most that was allocated */
enum {
    DEVICE_PARTS = 20
};

bool fl_may_be_fragmented(const struct fl_gpu_holder *holder)
{
    return (double)holder->peak_allocated <= (1 - NEVER_NEEDED) * (double)holder->peak_reserved;
}

void fl_take_idleness(struct fl_idleness *idleness, int64_t time, int64_t reserved,
                      int64_t allocated, int64_t inactive)
{
    if (reserved <= 0 || allocated < 0)
        return;
    double idle = (double)fl_max(reserved - allocated, 0), share = idle / (double)reserved;
    if (!idleness->samples++ || share > idleness->highest) {
        idleness->highest = share;
        idleness->highest_time = time;
    }
    idleness->shares += share;
    idleness->bytes += idle;
    idleness->split_shares += (double)fl_max(inactive, 0) / (double)reserved;
}

/* A large cache alone is common and harmless. It takes blocks that are split, or a large gap. */
void fl_seek_gap_fragmentation(struct fl_gaps *gaps, const struct fl_gap_subject *subject,
                               const struct fl_gap_series *series,
                               const struct fl_idleness *idleness)
{
    double samples = (double)idleness->samples, sum = 0;
    if (samples < 3 || !series->count || idleness->shares / samples < IDLE_SHARE ||
        idleness->bytes / samples < LEAST_IDLE)
        return;
    int64_t widest = 0, total = subject->total;
    for (size_t i = 0; i < series->count; i++) {
        sum += (double)series->points[i].value;
        widest = fl_max(widest, llabs(series->points[i].value));
    }
    if ((total <= 0 || widest < total / DEVICE_PARTS) &&
        idleness->split_shares / samples < IDLE_SHARE)
        return;
    double share = idleness->shares / samples;
    struct fl_gap *gap =
        fl_add_gap(gaps, subject, FL_GAP_FRAGMENTATION, idleness->highest_time,
                   FL_ATTRS(FL_REAL("avg_fragmentation_ratio", fl_rounded(share, 4)),
                            FL_REAL("max_fragmentation_ratio", fl_rounded(idleness->highest, 4)),
                            FL_REAL("avg_gap_bytes", fl_rounded(sum / (double)series->count, 1)),
                            FL_NUMBER("sample_count", idleness->samples)));
    gap->critical = share > 0.5;
    gap->confidence = fmin(share / 0.6, 1);
    gap->bytes = (int64_t)(idleness->bytes / samples);
    /* Whole blocks are given back when memory runs short. */
    gap->routine =
        gap->bytes < total / DEVICE_PARTS || (subject->holder->peak_inactive != FL_UNKNOWN &&
                                              idleness->split_shares < idleness->shares / 2);
}
