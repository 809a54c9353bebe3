/* The variables that launchers name ranks with. The probe reads them too. */
#ifndef FL_LAUNCHERS_H
#define FL_LAUNCHERS_H
#include <stddef.h>

/* Innermost first: torchrun may itself be one task of srun, and so may mpirun's daemon. */
enum fl_launcher_kind {
    FL_BY_TORCHRUN,
    FL_BY_OPEN_MPI,
    FL_BY_MVAPICH,
    FL_BY_PMI,
    FL_BY_PALS,
    FL_BY_PMIX,
    FL_BY_ALPS,
    FL_BY_SLURM,
    FL_BY_PBS,
    FL_NO_LAUNCHER,
    FL_BY_FLAGS,
    FL_BY_DISTRIBUTED,
};

static const struct fl_launcher {
    const char *rank, *local_rank, *world_size;
} fl_launchers[FL_NO_LAUNCHER] = {
    [FL_BY_TORCHRUN] = { "RANK", "LOCAL_RANK", "WORLD_SIZE" },
    [FL_BY_OPEN_MPI] = { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK",
                         "OMPI_COMM_WORLD_SIZE" },
    [FL_BY_MVAPICH] = { "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE" },
    [FL_BY_PMI] = { "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE" },
    [FL_BY_PALS] = { "PALS_RANKID", "PALS_LOCAL_RANKID", NULL },
    [FL_BY_PMIX] = { "PMIX_RANK", NULL, NULL },
    [FL_BY_ALPS] = { "ALPS_APP_PE", NULL, NULL },
    [FL_BY_SLURM] = { "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS" },
    [FL_BY_PBS] = { "PBS_VNODENUM", NULL, "PBS_NP" },
};

#define FL_RANK_VARIABLE "FLOODLINE_RANK"

/* These say whether a rank's variable counts, and for which job and attempt. */
static const char *const fl_rank_qualifiers[] = {
    "TORCHELASTIC_RESTART_COUNT", "SLURM_JOB_ID",   "SLURM_STEP_ID",
    "SLURM_STEP_NUM_TASKS",       "SLURM_PTY_PORT", "PBS_TASKNUM",
    "TORCHELASTIC_RUN_ID",        FL_RANK_VARIABLE,
};
#endif
