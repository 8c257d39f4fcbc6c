// halo [STEPS [SIZE]]: Jacobi steps on a grid of which each rank has SIZE rows of SIZE columns.
//
//   nvcc -O2 -arch=native -ccbin mpicxx halo.cu -o halo $(perfctr config --cflags --libs)
//   mpicxx -O2 -x c++ halo.cu -x none -o halo $(perfctr config --cflags --libs)    # with no GPU
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mpi.h>
#include <utility>
#include <vector>

#include <perfctr.h>

#ifdef __CUDACC__
__global__ void relax_point(const double *from, double *to, size_t size) {
    const size_t column = blockIdx.x * blockDim.x + threadIdx.x;
    const size_t at = (blockIdx.y + 1) * size + column;
    if (column > 0 && column < size - 1)
        to[at] = (from[at - 1] + from[at + 1] + from[at - size] + from[at + size]) / 4;
}

static void relax(const double *from, double *to, size_t size) {
    relax_point<<<dim3((size + 255) / 256, size), 256>>>(from, to, size);
    cudaDeviceSynchronize();
}

static double *zeros(size_t count, int rank) {
    int gpus = 1;
    double *grid;
    cudaGetDeviceCount(&gpus);
    if (cudaSetDevice(rank % gpus) || cudaMalloc(&grid, count * sizeof *grid))
        MPI_Abort(MPI_COMM_WORLD, 1);
    cudaMemset(grid, 0, count * sizeof *grid);
    return grid;
}

static void copy(double *to, const double *from, size_t count) {
    cudaMemcpy(to, from, count * sizeof *to, cudaMemcpyDefault);
}
#else
static void relax(const double *from, double *to, size_t size) {
    for (size_t row = 1; row <= size; row++)
        for (size_t at = row * size + 1; at < (row + 1) * size - 1; at++)
            to[at] = (from[at - 1] + from[at + 1] + from[at - size] + from[at + size]) / 4;
}

static double *zeros(size_t count, int) {
    return static_cast<double *>(std::calloc(count, sizeof(double)));
}

static void copy(double *to, const double *from, size_t count) {
    std::memcpy(to, from, count * sizeof *to);
}
#endif

// The first and the last row are copies of the neighbours'. Above rank 0 the edge is held at 1.
// Returns the heat in this rank's own first row.
static double exchange(double *grid, size_t size, int rank, int ranks) {
    const int peers[] = {rank ? rank - 1 : MPI_PROC_NULL,
                         rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL};
    std::vector<double> out(2 * size), in(2 * size);
    std::fill_n(in.begin(), size, 1);
    MPI_Request requests[4];
    for (int side = 0; side < 2; side++) {
        double *const sent = &out[side * size], *const received = &in[side * size];
        copy(sent, grid + (side ? size : 1) * size, size);
        MPI_Irecv(received, size, MPI_DOUBLE, peers[side], 0, MPI_COMM_WORLD, &requests[side]);
        MPI_Isend(sent, size, MPI_DOUBLE, peers[side], 0, MPI_COMM_WORLD, &requests[2 + side]);
    }
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
    copy(grid, &in[0], size);
    copy(grid + (size + 1) * size, &in[size], size);
    double heat = 0;
    for (size_t column = 0; column < size; column++)
        heat += out[column];
    return heat;
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int steps = argc > 1 ? std::atoi(argv[1]) : 500;
    const size_t size = argc > 2 ? std::atoi(argv[2]) : 4096;
    double *grid = zeros((size + 2) * size, rank), *next = zeros((size + 2) * size, rank), heat = 0;
    for (int step = 0; step < steps; step++) {
        perfctr_marker_start("exchange");
        heat = exchange(grid, size, rank, ranks);
        perfctr_marker_stop("exchange");

        perfctr_marker_start("relax");
        relax(grid, next, size);
        perfctr_marker_work("point", double(size) * size);
        perfctr_marker_stop("relax");
        std::swap(grid, next);

        perfctr_marker_start("reduce");
        MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        perfctr_marker_stop("reduce");
    }
    if (!rank)
        std::printf("halo: %d steps, heat %.6f\n", steps, heat);
    return MPI_Finalize();
}
