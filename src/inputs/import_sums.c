#include "inputs/import_sums.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/order.h"
#include "recording/schema.h"

static void write_row(struct fl_sums *sums)
{
    if (!sums->due || sums->job->has_job_rows)
        return;
    sums->due = false;
    int64_t memory = (int64_t)(sums->memory & INT64_MAX);
    int64_t high = (int64_t)((sums->memory + sums->hidden) & INT64_MAX);
    sums->hidden = 0;
    sums->peak = fl_max(sums->peak, high);
    int64_t values[FL_JOB_COLUMNS] = {
        [FL_JOB_MEMORY] = memory,
        [FL_JOB_HIGH] = high,
        [FL_JOB_PEAK] = sums->peak,
        [FL_JOB_SHMEM] = FL_UNKNOWN,
        [FL_JOB_CPU] = sums->has_cpu ? (int64_t)(sums->cpu & INT64_MAX) : FL_UNKNOWN,
        [FL_JOB_PROCESSES] = sums->processes,
        [FL_JOB_CHILD_FAULTS] = FL_UNKNOWN,
    };
    fl_writer_row(sums->writer, sums->job->written_id, &fl_job_layout, sums->time, values);
}

static void set_memory(struct fl_sums *sums, struct fl_import_track *process, int64_t memory)
{
    sums->processes += (memory != FL_UNKNOWN) - (process->memory != FL_UNKNOWN);
    sums->memory += (uint64_t)fl_or(memory, 0) - (uint64_t)fl_or(process->memory, 0);
    process->memory = memory;
}

/* Where times were rounded, as by a spreadsheet, a later reading must not hide a peak. */
static void keep_high(struct fl_sums *sums, struct fl_import_track *process, int64_t time,
                      int64_t memory)
{
    bool again = sums->due && process->high_time == time && process->memory != FL_UNKNOWN;
    if (again)
        sums->hidden -= (uint64_t)(process->high - process->memory);
    process->high = again ? fl_max(process->high, memory) : memory;
    process->high_time = time;
    sums->hidden += (uint64_t)(process->high - memory);
}

static void take_process_row(struct fl_sums *sums, struct fl_import_track *process, int64_t time,
                             const int64_t *values)
{
    if (time != sums->time)
        write_row(sums);
    process->peak_rss = fl_max(process->peak_rss, values[FL_PROCESS_RSS]);
    int64_t memory = fl_or(values[FL_PROCESS_OWN], values[FL_PROCESS_RSS]);
    if (memory >= 0) {
        keep_high(sums, process, time, memory);
        set_memory(sums, process, memory);
        sums->time = time;
        sums->due = true;
    }
    int64_t cpu;
    if (values[FL_PROCESS_CPU_USER] >= 0 &&
        !__builtin_add_overflow(values[FL_PROCESS_CPU_USER],
                                fl_max(values[FL_PROCESS_CPU_SYSTEM], 0), &cpu) &&
        cpu > process->cpu) {
        sums->cpu += (uint64_t)(cpu - fl_or(process->cpu, 0));
        sums->has_cpu = true;
        process->cpu = cpu;
    }
}

void fl_sums_take_row(struct fl_sums *sums, struct fl_import_track *track,
                      const struct fl_layout *layout, int64_t time, const int64_t *values)
{
    if (track->row_time != FL_UNKNOWN && time > track->row_time &&
        sums->gap_count < FL_GAPS_SAMPLED)
        sums->gaps[sums->gap_count++] = time - track->row_time;
    track->row_time = time;
    if (layout == &fl_process_layout && track->is_process)
        take_process_row(sums, track, time, values);
}

void fl_sums_take_exit(struct fl_sums *sums, struct fl_import_track *process)
{
    write_row(sums);
    set_memory(sums, process, FL_UNKNOWN);
}

int64_t fl_sums_finish(struct fl_sums *sums)
{
    write_row(sums);
    qsort(sums->gaps, sums->gap_count, sizeof *sums->gaps, fl_by_int64);
    return sums->gap_count ? sums->gaps[sums->gap_count / 2] : FL_UNKNOWN;
}
