/* Watches the memory cgroups that the job's processes are in, and their ancestors. */
#ifndef FL_CGROUPS_H
#define FL_CGROUPS_H
#include "recorder/tree.h"
#include "sources/cgroup.h"

struct fl_cgroup_level {
    struct fl_cgroup files;
    struct fl_cgroup_level *parent, *next;
    char *folder;
    char *line; /* of /proc/PID/cgroup, once a member has been seen in it */
    uint32_t track;
    int64_t last_used, last_held_member;
    int64_t kills, kills_read_at;
    int64_t row[FL_CGROUP_COLUMNS];      /* the last one written */
    int64_t previous[FL_CGROUP_COLUMNS]; /* the row as it stood one sample earlier */
    int64_t first_shmem;
};

struct fl_cgroups {
    struct fl_session *session;
    struct fl_cgroup_level *levels, *removed;
    size_t count;
    int64_t last_placed;
    bool job_moved;               /* its memory changed notably in the last sample */
    struct fl_cgroup_level *ours; /* where a job that we launch begins */
    char unplaced[PATH_MAX];      /* the last line that named no readable cgroup */
    struct fl_health health;
    bool refused; /* a member went to a cgroup that is there, and that we could not open */
};

/* With `launching`, takes the counters of our own cgroup before the job can move them. */
void fl_cgroups_open(struct fl_cgroups *cgroups, struct fl_session *session, bool launching);
/* The same for the cgroup of a task that is about to start. */
void fl_cgroups_expect(struct fl_cgroups *cgroups, pid_t supervisor);
void fl_cgroups_close(struct fl_cgroups *cgroups);

/* Finds the cgroup of members that are new or may have moved. */
void fl_cgroups_place(struct fl_cgroups *cgroups, struct fl_tree *tree, int64_t now);
/* Reads the kill counters, and records and returns whether one rose. */
bool fl_cgroups_check_kills(struct fl_cgroups *cgroups);
void fl_cgroups_sample(struct fl_cgroups *cgroups, int64_t now, bool thorough, bool job_stirred,
                       bool job_moved);

/* The deepest level that is, or is above, both; or NULL. */
const struct fl_cgroup_level *fl_cgroup_common_level(const struct fl_cgroup_level *one,
                                                     const struct fl_cgroup_level *other);
/* The smallest limit on a level or its ancestors, or FL_UNKNOWN. Accepts NULL. */
int64_t fl_cgroup_level_limit(const struct fl_cgroup_level *level);
/* What can yet be taken below the limits of a level and its ancestors; likewise. */
int64_t fl_cgroup_level_headroom(const struct fl_cgroup_level *level);
#endif
