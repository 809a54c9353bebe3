/* Gets each signal to the job exactly once. The job shares the supervisor's process group, so
 * most signals reach it directly; only those that the witness did not get are forwarded. */
#ifndef FL_SIGNALS_H
#define FL_SIGNALS_H
#include <signal.h>

#include "launch/witness.h"

enum {
    FL_MAX_HELD_SIGNALS = 256,
    FL_MAX_SIGHTINGS = 64
};

struct fl_held_signal {
    struct fl_signal signal;
    union sigval value;
    int64_t time;
    bool before_job; /* the job cannot have got it, whatever the witness says */
    bool from_orphan;
    bool witnessed;
};

/* A signal that the witness got. */
struct fl_sighting {
    struct fl_signal signal;
    int64_t expiry;
};

struct fl_signals {
    int fd; /* readable when a signal has come */
    struct fl_witness witness;
    pid_t job; /* 0 before it starts and after it ends */

    /* Told at once of each signal from another process or the terminal. A `repeat` is one whose
     * like is still held. */
    void (*on_arrival)(void *context, const struct fl_signal *signal, int64_t time, bool repeat);
    void *context;

    sigset_t original_mask;
    struct sigaction original_sigchld;
    struct fl_held_signal held[FL_MAX_HELD_SIGNALS]; /* oldest first */
    size_t held_count;
    struct fl_sighting sightings[FL_MAX_SIGHTINGS]; /* a ring */
    size_t sighting_count;
};

/* Blocks every signal and opens `fd`. 0 or -errno. */
int fl_signals_capture(struct fl_signals *signals);
/* In the job: brings back the mask and dispositions that floodline was started with. */
void fl_signals_restore(const struct fl_signals *signals);

/* Takes in the signals that have come to this process and to the witness. */
void fl_signals_collect(struct fl_signals *signals);
/* When the oldest held signal is due, or FL_NEVER. */
int64_t fl_signals_deadline(const struct fl_signals *signals);
/* Forwards or drops the held signals that are due by `time`. */
void fl_signals_settle(struct fl_signals *signals, int64_t time);

/* Takes a signal's default action. Returns if that is to stop, once continued, and in pid 1. */
void fl_take_default_action(int number);
#endif
