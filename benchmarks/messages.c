/* messages PATTERN STEPS BYTES: prints the seconds from MPI_Init to MPI_Finalize.
 * The patterns are halo, overlapped, allreduce and calls. Sleeps stand in for kernels. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, size;
    if (argc != 4)
        return 2;
    const int steps = atoi(argv[2]), bytes = atoi(argv[3]);
    const int overlapped = !strcmp(argv[1], "overlapped"), calls = !strcmp(argv[1], "calls");
    const int reducing = !strcmp(argv[1], "allreduce");
    char *const data = calloc(4, bytes);
    MPI_Init(&argc, &argv);
    const double began = MPI_Wtime();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    for (int step = 0; step < steps; step++) {
        const int work = calls ? 0 : 20000 + 2000 * ((step + rank) % 5);
        MPI_Request requests[4];
        if (work && !overlapped)
            usleep(work);
        if (reducing) {
            MPI_Allreduce(MPI_IN_PLACE, data, bytes / 8, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
            continue;
        }
        for (int side = 0; side < 2; side++) {
            const int peer = (rank + size + 2 * side - 1) % size;
            MPI_Irecv(data + side * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                      requests + side);
            MPI_Isend(data + (2 + side) * bytes, bytes, MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                      requests + 2 + side);
        }
        if (overlapped)
            usleep(work);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        printf("%f\n", MPI_Wtime() - began);
    return MPI_Finalize();
}
