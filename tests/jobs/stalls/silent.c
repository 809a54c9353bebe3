/* A solver that never prints, and is nearly always inside MPI. With an argument, rank 2 skips a
 * reduction, and all spin for ever. */
#include <mpi.h>

int main(int argc, char **argv)
{
    int rank, size, in, out = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (long step = 0;; step++) {
        MPI_Sendrecv(&out, 1, MPI_INT, (rank + 1) % size, 0, &in, 1, MPI_INT,
                     (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (argc == 1 || rank != 2 || step != 10)
            MPI_Allreduce(&rank, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
}
