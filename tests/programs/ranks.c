/* Rank r launches 20 (r + 1) kernels of 5 ms on the fake driver, on GPU r modulo the argument. */
#include <mpi.h>
#include <perfctr.h>

#include "../fakes/fake.h"

int main(int argc, char **argv) {
    int rank;
    char card[16];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    snprintf(card, sizeof card, "%d", rank % atoi(argv[1]));
    setenv("CUDA_VISIBLE_DEVICES", card, 1);
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    struct load load = {.seconds = 5e-3, .read = 1000, .watts = 100};
    MPI_Barrier(MPI_COMM_WORLD);
    perfctr_marker_start("solve");
    for (int launch = 0; launch < 20 * (rank + 1); launch++)
        cuLaunchKernel((CUfunction)2, 1, 1, 1, 32, 1, 1, 0, NULL, (void *[]){&load}, NULL);
    perfctr_marker_stop("solve");
    cuCtxSynchronize();
    return MPI_Finalize();
}
