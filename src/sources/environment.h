/* What launchers and schedulers say through environment variables. Every function takes a
 * NULL-terminated list of "NAME=VALUE", and gives FL_UNKNOWN or NULL where it says nothing. */
#ifndef FL_ENVIRONMENT_H
#define FL_ENVIRONMENT_H
#include <stdbool.h>
#include <stdint.h>

const char *fl_environment_get(char *const *environment, const char *name);

/* Whether a "NAME=VALUE" may be stored in a recording. */
bool fl_environment_allowed(const char *entry);

struct fl_rank {
    int64_t rank, local_rank, world_size, restart;
    int launcher;    /* the fl_launcher_kind whose variables were found */
    uint64_t origin; /* stands for what they said, which a flag may overrule; 0 without any */
};
#define FL_MOST_RANKS (1 << 24)
/* As the innermost launcher has it. */
struct fl_rank fl_environment_rank(char *const *environment);
/* Hands what flags said to the processes that we start. */
void fl_environment_state_rank(struct fl_rank rank);
/* As one fl_launcher_kind has it. */
struct fl_rank fl_environment_rank_by(char *const *environment, int launcher);
/* Whether it is a task of pbsdsh or the like, and not the job's script. */
bool fl_environment_is_pbs_task(char *const *environment);
const char *fl_environment_job_id(char *const *environment);

struct fl_scheduler {
    const char *name;            /* "Slurm", "PBS", "LSF" or "Kubernetes" */
    int64_t memory_limit;        /* bytes granted on this node */
    const char *memory_variable; /* where that came from */
    int64_t end_time;            /* Unix time, in ns, when the job's time runs out */
    int64_t walltime;            /* ns granted in all */
};
struct fl_scheduler fl_environment_scheduler(char *const *environment);
#endif
