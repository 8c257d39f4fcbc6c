// A program that knows nothing of perfctr, with known flops for each kernel.
//
//   unmarked [contexts | profiler | peer | waiter]
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_profiler_api.h>
#include <string>

#define CHECK(call) ((call) ? (std::fprintf(stderr, "failed: %s\n", #call), std::exit(1)) : (void)0)

constexpr int THREADS = 256, BLOCKS = 1 << 16, ROUNDS = 40;

namespace solver {
template <int STEPS> __global__ void horner(double *x) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double value = x[i];
#pragma unroll 10
    for (int step = 0; step < STEPS; step++)
        value = fma(value, 0.5, 1.0);
    x[i] = value;
}
} // namespace solver

__global__ void shift(double *x) {
    x[blockIdx.x * blockDim.x + threadIdx.x] += 1.0;
}

// Gives up after some seconds, so that a deadlock shows as a wrong answer.
__device__ void await(volatile int *flags) {
    for (const long long began = clock64(); !flags[0];)
        if (clock64() - began > 8'000'000'000)
            flags[0] = flags[1] = 1;
}

__global__ void nccl_like(int *flags) {
    await(flags);
}

__global__ void waiter(int *flags) {
    await(flags);
}

static void work(int rounds) {
    double *x;
    CHECK(cudaMalloc(&x, sizeof(double) * THREADS * BLOCKS));
    CHECK(cudaMemset(x, 0, sizeof(double) * THREADS * BLOCKS));
    for (int round = 0; round < rounds; round++) {
        solver::horner<1000><<<BLOCKS, THREADS>>>(x);
        solver::horner<100><<<BLOCKS, THREADS>>>(x);
        shift<<<BLOCKS, THREADS>>>(x);
    }
}

// The host lets the waiting kernel go only after it has launched more work.
static void work_behind(void (*kernel)(int *)) {
    int *flags;
    CHECK(cudaMallocHost(&flags, 2 * sizeof(int)));
    flags[1] = 0;
    double *x;
    CHECK(cudaMalloc(&x, sizeof(double) * THREADS * BLOCKS));
    work(10); // loading a kernel would wait for the GPU
    for (int round = 0; round < 5 && !flags[1]; round++) {
        CHECK(cudaDeviceSynchronize());
        flags[0] = 0;
        kernel<<<1, 1>>>(flags);
        shift<<<BLOCKS, THREADS>>>(x);
        *(volatile int *)flags = 1;
    }
    CHECK(cudaDeviceSynchronize());
    CHECK(flags[1]);
}

static void work_in_another_context() {
    decltype(cuCtxCreate) *create;
    CUcontext context;
    CHECK(cudaGetDriverEntryPointByVersion("cuCtxCreate", (void **)&create, CUDA_VERSION, 0));
#if CUDA_VERSION >= 13000
    CHECK(create(&context, nullptr, 0, 0));
#else
    CHECK(create(&context, 0, 0));
#endif
    work(ROUNDS / 2);
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaSetDevice(0));
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "peer" || mode == "waiter") {
        work_behind(mode == "peer" ? nccl_like : waiter);
    } else if (mode == "contexts") {
        work(ROUNDS / 4);
        work_in_another_context();
        work(ROUNDS / 4);
    } else if (mode == "profiler") {
        work(3);
        CHECK(cudaProfilerStart());
        work(ROUNDS);
        CHECK(cudaProfilerStop());
        work(4);
    } else {
        work(ROUNDS);
    }
    CHECK(cudaDeviceReset());
}
