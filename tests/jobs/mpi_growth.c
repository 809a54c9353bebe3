/* Every rank loads and works, and rank 0 takes a large block now and then. With an argument, that
 * rank keeps memory at each step of the second half, and never gives it back. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
enum {
    STEPS = 80,
    STEP_US = 50000
};

#define TAKE(size)                                                                                 \
    memset(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size)

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    TAKE((rank ? 20 : 100) * MIB);
    for (int step = 0; step < STEPS; step++) {
        size_t size = (rank == 0 && step % 20 == 10 ? 80 : 1) * MIB;
        void *work = TAKE(size);
        usleep(STEP_US);
        munmap(work, size);
        if (argc > 1 && rank == (int)strtol(argv[1], NULL, 10) && step >= STEPS / 2)
            TAKE(4 * MIB); /* the leak */
        MPI_Barrier(MPI_COMM_WORLD);
    }
    return MPI_Finalize();
}
