/* Adds the members up to the job's memory: shared pages once, page cache left out, spikes between
 * samples included. Where the truth can't be known the total errs low. */
#ifndef FL_ACCOUNTING_H
#define FL_ACCOUNTING_H
#include "recorder/cgroups.h"
#include "recorder/machine.h"

struct fl_accounting {
    int64_t row[FL_JOB_COLUMNS];       /* the last one written */
    int64_t anon, shmem, page_tables;  /* of this sample */
    int64_t probe_shmem, probe_growth; /* pages and rings, which the cgroup counts and we don't */
    int64_t new_faults, new_child_faults;
    int64_t largest_unseen; /* the most that children can have taken unseen in one interval */
    int64_t largest_own, largest_rss, largest_file;
    const struct fl_cgroup_level *home; /* where most of the job's memory is charged */
    const struct fl_cgroup_level *around_tasks;
    bool spread; /* the tasks are in more than one cgroup */
    int64_t limit;
    bool held_up; /* in the last sample */
};

void fl_accounting_open(struct fl_accounting *accounting);
/* Charges each member its own memory. True if the sum moved notably. */
bool fl_accounting_charge(struct fl_accounting *accounting, struct fl_tree *tree);
/* Completes the total with what the cgroups, sampled since the charge, can add, and records it. */
void fl_accounting_record(struct fl_accounting *accounting, struct fl_tree *tree,
                          const struct fl_machine *machine, int64_t now);
#endif
