/* Starts, asks and dismisses a namer. Nothing here waits for it, except the last function. */
#ifndef FL_NAMER_LINK_H
#define FL_NAMER_LINK_H
#include <stdbool.h>
#include <sys/types.h>

#include "symbols/protocol.h"

enum {
    FL_MOST_UNREAPED = 4
};

/* Start with `{ .socket = -1 }`. */
struct fl_namer_link {
    int socket; /* -1 while there is no namer */
    pid_t pid;
    pid_t unreaped[FL_MOST_UNREAPED]; /* dismissed, but perhaps stuck on a disk */
};

/* The namer is this program once more, and dies with the calling thread. False if it can't start.
 */
bool fl_namer_start(struct fl_namer_link *link, bool niced);
bool fl_namer_ask(const struct fl_namer_link *link, const struct fl_naming_request *request);

enum fl_namer_news {
    FL_NAMER_SILENT,
    FL_NAMER_NAMED, /* one frame, whose `locations` point into `answer` */
    FL_NAMER_DONE,
    FL_NAMER_DIED,
};
enum fl_namer_news fl_namer_hear(const struct fl_namer_link *link, struct fl_naming_answer *answer,
                                 struct fl_location locations[static FL_MAX_INLINED]);

/* Kills the namer if there is one. */
void fl_namer_dismiss(struct fl_namer_link *link);
/* Reaps those that have gone, and says whether any is left. */
bool fl_namer_reap(struct fl_namer_link *link);
/* Dismisses it, and waits a few milliseconds for it to go. */
void fl_namer_close(struct fl_namer_link *link);
#endif
