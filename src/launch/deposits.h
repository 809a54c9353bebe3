/* The memory that a task's probes have handed over. They keep no descriptor for it, so the
 * supervisor does, and gives it to the next recorder if one dies. */
#ifndef FL_DEPOSITS_H
#define FL_DEPOSITS_H
#include "recorder/recorder.h"

enum {
    FL_MAX_DEPOSITS = 512
};

struct fl_deposits {
    size_t count;
    size_t sent; /* so many of the first are known to the present recorder */
    int64_t swept_at;
    struct fl_deposit {
        struct fl_handover handover;
        pid_t pid;
        int file;
    } items[FL_MAX_DEPOSITS]; /* oldest first, so a page comes before its rings */
};

/* Takes *file if there is room. */
void fl_deposits_keep(struct fl_deposits *deposits, const struct fl_message *message, int *file);
/* Sends those that the socket takes, of the ones that have not been sent. */
void fl_deposits_send(struct fl_deposits *deposits, int socket);
/* Frees the memory of processes that have ended, if that is due. */
void fl_deposits_tend(struct fl_deposits *deposits);
int64_t fl_deposits_deadline(const struct fl_deposits *deposits);
void fl_deposits_clear(struct fl_deposits *deposits);
#endif
