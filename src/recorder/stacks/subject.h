/* A process whose threads we look at. Only the recorder's main thread calls these. */
#ifndef FL_SUBJECT_H
#define FL_SUBJECT_H
#include "recorder/background.h"
#include "recorder/stacks/stack_log.h"
#include "recorder/stacks/stack_pace.h"
#include "recorder/tree.h"
#include "sources/bonds.h"

enum fl_errand {
    FL_NO_ERRAND,
    FL_SURVEY,
    FL_DUMP
};

struct fl_subject {
    struct fl_task task;
    struct fl_look look;
    struct fl_stack_log log; /* its member is NULL once we have given it up */
    struct fl_stack_pace pace;
    /* Being read, while it is away on a survey; and as the last one found them. */
    struct fl_bonds new_bonds, bonds;
    bool away; /* the look is the background's */
    bool sampled, seek_python;
    bool pause_for_dump;
    enum fl_errand wanted, doing;
    unsigned execs;
    int64_t interval, sent_at, dump_time;
    const char *outcome;
};

/* The member's, made if need be. NULL if it has ended, or we are short of descriptors. */
struct fl_subject *fl_subject_of(struct fl_session *session, struct fl_member *member);
/* Frees the member's. One that is away is left for its task's `release`. */
void fl_subject_let_go(struct fl_member *member);
/* Takes *memory, the /proc/self/mem that a Python process has lent, if it is of use. */
void fl_subject_borrow(struct fl_tree *tree, pid_t pid, int *memory);

/* Whether a look would find what the last one did. */
bool fl_subject_has_rested(const struct fl_subject *subject);
/* Before its task is submitted, and after it is collected. */
void fl_subject_prepare(struct fl_subject *subject, enum fl_stack_depth depth, int64_t now);
void fl_subject_record(struct fl_subject *subject);
#endif
