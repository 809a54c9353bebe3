#include "sources/environment.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "sources/launchers.h"
#include "sources/procfs.h"

/* Whole names only: a prefix such as SLURM_ would let SLURM_JWT through. */
static const char *const allowed[] = {
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "PYTORCH_ALLOC_CONF",
    "PYTORCH_CUDA_ALLOC_CONF",
    "PYTHONUNBUFFERED",
    "MALLOC_ARENA_MAX",
    "MKL_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "LSB_JOBID",
    "PBS_JOBID",
    "PBS_QUEUE",
    "PBS_WALLTIME",
    "SLURM_ARRAY_JOB_ID",
    "SLURM_ARRAY_TASK_ID",
    "SLURM_CPUS_ON_NODE",
    "SLURM_CPUS_PER_TASK",
    "SLURM_JOB_END_TIME",
    "SLURM_JOB_ID",
    "SLURM_JOB_NUM_NODES",
    "SLURM_JOB_PARTITION",
    "SLURM_MEM_PER_CPU",
    "SLURM_MEM_PER_NODE",
    "SLURM_NTASKS",
    "SLURM_RESTART_COUNT",
    "SLURM_STEP_ID",
    "TORCHELASTIC_RESTART_COUNT",
};

static bool is_named(const char *entry, const char *name)
{
    return fl_starts_with(entry, name) && entry[strlen(name)] == '=';
}

const char *fl_environment_get(char *const *environment, const char *name)
{
    for (; name && environment && *environment; environment++)
        if (is_named(*environment, name))
            return *environment + strlen(name) + 1;
    return NULL;
}

/* A whole number, times `scale`. */
static int64_t get_number(char *const *environment, const char *name, int64_t scale)
{
    const char *text = fl_environment_get(environment, name);
    int64_t value = text && !text[strspn(text, "0123456789")] ? fl_proc_number(text) : FL_UNKNOWN;
    if (value < 0 || scale < 0 || __builtin_mul_overflow(value, scale, &value))
        return FL_UNKNOWN;
    return value;
}

bool fl_environment_allowed(const char *entry)
{
    for (size_t i = 0; i < FL_COUNT(allowed); i++)
        if (is_named(entry, allowed[i]))
            return true;
    return false;
}

struct fl_rank fl_environment_rank(char *const *environment)
{
    /* A batch script has SLURM_PROCID=0 too, but is no task of any step. */
    bool batch_script = fl_environment_get(environment, "SLURM_JOB_ID") &&
                        !fl_environment_get(environment, "SLURM_STEP_ID");
    for (size_t i = 0; i < FL_COUNT(fl_launchers); i++) {
        int64_t rank = get_number(environment, fl_launchers[i].rank, 1);
        if (rank == 0 && batch_script && strcmp(fl_launchers[i].rank, "SLURM_PROCID") == 0)
            continue;
        if (rank != FL_UNKNOWN)
            return (struct fl_rank){ rank, get_number(environment, fl_launchers[i].local_rank, 1),
                                     get_number(environment, fl_launchers[i].world_size, 1) };
    }
    return (struct fl_rank){ FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN };
}

struct fl_scheduler fl_environment_scheduler(char *const *environment)
{
    static const struct {
        const char *variable, *name;
    } signs[] = {
        { "SLURM_JOB_ID", "Slurm" },
        { "PBS_JOBID", "PBS" },
        { "LSB_JOBID", "LSF" },
        { "KUBERNETES_SERVICE_HOST", "Kubernetes" },
    };
    struct fl_scheduler scheduler = {
        .memory_limit = get_number(environment, "SLURM_MEM_PER_NODE", FL_MIB),
        .memory_variable = "SLURM_MEM_PER_NODE",
        .end_time = get_number(environment, "SLURM_JOB_END_TIME", FL_SECOND),
        .walltime = get_number(environment, "PBS_WALLTIME", FL_SECOND),
    };
    for (size_t i = 0; i < FL_COUNT(signs) && !scheduler.name; i++)
        if (fl_environment_get(environment, signs[i].variable))
            scheduler.name = signs[i].name;
    if (scheduler.memory_limit == FL_UNKNOWN) {
        scheduler.memory_variable = "SLURM_MEM_PER_CPU";
        scheduler.memory_limit = get_number(environment, "SLURM_MEM_PER_CPU",
                                            get_number(environment, "SLURM_CPUS_ON_NODE", FL_MIB));
    }
    if (scheduler.memory_limit <= 0) { /* --mem=0 asks for the whole node */
        scheduler.memory_limit = FL_UNKNOWN;
        scheduler.memory_variable = NULL;
    }
    return scheduler;
}
