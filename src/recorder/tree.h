/* The set of processes that are the job: who joins it, and how each ends. */
#ifndef FL_TREE_H
#define FL_TREE_H
#include "recorder/member.h"
#include "recorder/recorder.h"
#include "sources/new_pids.h"

struct fl_tree {
    struct fl_session *session;
    struct fl_member **members; /* by pid; those that have ended stay until swept */
    size_t count, capacity;
    struct fl_member *root;
    bool visible; /* /proc shows our pid namespace */
    int events;   /* an epoll set that gets each member's pidfd, tagged with its pid */
    struct fl_new_pids new_pids;
    int64_t identities_due; /* for identity.c */
    pid_t self;
    pid_t adopter; /* the supervisor, which inherits the job's orphans; or 0 */
    const struct fl_helpers *helpers;

    /* Left for others to read and reset. */
    bool violent_death;     /* a member was killed, or ended in a way that we did not see */
    int64_t descendant_hwm; /* from wait4: the largest RSS of some process, perhaps unseen */
    int64_t seen_faults;    /* of ended members, as far as their memory was read */
    int64_t reaped_cpu;     /* of members that the supervisor reaped, with their descendants */
};

void fl_tree_open(struct fl_tree *tree, struct fl_session *session, int events,
                  const struct fl_recorder_options *options);
/* Records the totals of members that still run. */
void fl_tree_close(struct fl_tree *tree);

/* Starts with a process that was just launched as `command`. */
void fl_tree_start(struct fl_tree *tree, pid_t root, const char *command);
/* Starts with a running process and all its descendants. False if it can't be read. */
bool fl_tree_attach(struct fl_tree *tree, pid_t root);

struct fl_member *fl_tree_find(const struct fl_tree *tree, pid_t pid);
void fl_tree_discover(struct fl_tree *tree);
void fl_tree_sample(struct fl_tree *tree, int64_t now, bool thorough);
/* For a pidfd that became readable. */
void fl_tree_check_exit(struct fl_tree *tree, pid_t pid);
void fl_tree_reaped(struct fl_tree *tree, const struct fl_message *message);
/* Forgets members that ended a while ago. */
void fl_tree_sweep(struct fl_tree *tree, int64_t now);
#endif
