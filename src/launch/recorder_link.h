/* The supervisor's side of the recorder: starts it and talks to it without ever waiting. */
#ifndef FL_RECORDER_LINK_H
#define FL_RECORDER_LINK_H
#include "launch/notices.h"

enum {
    FL_MAX_UNSENT = 128
};

struct fl_recorder_link {
    struct fl_helpers *helpers;
    struct fl_notices notices;
    pid_t pid;       /* 0 if none runs */
    int socket;      /* -1 once the recorder has finished or died */
    int wake;        /* the relays' end of its pipe; -1 if it never started */
    int64_t died_at; /* if it ended without finishing; else 0 */
    bool ready, finished, warned;
    struct fl_message unsent[FL_MAX_UNSENT]; /* a ring */
    size_t first_unsent, unsent_count;
};

/* Forks the recorder, after completing `options` with the means to reach it. 0 or -errno. */
int fl_link_start(struct fl_recorder_link *link, struct fl_recorder_options *options);

/* Sends now or later, in order. While the recorder is not reading, only the few `vital` messages
 * are sure to be kept. */
void fl_link_send(struct fl_recorder_link *link, const struct fl_message *message, bool vital);

/* Sends what the socket now takes, and acts on the recorder's messages. */
void fl_link_tend(struct fl_recorder_link *link);

/* Takes note of the recorder's end, with a warning if it had not finished. */
void fl_link_reaped(struct fl_recorder_link *link, int status);

/* Kills the recorder; its end brings no warning. */
void fl_link_abandon(struct fl_recorder_link *link);
#endif
