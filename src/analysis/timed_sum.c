#include "analysis/timed_sum.h"

#include <stdlib.h>

#include "base/array.h"
#include "recording/totals.h"

static bool make_cells(struct fl_timed_sum *sum)
{
    sum->steps = sum->failed ? NULL : calloc(sum->cells, sizeof *sum->steps);
    sum->failed = !sum->steps;
    for (; sum->steps && sum->count < sum->cells; sum->count++)
        sum->steps[sum->count] = (struct fl_sum_step){ .time = FL_UNKNOWN };
    return sum->steps;
}

void fl_sum_change(struct fl_timed_sum *sum, int64_t time, int64_t change, int64_t spike)
{
    if (!sum->cells) {
        if (FL_RESERVE(sum->steps, sum->capacity, sum->count + 1))
            sum->steps[sum->count++] = (struct fl_sum_step){ time, change, spike };
        else
            sum->failed = true;
    } else if (sum->steps || make_cells(sum)) {
        int64_t at = (fl_max(time, sum->begin) - sum->begin) / sum->width;
        struct fl_sum_step *cell = &sum->steps[fl_min(at, (int64_t)sum->cells - 1)];
        cell->time = fl_max(cell->time, time);
        cell->change = fl_saturated_sum(cell->change, change);
        cell->spike = fl_max(cell->spike, spike);
    }
}

void fl_sum_merge(struct fl_timed_sum *sum, struct fl_timed_sum *part)
{
    for (const struct fl_sum_step *step = part->steps; step && step < part->steps + part->count;
         step++)
        if (step->time != FL_UNKNOWN)
            fl_sum_change(sum, step->time, step->change, step->spike);
    sum->failed |= part->failed;
    free(part->steps);
    part->steps = NULL;
    part->count = part->capacity = 0;
}

static int by_time(const void *left, const void *right)
{
    const struct fl_sum_step *a = left, *b = right;
    return (a->time > b->time) - (a->time < b->time);
}

int64_t fl_sum_finish(struct fl_timed_sum *sum, int64_t *time)
{
    const struct fl_sum_step *steps = sum->steps;
    if (!sum->cells && sum->count)
        qsort(sum->steps, sum->count, sizeof *steps, by_time);
    int64_t level = 0, peak = FL_UNKNOWN;
    *time = FL_UNKNOWN;
    for (size_t i = 0; i < sum->count;) {
        int64_t now = steps[i].time, spike = 0;
        for (; i < sum->count && steps[i].time == now; i++) {
            level = fl_saturated_sum(level, steps[i].change);
            spike = fl_max(spike, steps[i].spike);
        }
        if (now != FL_UNKNOWN && fl_saturated_sum(level, spike) > peak) {
            peak = fl_saturated_sum(level, spike);
            *time = now;
        }
    }
    free(sum->steps);
    sum->steps = NULL;
    sum->count = sum->capacity = 0;
    return peak;
}
