/* What hang.c has found out, for hang_report.c to put into words. */
#ifndef FL_HANG_H
#define FL_HANG_H
#include "analysis/stuck_ranks.h"

struct fl_hang {
    const struct fl_silence_facts *silence;
    int64_t length;
    bool warned;
    bool all_run;                 /* several ranks do, and no stack says where */
    bool all_alike;               /* every rank is at one place, and `process` is any of them */
    struct fl_stuck_ranks *ranks; /* or NULL */
    enum fl_confidence confidence;
    struct fl_standstill standstill;
    const struct fl_process_facts *process;  /* that is stuck */
    const struct fl_process_facts *departed; /* that it seems to wait for; or NULL */
    const char *scope;                       /* or NULL */
};

/* As MPI does both while it waits and while it works. */
static inline bool fl_spins_natively(const struct fl_still_thread *thread)
{
    return thread->state == FL_STATE_RUNNING && thread->place.frame && thread->place.frame->module;
}

/* Sets `scope` from `process`. 0 or -ENOMEM. */
int fl_find_stuck_scope(const struct fl_analysis *analysis, struct fl_hang *hang);
/* In hang_hosts.c. 0 or -ENOMEM. */
int fl_find_hang_of_ranks(struct fl_analysis *analysis, struct fl_outcome *outcome);
void fl_report_hang(struct fl_analysis *analysis, const struct fl_hang *hang);
#endif
