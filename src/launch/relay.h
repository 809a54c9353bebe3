/* A relay is a process that gives the recorder a copy of one destination's output. The job never
 * waits for the recorder through it, and it outlives both recorder and supervisor. */
#ifndef FL_RELAY_H
#define FL_RELAY_H
#include "base/buffer.h"
#include "base/clock.h"
#include "launch/pty.h"
#include "recording/output_ring.h"

/* A notice waits this long for the job to end its line. A progress bar never does. */
#define FL_LINE_END_PATIENCE (250 * FL_MILLISECOND)

enum {
    FL_NOTICE_COLUMNS = 1000,
    FL_NOTICE_MAX = 8192,
    FL_RELAY_PIPE_SIZE = 256 * 1024 /* larger pipes soon use up a user's quota */
};

struct fl_relay {
    enum fl_relay_kind {
        FL_RELAY_PIPE,     /* the job writes to a pipe */
        FL_RELAY_TERMINAL, /* the job writes to a pseudo-terminal */
        FL_RELAY_FILE,     /* the job writes to its own file, which the relay only reads */
    } kind;
    int source;      /* non-blocking */
    int destination; /* -1 for a file */
    /* The supervisor sends a byte to have all output so far passed on. The relay sends an int: 0
     * when that is done, or the -errno of its first failed write. Anything longer than a byte is a
     * notice: a line of ours for the destination. */
    int control;
    int wake;         /* the recorder's */
    bool shares_pipe; /* the destination is one that other tasks may write to */
    bool unwatched;   /* a file is polled, which leaves the user's inotify instances to the job */
    struct fl_output_ring *ring;
    struct fl_pty pty;
};

/* Copies source to destination until either closes. */
void fl_relay_copy(struct fl_relay *relay);
/* Follows a file from the source's offset until the recorder ends. */
void fl_relay_tail(struct fl_relay *relay);

/* For those two: */
void fl_relay_publish(struct fl_relay *relay, size_t len);
void fl_relay_wake_recorder(struct fl_relay *relay);
/* Reads `control` once it is readable. True for a request to catch up; a notice is appended to
 * `notices`, which may be NULL. */
bool fl_relay_take_request(struct fl_relay *relay, struct fl_buffer *notices);
void fl_relay_answer(struct fl_relay *relay, int result);
#endif
