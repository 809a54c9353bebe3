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
    int64_t rank, local_rank, world_size;
};
struct fl_rank fl_environment_rank(char *const *environment);

struct fl_scheduler {
    const char *name;            /* "Slurm", "PBS", "LSF" or "Kubernetes" */
    int64_t memory_limit;        /* bytes granted on this node */
    const char *memory_variable; /* where that came from */
    int64_t end_time;            /* Unix time, in ns, when the job's time runs out */
    int64_t walltime;            /* ns granted in all */
};
struct fl_scheduler fl_environment_scheduler(char *const *environment);
#endif
