/* The supervisor's side of the receiver. Without one, all of these do nothing. */
#ifndef FL_RECEIVER_LINK_H
#define FL_RECEIVER_LINK_H
#include <poll.h>
#include <stdbool.h>
#include <sys/types.h>

struct fl_supervisor;

struct fl_receiver_link {
    bool open, ready, finishing;
    int socket;
    pid_t session; /* of the receiver and its remote shells; or 0 */
    struct fl_secret_prints
        *secrets; /* that the recorder adds to and the receiver sends; or NULL */
};

/* Before the recorder starts. */
void fl_nodes_prepare(struct fl_supervisor *supervisor);
/* Starts the receiver, marks our environment, and waits a moment for the nodes. */
void fl_nodes_start(struct fl_supervisor *supervisor);
struct pollfd fl_nodes_watched(const struct fl_supervisor *supervisor);
/* Passes what the receiver says to the recorder and the user. */
void fl_nodes_tend(struct fl_supervisor *supervisor);
/* Reaps a child that has ended, if it is a remote shell that the receiver left behind. */
bool fl_nodes_reap(const struct fl_supervisor *supervisor, pid_t pid);
/* Waits for the nodes' last data. */
void fl_nodes_finish(struct fl_supervisor *supervisor);
/* Ends the agents and removes every stream, for a job that never started. */
void fl_nodes_discard(struct fl_supervisor *supervisor);
#endif
