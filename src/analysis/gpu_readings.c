/* The peaks, means and faults of each GPU, in bounded memory however long the run. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "analysis/facts.h"
#include "base/array.h"
#include "base/clock.h"
#include "recording/schema.h"
#include "recording/summary.h"

/* After this, or a few intervals, a reading says nothing more: the driver may have hung. */
#define LONGEST_HOLD (15 * FL_SECOND)
#define HELD_INTERVALS 3
#define NARROWEST_CELL (100 * FL_MILLISECOND)
#define SMALLEST_CONTEXT (64 * FL_MIB)
/* Recorders on one host each note a fault. */
#define SAME_FAULT (2 * FL_SECOND)

enum {
    MEANS = sizeof(struct fl_gpu_stretch) / sizeof(struct fl_mean)
};

union cell {
    struct fl_gpu_stretch stretch;
    struct fl_mean means[MEANS];
};

struct fl_gpu_timeline {
    int64_t width, longest_hold, thinned_until;
    int64_t means_until; /* the rows up to then are extremes */
    union cell held;     /* the last reading, as if for one second */
    union cell cells[FL_GPU_CELLS];
};

struct fl_gpu_timeline *fl_gpu_timeline_new(const struct fl_node *node)
{
    struct fl_gpu_timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline)
        return NULL;
    timeline->width = fl_max(fl_max(node->stream->last_time, 0) / FL_GPU_CELLS + 1, NARROWEST_CELL);
    timeline->longest_hold =
        fl_max(LONGEST_HOLD, HELD_INTERVALS * fl_min(node->interval, INT64_MAX / 8));
    timeline->thinned_until = fl_max(node->stream->thinned_until, 0);
    timeline->means_until = INT64_MIN;
    return timeline;
}

static void add_cell(union cell *restrict sum, const union cell *restrict part, double times)
{
#pragma GCC unroll 16
    for (size_t i = 0; i < MEANS; i++) {
        sum->means[i].sum += part->means[i].sum * times;
        sum->means[i].seconds += part->means[i].seconds * times;
    }
}

static void hold(struct fl_gpu_timeline *timeline, int64_t from, int64_t to)
{
    if (from < timeline->thinned_until)
        return;
    int64_t cell = from / timeline->width;
    if (cell < FL_GPU_CELLS)
        to = fl_min(to, from + timeline->longest_hold);
    for (; from < to && cell < FL_GPU_CELLS; cell++) {
        int64_t end = fl_min(to, (cell + 1) * timeline->width);
        add_cell(&timeline->cells[cell], &timeline->held, fl_seconds(end - from));
        from = end;
    }
}

static struct fl_mean one(int64_t value)
{
    return value < 0 ? (struct fl_mean){ 0, 0 } : (struct fl_mean){ (double)value, 1 };
}

static struct fl_gpu_stretch as_stretch(const int64_t *row)
{
    struct fl_gpu_stretch stretch = {
        .used = one(row[FL_DEVICE_USED]),
        .busy = one(row[FL_DEVICE_BUSY]),
        .memory_busy = one(row[FL_DEVICE_MEMORY_BUSY]),
        .power = one(row[FL_DEVICE_POWER]),
        .pcie_received = one(row[FL_DEVICE_PCIE_RECEIVED]),
        .pcie_sent = one(row[FL_DEVICE_PCIE_SENT]),
    };
    int64_t reasons = row[FL_DEVICE_THROTTLE];
    if (row[FL_DEVICE_BUSY] >= 0 && row[FL_DEVICE_BUSY] < FL_WORKING_PERCENT)
        return stretch;
    stretch.clock = one(row[FL_DEVICE_CORE_CLOCK]);
    if (reasons < 0)
        return stretch;
    bool faulted = reasons & (FL_THROTTLE_THERMAL | FL_THROTTLE_HARDWARE | FL_THROTTLE_POWER_BRAKE);
    bool capped = !faulted && reasons & FL_THROTTLE_POWER_CAP;
    stretch.overheated = one((reasons & FL_THROTTLE_THERMAL) != 0);
    stretch.slowed = one((reasons & FL_THROTTLE_HARDWARE) != 0);
    stretch.braked = one((reasons & FL_THROTTLE_POWER_BRAKE) != 0);
    stretch.capped = one(capped);
    stretch.faulted = one(faulted);
    *(faulted  ? &stretch.faulted_clock
      : capped ? &stretch.capped_clock
               : &stretch.free_clock) = stretch.clock;
    return stretch;
}

static int64_t sound(int64_t value)
{
    return value >= 0 && value < INT64_MAX / 4 ? value : FL_UNKNOWN;
}

static void raise_peak(int64_t *peak, const int64_t *values, size_t count)
{
    uint64_t most = 0; /* plus 1 */
    for (size_t i = 0; values && i < count; i++)
        if ((uint64_t)values[i] < INT64_MAX / 4 && (uint64_t)values[i] >= most)
            most = (uint64_t)values[i] + 1;
    if (most)
        *peak = fl_max(*peak, (int64_t)most - 1);
}

static void take_peaks(struct fl_gpu *gpu, const int64_t *const *columns, size_t count)
{
    raise_peak(&gpu->peak_used, columns[FL_DEVICE_USED], count);
    raise_peak(&gpu->peak_job, columns[FL_DEVICE_JOB], count);
    raise_peak(&gpu->peak_others, columns[FL_DEVICE_OTHERS], count);
    raise_peak(&gpu->peak_unattributed, columns[FL_DEVICE_UNATTRIBUTED], count);
    raise_peak(&gpu->peak_processes, columns[FL_DEVICE_PROCESSES], count);
    raise_peak(&gpu->peak_busy, columns[FL_DEVICE_BUSY], count);
    raise_peak(&gpu->peak_temperature, columns[FL_DEVICE_TEMPERATURE], count);
    raise_peak(&gpu->peak_power, columns[FL_DEVICE_POWER], count);
    raise_peak(&gpu->peak_clock, columns[FL_DEVICE_CORE_CLOCK], count);
    raise_peak(&gpu->peak_memory_clock, columns[FL_DEVICE_MEMORY_CLOCK], count);
    const int64_t *limits = columns[FL_DEVICE_POWER_LIMIT];
    while (limits && count && sound(limits[count - 1]) == FL_UNKNOWN)
        count--;
    if (limits && count)
        gpu->power_limit = limits[count - 1];
}

static void take_reading(struct fl_gpu *gpu, int64_t time, const int64_t *row)
{
    int64_t used = row[FL_DEVICE_USED];
    if (used >= 0) {
        int64_t unowned = used - fl_max(row[FL_DEVICE_OTHERS], 0);
        gpu->first_unowned = fl_or(gpu->first_unowned, unowned);
        if (unowned - SMALLEST_CONTEXT >= gpu->first_unowned)
            gpu->rose = fl_or(gpu->rose, time);
        if (unowned + SMALLEST_CONTEXT <= gpu->last_unowned)
            gpu->fell = time;
        gpu->last_unowned = unowned;
    }
    hold(gpu->timeline, gpu->last_time, time);
    gpu->timeline->held.stretch = as_stretch(row);
    gpu->last_time = time;
}

static void take_device_rows(struct fl_gpu *gpu, const struct fl_rows *rows, bool means)
{
    static const uint8_t in_readings[] = {
        FL_DEVICE_USED,          FL_DEVICE_OTHERS,    FL_DEVICE_BUSY,
        FL_DEVICE_MEMORY_BUSY,   FL_DEVICE_POWER,     FL_DEVICE_THROTTLE,
        FL_DEVICE_PCIE_RECEIVED, FL_DEVICE_PCIE_SENT, FL_DEVICE_CORE_CLOCK,
    };
    const int64_t *columns[FL_DEVICE_COLUMNS];
    int64_t row[FL_DEVICE_COLUMNS];
    for (size_t c = 0; c < FL_DEVICE_COLUMNS; c++) {
        columns[c] = fl_rows_column(rows, fl_device_layout.columns[c].name);
        row[c] = FL_UNKNOWN;
    }
    if (!means)
        take_peaks(gpu, columns, rows->count);
    if (rows->track != gpu->device || rows->times[rows->count - 1] <= gpu->timeline->means_until)
        return;
    if (means)
        gpu->timeline->means_until = rows->times[rows->count - 1];
    for (size_t i = 0; i < rows->count; i++) {
#pragma GCC unroll 16
        for (size_t c = 0; c < FL_COUNT(in_readings); c++)
            if (columns[in_readings[c]])
                row[in_readings[c]] = sound(columns[in_readings[c]][i]);
        take_reading(gpu, rows->times[i], row);
    }
}

static void take_allocator_rows(struct fl_gpu_holder *holder, const struct fl_rows *rows)
{
    holder->peak_allocated = fl_rows_highest(rows, "allocated", holder->peak_allocated);
    holder->peak_allocated = fl_rows_highest(rows, "peak", holder->peak_allocated);
    holder->peak_reserved = fl_rows_highest(rows, "reserved", holder->peak_reserved);
    holder->retries = fl_rows_highest(rows, "retries", holder->retries);
    holder->ooms = fl_rows_highest(rows, "ooms", holder->ooms);
    holder->peak_active = fl_rows_highest(rows, "active", holder->peak_active);
    holder->peak_inactive = fl_rows_highest(rows, "inactive", holder->peak_inactive);
}

static void take_use_rows(struct fl_gpu_holder *holder, const struct fl_rows *rows)
{
    const int64_t *used = fl_rows_column(rows, "used");
    for (size_t i = 0; used && i < rows->count; i++) {
        if (used[i] > holder->last_used)
            holder->last_rise = rows->times[i];
        else if (used[i] < holder->last_used && !holder->first_fall)
            holder->first_fall = rows->times[i];
        holder->last_used = used[i];
        holder->peak_used = fl_max(holder->peak_used, used[i]);
    }
}

void fl_gpus_take_rows(struct fl_gpus *gpus, const struct fl_rows *rows)
{
    if (!fl_gpu_of(gpus, rows->track))
        return;
    struct fl_gpu_slot slot = gpus->slots[rows->track->index];
    if (!slot.holder) {
        if (strcmp(rows->layout->name, "device") == 0)
            take_device_rows(slot.gpu, rows, false);
        return;
    }
    slot.holder->since = fl_min(fl_or(slot.holder->since, INT64_MAX), rows->times[0]);
    if (strcmp(rows->layout->name, "device_use") == 0)
        take_use_rows(slot.holder, rows);
    else if (strcmp(rows->layout->name, "allocator") == 0)
        take_allocator_rows(slot.holder, rows);
}

void fl_gpus_take_means(struct fl_gpus *gpus, const struct fl_rows *rows)
{
    if (fl_gpu_of(gpus, rows->track) && !gpus->slots[rows->track->index].holder)
        take_device_rows(gpus->slots[rows->track->index].gpu, rows, true);
}

void fl_gpus_take_mark(struct fl_gpus *gpus, const struct fl_mark *mark)
{
    if (!fl_gpu_of(gpus, mark->track) || strcmp(mark->name, "gpu_fault") != 0)
        return;
    struct fl_gpu *gpu = gpus->slots[mark->track->index].gpu;
    int64_t xid = fl_max(fl_attrs_number(mark->attrs, "xid"), FL_GPU_LOST);
    size_t at = 0;
    while (at < gpu->fault_count && gpu->faults[at].xid != xid)
        at++;
    if (at == gpu->fault_count) {
        /* The first kinds tell the cause, and the last the outcome. */
        at = at < FL_GPU_FAULT_KINDS ? gpu->fault_count++ : at - 1;
        gpu->faults[at] = (struct fl_gpu_fault_facts){ xid, mark->time, mark->time, 1 };
    } else if (mark->track == gpu->device || mark->time > gpu->faults[at].last + SAME_FAULT) {
        gpu->faults[at].count += mark->time > gpu->faults[at].last;
        gpu->faults[at].last = fl_max(gpu->faults[at].last, mark->time);
    }
}

struct fl_gpu_stretch fl_gpu_between(const struct fl_gpu *gpu, int64_t from, int64_t to)
{
    union cell sum = { 0 };
    for (int64_t i = 0; gpu->timeline && i < FL_GPU_CELLS; i++) {
        int64_t middle = i * gpu->timeline->width + gpu->timeline->width / 2;
        if (middle >= from && middle < to)
            add_cell(&sum, &gpu->timeline->cells[i], 1);
    }
    return sum.stretch;
}

struct fl_gpu_stretch fl_gpu_overall(const struct fl_gpu *gpu)
{
    struct fl_gpu_stretch stretch = fl_gpu_between(gpu, gpu->taken, fl_or(gpu->left, INT64_MAX));
    bool empty = stretch.used.seconds + stretch.busy.seconds <= 0;
    return empty && gpu->timeline ? gpu->timeline->held.stretch : stretch;
}

bool fl_gpu_was_lost(const struct fl_gpu *gpu)
{
    for (size_t i = 0; i < gpu->fault_count; i++)
        if (gpu->faults[i].xid == FL_GPU_LOST)
            return true;
    return false;
}

int64_t fl_mean_of(struct fl_mean mean)
{
    return mean.seconds > 0 ? llround(mean.sum / mean.seconds) : FL_UNKNOWN;
}
