// shapes MODE [DEGREE]: `streams` overlaps copies and kernels of that length on four streams,
// `occupancy` runs three kernels that leave the GPU mostly empty, and `lines` one with a slow line.
// Prints the loop's seconds.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <perfctr.h>

constexpr int N = 1 << 22, THREADS = 256, STREAMS = 4, PARTS = 8, PART = N / PARTS;

template <class Work> static void marked(const char *name, Work work) {
    perfctr_marker_start(name);
    work();
    perfctr_marker_stop(name);
}

__global__ void polynomial(double *x, int degree) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double value = x[i];
    // clang-format off
    for (int k = 0; k < degree; k++) value = fma(value, 0.999, 0.001); // the slow line
    // clang-format on
    x[i] = value;
}

__global__ void many_registers(double *x, int rounds) {
    constexpr int HELD = 80;
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double held[HELD], sum = 0;
#pragma unroll
    for (int k = 0; k < HELD; k++)
        held[k] = x[(i + 4096 * k) % N];
    while (rounds--) {
#pragma unroll
        for (int k = 0; k < HELD; k++)
            held[k] = fma(held[k], 0.5, 0.25 * held[(k + 1) % HELD]);
    }
#pragma unroll
    for (int k = 0; k < HELD; k++)
        sum += held[k];
    x[N + i] = sum;
}

__global__ void much_shared(double *x) {
    __shared__ double tile[6000];
    double *const own = x + blockIdx.x * blockDim.x + threadIdx.x;
    tile[90 * threadIdx.x] = *own;
    __syncthreads();
    *own = tile[90 * (blockDim.x - 1 - threadIdx.x)];
}

static void sweep(double *host, double *device, cudaStream_t *streams, int degree) {
    for (int part = 0; part < PARTS; part++) {
        double *const here = host + part * PART, *const there = device + part * PART;
        const cudaStream_t stream = streams[part % STREAMS];
        const size_t bytes = PART * sizeof *host;
        marked("in", [&] { cudaMemcpyAsync(there, here, bytes, cudaMemcpyDefault, stream); });
        marked("compute",
               [&] { polynomial<<<PART / THREADS, THREADS, 0, stream>>>(there, degree); });
        marked("out", [&] { cudaMemcpyAsync(here, there, bytes, cudaMemcpyDefault, stream); });
    }
    cudaDeviceSynchronize();
}

int main(int, char **arguments) {
    double *host, *x;
    cudaStream_t streams[STREAMS];
    cudaMallocHost(&host, N * sizeof *host);
    cudaMalloc(&x, 2 * N * sizeof *x);
    cudaMemset(x, 0, 2 * N * sizeof *x);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    marked("start", [&] { polynomial<<<1, 1>>>(x, 1), cudaDeviceSynchronize(); });

    const auto began = std::chrono::steady_clock::now();
    for (int step = 0; step < 1000; step++) {
        marked("step", [&] {
            if (!strcmp(arguments[1], "streams"))
                return sweep(host, x, streams, atoi(arguments[2]));
            if (!strcmp(arguments[1], "lines"))
                return (void)(polynomial<<<N / THREADS, THREADS>>>(x, 5000));
            many_registers<<<1024, THREADS>>>(x, 4);
            much_shared<<<N / 64, 64>>>(x);
            polynomial<<<16, THREADS>>>(x, 1000);
        });
    }
    const cudaError_t error = cudaDeviceSynchronize();
    printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
    return error != cudaSuccess;
}
