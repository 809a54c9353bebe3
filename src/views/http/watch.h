/* Keeps a view of a run that may be growing. A thread of its own opens and analyses the run again,
 * only when asked, and rests long enough to take a bounded share of a core. */
#ifndef FL_HTTP_WATCH_H
#define FL_HTTP_WATCH_H
#include "views/documents/documents.h"

struct fl_watch;

struct fl_opener {
    /* The run as it is now, or NULL. `before` is the last that was opened, or NULL. */
    struct fl_reader *(*open)(void *context, const struct fl_run_info *before);
    void *context;
};

struct fl_sight {
    struct fl_view *view; /* NULL if the run could not be opened yet */
    int64_t taken;        /* by fl_now; later changes are not in it */
    bool fresher_soon;    /* it is stale, and the next is worth waiting for */
};

/* Takes over `first`, which may be NULL. NULL if it could not start. */
struct fl_watch *fl_watch_start(struct fl_opener opener, struct fl_reader *first);
/* An eventfd that is written whenever there is a new sight. */
int fl_watch_news(const struct fl_watch *watch);

/* The newest view, valid until the next call. Asks for another if it lacks changes from before
 * `wanted`. */
struct fl_sight fl_watch_look(struct fl_watch *watch, int64_t wanted);
/* Asks for a view from after `wanted`, and ends all resting. */
void fl_watch_hurry(struct fl_watch *watch, int64_t wanted);
/* Has the next view answer this before it is shown, so that nobody waits for what it keeps. That is
 * done only for a document which has at some time `kept` something. */
void fl_watch_expect(struct fl_watch *watch, const struct fl_document *document,
                     const struct fl_query *query, bool kept);
#endif
