/* The socket at which the job's probes find the recorder. */
#ifndef FL_PROBE_PORT_H
#define FL_PROBE_PORT_H
#include <stdbool.h>
#include <sys/types.h>

#include "recording/ring.h"

/* Of a port that several tasks use, each with a token of its own. */
struct fl_port_sharing {
    bool (*is_invited)(void *context, uint64_t token);
    /* Is shown each descriptor that a later recorder would need. */
    void (*deposit)(void *context, const struct fl_handover *handover, pid_t pid, int file);
    void *context;
};

struct fl_probe_port {
    int socket; /* listening, non-blocking and close-on-exec; -1 if there is none */
    uint64_t token;
    enum fl_ring_clock clock;
    enum fl_stack_depth stacks; /* for whoever opened it to set */
    uint64_t opened_ticks;      /* with `opened_at`, the first point of the clock's calibration */
    int64_t opened_at;
    char address[32];
    const struct fl_port_sharing *sharing; /* or NULL */
};

/* 0 or -errno. */
int fl_probe_port_open(struct fl_probe_port *port);
/* The same at an address that others have agreed on. */
int fl_probe_port_open_at(struct fl_probe_port *port, const char *name);
/* Makes the caller the peer that probes see, and so the one that they allow to trace them. */
void fl_probe_port_claim(const struct fl_probe_port *port);

struct fl_probe_setting {
    char text[128];
};
/* The value of FL_PROBE_VARIABLE, for a recorder that samples every `interval`. It times the
 * clock since the port was opened, and waits if that was less than 200 microseconds ago. */
struct fl_probe_setting fl_probe_port_setting(const struct fl_probe_port *port, int64_t interval);
#endif
