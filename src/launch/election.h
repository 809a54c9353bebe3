/* Finds the recorder that the wrapped tasks on this host share, or starts it. Whoever can bind the
 * run's abstract socket is elected, and the kernel frees that name when the recorder ends. */
#ifndef FL_ELECTION_H
#define FL_ELECTION_H
#include "recorder/task_page.h"

struct fl_election {
    struct fl_recorder_options options; /* in case we win */
    int64_t expected;                   /* tasks on this host, or FL_UNKNOWN */
    struct fl_task_memory memory;
    int file;         /* of that memory */
    int wake;         /* the recorder's end of the relays' pipe; we keep it for its successor */
    uint64_t name;    /* of the socket */
    int64_t since;    /* when we began to try, or 0 */
    char stream[128]; /* of the last recorder that answered; or empty */
};

/* Makes the task's memory. `run` is the same for all who are to share. 0 or -errno. */
int fl_election_open(struct fl_election *election, char *const *argv, const char *run);
/* A socket on which we have joined, or -errno. -EAGAIN asks for another try soon. */
int fl_election_try(struct fl_election *election, struct fl_helpers *helpers);
void fl_election_close(struct fl_election *election);

struct fl_socket_name {
    char text[32];
};
struct fl_socket_name fl_election_port(const struct fl_election *election);
/* True for one task at a time, until it exits: who speaks when no recorder can say so. */
bool fl_election_claim_voice(const struct fl_election *election);
#endif
