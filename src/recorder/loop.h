/* The recorder at work: ticks, events and commits. recorder.c sets it up and closes it. */
#ifndef FL_RECORDER_LOOP_H
#define FL_RECORDER_LOOP_H
#include "recorder/alerts/alerts.h"
#include "recorder/clock_watch.h"
#include "recorder/shipper.h"
#include "recorder/tasks.h"

/* Tags in the epoll set. Anything lower is the pid of a member that has ended. */
enum {
    TICK = INT32_MAX - 16,
    TASKS,
    STOP,
    CALLER,
    PROBES,
    SYMBOLS,
    DEVICES,
    KERNEL_LOG
};

struct recorder {
    const struct fl_recorder_options *options;
    struct fl_session session;
    struct fl_sampler sampler;
    struct fl_alerts alerts;
    struct fl_output_log *output;
    struct fl_tasks tasks;
    struct fl_shipper *shipper;
    struct fl_clock_watch *clocks;
    int events, timer;
    int64_t ticks_per_sample, ticks, last_commit, last_settling;
    bool output_waiting, output_held, ticked, done;
};

void fl_recorder_start_ticking(struct recorder *recorder);
/* Returns when the job has ended, or the recorder is told to stop. */
void fl_recorder_loop(struct recorder *recorder);
#endif
