/* The set of processes that are the job: who joins it, and how each ends. */
#ifndef FL_TREE_H
#define FL_TREE_H
#include "recorder/health.h"
#include "recorder/member.h"
#include "recorder/recorder.h"
#include "sources/new_pids.h"

/* A supervisor, which inherits the orphans of its command. */
struct fl_adopter {
    pid_t pid;
    const struct fl_helpers *helpers;
};

struct fl_tree {
    struct fl_session *session;
    struct fl_member **members; /* by pid; those that have ended stay until swept */
    size_t count, capacity;
    struct fl_member *root; /* of several tasks: one that runs, or else the last that ended */
    bool visible;           /* /proc shows our pid namespace */
    int events;             /* an epoll set that gets each member's pidfd, tagged with its pid */
    struct fl_new_pids new_pids;
    int64_t identities_due; /* for identity.c */
    int64_t heard_until;    /* a member that ended after this may have a handover pending */
    pid_t self;
    struct fl_adopter *adopters;
    size_t adopter_count, adopter_capacity;
    bool shared;            /* by wrapped tasks, each with a root */
    bool resumed;           /* after another recorder */
    int first_failure;      /* of those roots, as from wait; or 0 */
    int64_t rank_failed_at; /* when a rank last raised or ended with a bad status; or 0 */
    size_t unknown_roots;   /* whose status has not been seen */
    bool behind;            /* a task may have processes that were born before we knew of it */
    int64_t next_catch_up;
    struct fl_health health;
    int refusal;    /* why a process of the job could not be followed, or 0 */
    bool searching; /* for such processes, which have been counted as lost already */

    /* Left for others to read and reset. */
    bool violent_death;         /* a member was killed, or ended in a way that we did not see */
    bool probed_exit;           /* a member with a probe has ended */
    int64_t descendant_hwm;     /* from wait4: the largest RSS of some process, perhaps unseen */
    int64_t unseen_probe_shmem; /* the most that can be in that */
    int64_t seen_faults;        /* of ended members, as far as their memory was read */
    int64_t reaped_cpu;         /* of members that the supervisor reaped, with their descendants */
};

void fl_tree_open(struct fl_tree *tree, struct fl_session *session, int events,
                  const struct fl_recorder_options *options);
/* Records the totals of members that still run. */
void fl_tree_close(struct fl_tree *tree);

/* False when out of memory. */
bool fl_tree_add_adopter(struct fl_tree *tree, pid_t pid, const struct fl_helpers *helpers);
void fl_tree_remove_adopter(struct fl_tree *tree, pid_t pid);
/* Adds the process that a supervisor has launched, and keeps it while it is `wanted`. NULL when out
 * of memory. */
struct fl_member *fl_tree_start(struct fl_tree *tree, pid_t root);
/* Records how a job of several tasks ended. */
void fl_tree_conclude(struct fl_tree *tree);
/* Adds a process that was found by other means, if it is still there. It is no task's root. */
void fl_tree_adopt(struct fl_tree *tree, pid_t pid, int64_t start_ticks);
/* Starts with a running process and all its descendants. False if it can't be read. */
bool fl_tree_attach(struct fl_tree *tree, pid_t root);

struct fl_member *fl_tree_find(const struct fl_tree *tree, pid_t pid);
void fl_tree_discover(struct fl_tree *tree);
/* The member for a process whose probe has shown that it is the job's, even if it has ended or
 * can't be seen. NULL when out of memory. */
struct fl_member *fl_tree_admit(struct fl_tree *tree, pid_t pid, pid_t parent);
/* Ends a member that can't be sampled, if its pid has gone. */
void fl_tree_check_unseen(struct fl_tree *tree, struct fl_member *member);
void fl_tree_sample(struct fl_tree *tree, int64_t now, bool thorough);
/* For a pidfd that became readable. */
void fl_tree_check_exit(struct fl_tree *tree, pid_t pid);
void fl_tree_reaped(struct fl_tree *tree, const struct fl_message *message);
/* For fl_writer_retire: of a member's track, or one below it. */
int64_t fl_tree_importance(const struct fl_member *member, bool has_open_scopes);
/* Forgets members that ended a while ago. */
void fl_tree_sweep(struct fl_tree *tree, int64_t now);
#endif
