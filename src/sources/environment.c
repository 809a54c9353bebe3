#include "sources/environment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "recording/dictionary.h"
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

bool fl_environment_is_pbs_task(char *const *environment)
{
    const char *task = fl_environment_get(environment, "PBS_TASKNUM");
    return task && *task && strcmp(task + strspn(task, "0"), "1") != 0;
}

/* A batch script has SLURM_PROCID=0 too, and so has the shell of salloc or of srun --pty. */
static bool is_slurm_script(char *const *environment)
{
    int64_t step = get_number(environment, "SLURM_STEP_ID", 1);
    return fl_environment_get(environment, "SLURM_PTY_PORT") || step > INT32_MAX ||
           (step == FL_UNKNOWN && fl_environment_get(environment, "SLURM_JOB_ID"));
}

static bool is_meant(char *const *environment, struct fl_rank found)
{
    if (found.rank == FL_UNKNOWN || found.rank >= FL_MOST_RANKS)
        return false;
    switch (found.launcher) {
    case FL_BY_SLURM:
        return found.rank > 0 || !is_slurm_script(environment);
    case FL_BY_PBS:
        return found.rank > 0 || fl_environment_is_pbs_task(environment);
    default:
        return true;
    }
}

static struct fl_rank no_rank(void)
{
    return (struct fl_rank){ FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_UNKNOWN, FL_NO_LAUNCHER, 0 };
}

struct fl_rank fl_environment_rank_by(char *const *environment, int launcher)
{
    const struct fl_launcher *names = &fl_launchers[launcher];
    struct fl_rank found = {
        .rank = get_number(environment, names->rank, 1),
        .local_rank = get_number(environment, names->local_rank, 1),
        .world_size = get_number(environment, names->world_size, 1),
        .restart = FL_UNKNOWN,
        .launcher = launcher,
    };
    if (!is_meant(environment, found))
        return no_rank();
    if (launcher == FL_BY_TORCHRUN)
        found.restart = get_number(environment, "TORCHELASTIC_RESTART_COUNT", 1);
    if (launcher == FL_BY_SLURM)
        found.world_size =
            fl_or(get_number(environment, "SLURM_STEP_NUM_TASKS", 1), found.world_size);
    if (found.world_size <= found.rank || found.world_size > FL_MOST_RANKS)
        found.world_size = FL_UNKNOWN;
    const int64_t said[] = { launcher, found.rank, found.world_size, found.restart };
    for (size_t i = 0; i < FL_COUNT(said); i++)
        found.origin = fl_hash_step(found.origin + 1, (uint64_t)said[i]);
    return found;
}

/* Alone, RANK may as well be that of a matrix. */
static bool is_doubtful(struct fl_rank found)
{
    return found.rank == FL_UNKNOWN ||
           (found.launcher == FL_BY_TORCHRUN && found.world_size == FL_UNKNOWN &&
            found.local_rank == FL_UNKNOWN);
}

/* What flags said holds until a launcher further in says something else. */
static struct fl_rank as_stated(char *const *environment, struct fl_rank found)
{
    const char *text = fl_environment_get(environment, FL_RANK_VARIABLE);
    if (!text)
        return found;
    char *end;
    uint64_t rank = strtoull(text, &end, 10), local_rank = strtoull(end, &end, 10);
    uint64_t world_size = strtoull(end, &end, 10), origin = strtoull(end, &end, 10);
    if (end == text || origin != found.origin || rank >= FL_MOST_RANKS ||
        local_rank >= FL_MOST_RANKS || world_size > FL_MOST_RANKS)
        return found;
    found.launcher = FL_BY_FLAGS;
    found.rank = (int64_t)rank;
    found.local_rank = (int64_t)local_rank;
    found.world_size = world_size ? (int64_t)world_size : FL_UNKNOWN;
    return found;
}

struct fl_rank fl_environment_rank(char *const *environment)
{
    struct fl_rank found = no_rank();
    for (int i = 0; i < FL_NO_LAUNCHER && is_doubtful(found); i++) {
        struct fl_rank next = fl_environment_rank_by(environment, i);
        if (next.rank != FL_UNKNOWN)
            found = next;
    }
    /* srun speaks PMI and PMIx, but gives the rest under its own names. */
    struct fl_rank task = fl_environment_rank_by(environment, FL_BY_SLURM);
    bool by_srun = (found.launcher == FL_BY_PMI || found.launcher == FL_BY_PMIX) &&
                   found.local_rank == FL_UNKNOWN && found.rank == task.rank;
    return as_stated(environment, by_srun ? task : found);
}

void fl_environment_state_rank(struct fl_rank rank)
{
    char text[96];
    snprintf(text, sizeof text, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRIu64, rank.rank,
             rank.local_rank, fl_or(rank.world_size, 0), rank.origin);
    setenv(FL_RANK_VARIABLE, text, true);
}

const char *fl_environment_job_id(char *const *environment)
{
    static const char *const names[] = { "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PBS_JOBID",
                                         "LSB_JOBID" };
    for (size_t i = 0; i < FL_COUNT(names); i++) {
        const char *id = fl_environment_get(environment, names[i]);
        if (id && *id && strcmp(id, "none") != 0)
            return id;
    }
    return NULL;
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
