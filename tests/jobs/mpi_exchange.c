/* Ranks exchange buffers that are mapped and unmapped at the same addresses, which UCX must see in
 * order to keep its registrations true. Rank 1 also leaks. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    STEPS = 100,
    BYTES = 1 << 20
};

static void *volatile kept[STEPS];

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    long sum = 0;
    for (int step = 0; step < STEPS; step++) {
        char *out = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        char *in = malloc(BYTES);
        memset(out, step + rank, BYTES);
        MPI_Sendrecv(out, BYTES, MPI_CHAR, !rank, 0, in, BYTES, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
        sum += in[0] + in[BYTES - 1];
        munmap(out, BYTES);
        free(in);
        if (rank == 1)
            kept[step] = memset(malloc(BYTES), 1, BYTES); /* the leak */
        usleep(30000);
    }
    if (rank == 0)
        printf("%ld\n", sum);
    return MPI_Finalize();
}
