/* The parts of the importer. Each takes events into the log, and at the end gives the chosen run's
 * to the import. */
#ifndef FL_GPUFL_PARTS_H
#define FL_GPUFL_PARTS_H
#include "base/error.h"
#include "formats/gpufl/names.h"

typedef void fl_gpufl_taker(struct fl_gpufl_log *log, const struct fl_gpufl_event *event);

/* events.c */
bool fl_gpufl_is_event(const struct fl_json_value *record);
void fl_gpufl_take_record(struct fl_gpufl_log *log, const struct fl_json_value *record);
/* Counts something of the current session that has no place in the data model. */
void fl_gpufl_pass_over(struct fl_gpufl_log *log, const char *what);
void fl_gpufl_note_passed_over(struct fl_gpufl_log *log);

/* sessions.c. The first makes the event's session the current one; false if memory ran out. */
bool fl_gpufl_enter_session(struct fl_gpufl_log *log, const struct fl_gpufl_event *event,
                            bool starts);
fl_gpufl_taker fl_gpufl_take_start, fl_gpufl_take_shutdown;

/* runs.c: gives tracks to the sessions of the run that is wanted. */
int fl_gpufl_choose_run(struct fl_gpufl_log *log, const char *path, struct fl_error *error);

/* gpus.c. gpufl numbers GPUs as the vendor's tools do in readings, and as the job does in work. */
struct fl_gpufl_gpu {
    uint32_t name, uuid, vendor, architecture;
    int64_t total;
    uint32_t device; /* its index plus 1 */
    bool seen;
};
/* `device` is an object that describes it, or NULL. */
struct fl_gpufl_gpu *fl_gpufl_meet_gpu(struct fl_gpufl_log *log, int64_t number, bool is_ordinal,
                                       const struct fl_json_value *device);
/* All that is known of it. If *number is unknown and the session has one GPU, it becomes that. */
struct fl_gpufl_gpu fl_gpufl_gpu(struct fl_gpufl_log *log, uint32_t session, int64_t *number,
                                 bool is_ordinal);
/* Processes of one host share the tracks of its GPUs. */
struct fl_gpufl_device {
    uint32_t track;
    int64_t total, used;
    bool idle; /* the run's work was all on others */
};
/* For a GPU that the session has readings of. NULL if memory ran out. */
struct fl_gpufl_device *fl_gpufl_device(struct fl_gpufl_log *log, uint32_t session, int64_t number);

/* readings.c. The first two take what an event of any type carries. */
void fl_gpufl_take_host(struct fl_gpufl_log *log, const struct fl_gpufl_event *event, int64_t time);
void fl_gpufl_take_gpus(struct fl_gpufl_log *log, const struct fl_gpufl_event *event, int64_t time);
static inline void fl_gpufl_take_readings(struct fl_gpufl_log *log,
                                          const struct fl_gpufl_event *event, int64_t time)
{
    fl_gpufl_take_host(log, event, time);
    fl_gpufl_take_gpus(log, event, time);
}
fl_gpufl_taker fl_gpufl_take_sample, fl_gpufl_take_host_row, fl_gpufl_take_gpu_row;
void fl_gpufl_give_readings(struct fl_gpufl_log *log);

/* scopes.c */
fl_gpufl_taker fl_gpufl_take_scope_begin, fl_gpufl_take_scope_end, fl_gpufl_take_scope_row,
    fl_gpufl_take_range;
void fl_gpufl_give_scopes(struct fl_gpufl_log *log);

/* work.c and streams.c */
fl_gpufl_taker fl_gpufl_take_kernel, fl_gpufl_take_kernel_start, fl_gpufl_take_kernel_end,
    fl_gpufl_take_kernel_detail, fl_gpufl_take_copy, fl_gpufl_take_memset, fl_gpufl_take_allocation;
void fl_gpufl_find_working_gpus(struct fl_gpufl_log *log);
void fl_gpufl_give_work(struct fl_gpufl_log *log);

/* recorded.c. Of any other type, it takes only the time. */
fl_gpufl_taker fl_gpufl_take_recorded;
void fl_gpufl_give_recorded(struct fl_gpufl_log *log);

/* gpu_samples.c */
fl_gpufl_taker fl_gpufl_take_gpu_sample;
void fl_gpufl_give_gpu_samples(struct fl_gpufl_log *log);
#endif
