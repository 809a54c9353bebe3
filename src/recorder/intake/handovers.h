/* Takes the memory that probes hand over at the port, and maps it. Nothing here waits. */
#ifndef FL_HANDOVERS_H
#define FL_HANDOVERS_H
#include <stdbool.h>
#include <sys/types.h>

#include "recorder/intake/probe_port.h"
#include "recorder/session.h"

enum {
    FL_MAX_SILENT_PEERS = 64
};

/* A page, a heap page or a ring, with a size that suits its kind. */
struct fl_mapping {
    void *memory;
    size_t size;
    uint32_t chunk_count; /* of a ring; 0 for a page */
    bool is_heap;
    bool resumed; /* another recorder had it before */
    uint64_t image;
    pid_t pid; /* in our namespace; 0 if it has none there */
};

struct fl_handovers {
    int socket;
    int events; /* an epoll set that is readable when there is something to take */
    uint64_t token;
    const struct fl_port_sharing *sharing; /* or NULL */
    int silent[FL_MAX_SILENT_PEERS]; /* connections that have sent nothing yet, oldest first */
    size_t silent_count;
    uint64_t refused; /* handovers with the right token that were of no use; others may add to it */
    struct fl_excuse {
        pid_t pid;
        int error; /* an errno, or 0 */
    } excuse;      /* of the latest probe that had nothing to hand over */
    /* Takes over the mapping. */
    void (*receive)(void *context, const struct fl_mapping *mapping);
    /* For a process whose heap is not sampled. */
    void (*excused)(void *context, pid_t pid, const char *why);
    /* For what brings no mapping. It may take *fd, and read the message from `connection`. */
    void (*receive_other)(void *context, const struct fl_handover *handover, pid_t pid,
                          int connection, int *fd);
    void *context;
};

enum fl_handover_result {
    FL_HANDOVERS_NONE,
    FL_HANDOVERS_TAKEN,   /* all that were pending */
    FL_HANDOVERS_MORE,    /* the deadline came first */
    FL_HANDOVERS_STARVED, /* of descriptors or memory; they stay pending */
};

/* Takes over the port's socket. False if it fails; close it either way. */
bool fl_handovers_open(struct fl_handovers *handovers, const struct fl_probe_port *port,
                       void (*receive)(void *, const struct fl_mapping *), void *context);
void fl_handovers_close(struct fl_handovers *handovers);
/* `deadline` is on CLOCK_MONOTONIC. */
enum fl_handover_result fl_handovers_take(struct fl_handovers *handovers, int64_t deadline);
/* Takes what `pid` handed over to an earlier recorder. It may take *fd. */
void fl_handovers_resume(struct fl_handovers *handovers, const struct fl_handover *handover,
                         pid_t pid, int *fd);
/* Records the refusals and the excuse since the last call. */
void fl_handovers_report(struct fl_handovers *handovers, const struct fl_session *session);
/* Turns later connections away, and keeps those that are pending. */
void fl_handovers_stop(struct fl_handovers *handovers);
#endif
