/* The helper that follows the recording as it grows. The job and the recorder never wait for it,
 * and it dies with whoever started it. */
#ifndef FL_FOLLOWER_LINK_H
#define FL_FOLLOWER_LINK_H
#include "recorder/recorder.h"

struct fl_supervisor;

/* It gets one of these for the start, if there was one, and one for the end. */
struct fl_follower_news {
    pid_t pid;  /* that has started; 0 for the end */
    int status; /* as from wait; or -1 */
};

struct fl_follower_plan {
    const int *keep; /* its descriptors beside stdout and stderr, which only it keeps */
    size_t keep_count;
    int (*follow)(const void *context, const struct fl_folder *folder, int socket);
    const void *context;
    bool decides; /* its exit status is ours */
};

enum {
    FL_FOLLOWER_MOST_KEPT = 64
};

struct fl_follower_link {
    pid_t pid; /* 0 if none runs */
    int socket;
    int status; /* what `follow` returned; 1 if it did not */
};

/* 0 or -errno. */
int fl_follower_fork(struct fl_follower_link *link, const struct fl_follower_plan *plan,
                     const struct fl_folder *folder, struct fl_helpers *helpers);
/* These two do nothing if none runs. */
void fl_follower_tell(const struct fl_follower_link *link, struct fl_follower_news news);
void fl_follower_signal(const struct fl_follower_link *link, int signal);
/* Takes note of its end. Unless it returned, *error says what to tell the user, and this fails. */
int fl_follower_ended(struct fl_follower_link *link, int wait_status, const char *recording,
                      struct fl_error *error);

/* Tells it of the end and waits for it, though not for ever. */
void fl_follower_finish(struct fl_supervisor *supervisor, bool readable);
#endif
