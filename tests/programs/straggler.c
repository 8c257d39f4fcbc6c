/* Rank 1 is slow in `load`. Each rank prints when it entered each all-reduce. */
#include <mpi.h>
#include <perfctr.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { STEPS = 10 };

int main(void) {
    int rank;
    double entered[STEPS], sum = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int step = 0; step < STEPS; step++) {
        struct timespec now;
        perfctr_marker_start("step");
        perfctr_marker_start("load");
        usleep(rank == 1 ? 30000 + 4000 * step : 2000);
        perfctr_marker_stop("load");
        perfctr_marker_start("compute");
        usleep(5000);
        perfctr_marker_stop("compute");
        perfctr_marker_start("reduce");
        clock_gettime(CLOCK_MONOTONIC, &now);
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        perfctr_marker_stop("reduce");
        perfctr_marker_stop("step");
        entered[step] = now.tv_sec + now.tv_nsec * 1e-9;
    }
    for (int step = 0; step < STEPS; step++)
        printf("%d %d %f\n", rank, step, entered[step]);
    return MPI_Finalize();
}
