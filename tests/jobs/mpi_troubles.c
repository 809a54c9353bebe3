/* mpi_troubles TROUBLE: ranks that compute and reduce in steps. Rank 1 has the trouble,
 * or every rank if it starts with "all-". */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile double sum;
static void *volatile kept;

static void compute(long rounds)
{
    for (long i = 0; i < rounds; i++)
        sum += 1;
}

static void go_wrong(const char *trouble)
{
    if (strcmp(trouble, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (strcmp(trouble, "exit") == 0)
        exit(3);
    if (strcmp(trouble, "leave") == 0)
        exit(0);
    if (strcmp(trouble, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(trouble, "fault") == 0)
        *(volatile int *)kept = 0;
    if (strcmp(trouble, "stay") == 0)
        pause();
    while (strcmp(trouble, "eat") == 0)
        kept = memset(malloc(1 << 20), 1, 1 << 20);
    while (strcmp(trouble, "spin") == 0)
        compute(1000000);
}

int main(int argc, char **argv)
{
    int rank, one = 1, all;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *trouble = strncmp(argv[1], "all-", 4) == 0 ? argv[1] + 4 : rank == 1 ? argv[1] : "";
    for (int step = 0; step < (argc > 2 ? (int)strtol(argv[2], NULL, 10) : 20); step++) {
        compute(strcmp(trouble, "slow") == 0 ? 6000000 : 2000000);
        if (step == 10)
            go_wrong(trouble);
        if (step == 10 && strcmp(trouble, "skip") != 0)
            MPI_Barrier(MPI_COMM_WORLD);
        MPI_Allreduce(&one, &all, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (!rank)
            printf("step %d\n", step);
    }
    return MPI_Finalize();
}
