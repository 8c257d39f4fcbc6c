// Reads lines of threads, registers and shared bytes, and prints how many such blocks NVIDIA's
// calculator fits on one SM of an H100.
#include <cstdio>
#include <cuda_occupancy.h>

int main() {
    cudaOccDeviceProp gpu;
    gpu.computeMajor = 9;
    gpu.computeMinor = 0;
    gpu.maxThreadsPerBlock = 1024;
    gpu.maxThreadsPerMultiprocessor = 2048;
    gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
    gpu.warpSize = 32;
    gpu.sharedMemPerBlock = 48 << 10;
    gpu.sharedMemPerMultiprocessor = 228 << 10;
    gpu.sharedMemPerBlockOptin = 227 << 10;
    gpu.reservedSharedMemPerBlock = 1024;
    gpu.numSms = 132;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    kernel.maxDynamicSharedSizeBytes = 227 << 10;
    cudaOccDeviceState state;
    cudaOccResult result;
    for (int threads, shared; scanf("%d %d %d", &threads, &kernel.numRegs, &shared) == 3;) {
        if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state, threads,
                                                    shared))
            return 1;
        printf("%d\n", result.activeBlocksPerMultiprocessor);
    }
}
