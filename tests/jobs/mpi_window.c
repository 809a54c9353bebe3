/* Ranks fill one shared window, and say how they were bound. With an argument, that rank fails. */
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    WINDOW_BYTES = 48 << 20
};

int main(int argc, char **argv)
{
    int rank, unit;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *bytes;
    MPI_Win window;
    MPI_Aint size = rank ? 0 : WINDOW_BYTES;
    MPI_Win_allocate_shared(size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &bytes, &window);
    MPI_Win_shared_query(window, 0, &size, &unit, &bytes);
    memset(bytes, 1, (size_t)size);
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("rank %d on %d CPUs: %d\n", rank, CPU_COUNT(&cpus), sched_getcpu());
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    if (argc > 1) {
        usleep(500000);
        if (rank == strtol(argv[1], NULL, 10))
            return 3;
        pause();
    }
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
