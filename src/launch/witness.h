/* The kernel does not say whether a signal was sent to one process or to many. The witness is an
 * idle member of the job's process group: a signal that reached it has reached the job too. It
 * also watches a stopped job for the supervisor, which is then stopped itself. */
#ifndef FL_WITNESS_H
#define FL_WITNESS_H
#include "recorder/recorder.h"

struct fl_signal {
    int number, code;
    pid_t sender;
};

struct fl_witness {
    pid_t pid;           /* 0 if there is none */
    int socket;          /* readable when there is a report; or -1 */
    unsigned unanswered; /* pings */
};

/* 0 or -errno. Without a witness the other calls do nothing. */
int fl_witness_start(struct fl_witness *witness, struct fl_helpers *helpers, char *const *argv);

/* Takes the next signal that the witness got; false if there is none for now. */
bool fl_witness_next(struct fl_witness *witness, struct fl_signal *signal);

/* Asks the witness to report all it has got so far; `unanswered` falls to 0 once that is taken. */
void fl_witness_ping(struct fl_witness *witness);

/* Has SIGCONT sent to this process whenever `job` is not stopped. 0 ends that. */
void fl_witness_watch(struct fl_witness *witness, pid_t job);

/* Makes the witness exit. */
void fl_witness_dismiss(struct fl_witness *witness);
#endif
