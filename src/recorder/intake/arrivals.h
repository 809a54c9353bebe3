/* The intake's state, and its first half: what is done with each thing that a probe hands over. */
#ifndef FL_ARRIVALS_H
#define FL_ARRIVALS_H
#include "recorder/background.h"
#include "recorder/intake/rota.h"

struct fl_intake {
    struct fl_lodging lodging;
    struct fl_handovers handovers;
    struct fl_tree *tree;
    struct fl_background *inquiries;
    uint64_t tag;

    struct fl_guest **guests; /* oldest first */
    size_t guest_count, guest_capacity;
    struct fl_rota rota;

    bool listening;      /* epoll will tell us of the next connection */
    bool newcomers;      /* whose environments are yet to be asked for */
    int64_t heard_until; /* every handover made before this has been taken */
    int64_t next_batch;  /* while not listening */
    int64_t due, now;
};

/* As fl_handovers_open. */
bool fl_arrivals_open(struct fl_intake *intake, const struct fl_probe_port *port);
/* No more is taken from its rings than they hold now. */
void fl_guest_end(struct fl_guest *guest);
#endif
