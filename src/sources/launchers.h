/* The variables that launchers name ranks with. The probe reads them too. */
#ifndef FL_LAUNCHERS_H
#define FL_LAUNCHERS_H
#include <stddef.h>

/* Innermost launcher first: torchrun may itself be one task of srun. */
static const struct fl_launcher {
    const char *rank, *local_rank, *world_size;
} fl_launchers[] = {
    { "RANK", "LOCAL_RANK", "WORLD_SIZE" },
    { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE" },
    { "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_SIZE" },
    { "PMI_RANK", "MPI_LOCALRANKID", "PMI_SIZE" },
    { "PALS_RANKID", "PALS_LOCAL_RANKID", NULL },
    { "PMIX_RANK", "SLURM_LOCALID", "SLURM_NTASKS" },
    { "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS" },
};
#endif
