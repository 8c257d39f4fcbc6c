// Each MPI rank runs the same FMA kernel for a second or so, on the first GPU that it sees.
#include <initializer_list>
#include <mpi.h>
#include <perfctr.h>

__global__ void chain(double *x) {
    double value = x[threadIdx.x];
#pragma unroll 10
    for (int step = 0; step < 10000; step++)
        value = fma(value, 0.5, 1.0);
    x[blockIdx.x * blockDim.x + threadIdx.x] = value;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    double *x;
    cudaMalloc(&x, sizeof(double) * 8192 * 256);
    for (const char *region : {"warm up", "solve"}) {
        MPI_Barrier(MPI_COMM_WORLD);
        perfctr_marker_start(region);
        for (int call = 0; call < (*region == 's' ? 500 : 10); call++)
            chain<<<8192, 256>>>(x);
        cudaDeviceSynchronize();
        MPI_Barrier(MPI_COMM_WORLD);
        perfctr_marker_stop(region);
    }
    MPI_Finalize();
    return cudaGetLastError();
}
