/* The supervisor's side of the job's output: one channel, with a relay, per destination. */
#ifndef FL_CONSOLE_H
#define FL_CONSOLE_H
#include "launch/relay.h"
#include "recorder/task_page.h"

struct fl_channel {
    const char *name;
    int first_fd, last_fd; /* which of the job's stdout and stderr it carries */
    int job_end;           /* what the job gets in their place, or -1 to leave them */
    struct fl_relay relay; /* its descriptors are held here too, for a successor */
    pid_t pid;             /* of the relay; 0 if none runs */
    int64_t next_start;    /* the earliest time for a successor */
    int control;           /* our end of the relay's; or -1 */
    unsigned unanswered;   /* requests to catch up */
};

struct fl_console {
    struct fl_helpers *helpers;
    const struct fl_task_memory *task; /* that holds the rings, for a wrapped task; or NULL */
    int64_t tasks;                     /* on this host, as far as it can tell */
    bool diverted;                     /* the job's stderr goes to another place than ours */
    struct fl_channel channels[FL_MAX_CONSOLES];
    size_t count;
};

/* Makes channels for stdout and stderr, or if `merged` one to stdout for both. One that can't have
 * a channel is left as it is. */
void fl_console_open(struct fl_console *console, bool merged);
/* Starts the relays, which borrow the recorder's `wake` pipe; with -1, closes the channels. */
void fl_console_start(struct fl_console *console, int wake);
/* In the job: puts the channels in place of stdout and stderr. */
void fl_console_redirect(const struct fl_console *console);
/* In the supervisor, once the job has its ends. */
void fl_console_close_job_ends(struct fl_console *console);

/* Reads the relays' answers and replaces killed relays. */
void fl_console_tend(struct fl_console *console);
/* When fl_console_tend has work that no `control` announces, or FL_NEVER. */
int64_t fl_console_deadline(const struct fl_console *console);
/* Takes note of a helper's end, in case it was a relay. */
void fl_console_reaped(struct fl_console *console, pid_t pid, int status);

/* Asks the relays to pass on all output so far. */
void fl_console_sync(struct fl_console *console);
bool fl_console_delivered(const struct fl_console *console); /* to the destinations */
bool fl_console_synced(const struct fl_console *console);    /* and, from files, to the rings */
/* How many relays still carry output, and so may outlive the supervisor. */
size_t fl_console_carriers(const struct fl_console *console);

/* Copies the real terminals' sizes. True if one has changed. */
bool fl_console_resize(struct fl_console *console);
#endif
