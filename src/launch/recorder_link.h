/* The supervisor's side of the recorder: starts or joins it and talks to it without ever waiting.
 */
#ifndef FL_RECORDER_LINK_H
#define FL_RECORDER_LINK_H
#include "launch/deposits.h"
#include "launch/election.h"
#include "launch/notices.h"

enum {
    FL_MAX_UNSENT = 128,
    FL_VITAL_MESSAGES = 3 /* STARTED, the job's REAPED, and FINISH */
};

struct fl_recorder_link {
    struct fl_helpers *helpers;
    struct fl_notices notices;
    pid_t pid;       /* 0 if none runs, or it is shared */
    int socket;      /* -1 once the recorder has finished or died */
    int wake;        /* the relays' end of its pipe; -1 if it never started */
    int64_t died_at; /* if it ended without finishing, and has no successor; else 0 */
    bool ready, finished, warned;

    /* For a recorder that tasks share: */
    bool shared;
    pid_t shared_pid;   /* valid while it is ready and the socket is open */
    bool closing;       /* its stream, as this is the last task on the host */
    bool others_remain; /* another task on the host will speak for the recording */
    bool awaited;       /* it was ready before the command started */
    int64_t next_try;   /* of the election, while that is under way; else 0 */
    unsigned deaths, refusals;
    struct fl_election election;
    size_t vital_count;
    struct fl_message vital[FL_VITAL_MESSAGES]; /* which each new recorder is told again */
    struct fl_deposits deposits;

    size_t first_unsent, unsent_count;
    struct fl_message unsent[FL_MAX_UNSENT]; /* a ring */
};

/* Forks the recorder, or joins the shared one, after completing `options` with the means to reach
 * it. 0 or -errno. */
int fl_link_start(struct fl_recorder_link *link, struct fl_recorder_options *options);
/* Whether there is a recorder, or one is being elected. */
bool fl_link_is_open(const struct fl_recorder_link *link);

/* Sends now or later, in order. While the recorder is not reading, only the few `vital` messages
 * are sure to be kept. */
void fl_link_send(struct fl_recorder_link *link, const struct fl_message *message, bool vital);

/* Sends what the socket now takes, acts on the recorder's messages, and replaces a shared one. */
void fl_link_tend(struct fl_recorder_link *link);
bool fl_link_has_unsent(const struct fl_recorder_link *link);
/* When fl_link_tend has work that the socket does not announce, or FL_NEVER. */
int64_t fl_link_deadline(const struct fl_recorder_link *link);

/* Takes note of the recorder's end, with a warning if it had not finished. */
void fl_link_reaped(struct fl_recorder_link *link, int status);

/* Stops waiting for a shared recorder, which is continued in case it was stopped. */
void fl_link_leave(struct fl_recorder_link *link);
/* Kills the recorder, unless other tasks may need it; its end brings no warning. */
void fl_link_abandon(struct fl_recorder_link *link);
#endif
