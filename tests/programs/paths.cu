/* Kernels whose flops for each instruction do or do not depend on their data. Only compiled. */

#include <cassert>

#define KERNEL extern "C" __global__ void

__device__ int thread() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

template <bool fused> __device__ double steps(double x, double k, int count) {
#pragma unroll 16
    for (int i = 0; i < count; i++)
        x = fused ? fma(x, k, k) : x + k;
    return x;
}

KERNEL stencil(double *a, const double *b, int n) {
    if (const int i = thread(); i < n)
        a[i] = fma(b[i], b[i + 1], b[i + 2] + b[i + 3]);
}

KERNEL saxpy(float *y, const float *x, float k, int n) {
    if (const int i = thread(); i < n)
        y[i] = fmaf(k, x[i], y[i]);
}

KERNEL either(double *a, double k, bool fused) {
    a[thread()] = fused ? steps<true>(a[thread()], k, 1024) : steps<false>(a[thread()], k, 1024);
}

KERNEL split(double *a, double k, int alive) {
    if (threadIdx.x % 32 < alive)
        a[thread()] = steps<true>(a[thread()], k, 1024);
}

KERNEL divide(double *a, double k) {
    a[thread()] /= k;
}

__device__ __noinline__ float product(unsigned a) {
    float c[4] = {};
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, "
                 "{%4,%4}, {%0,%1,%2,%3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a));
    return c[0];
}

KERNEL task(float *c, unsigned a) {
    c[thread()] = product(a);
}

KERNEL checked(double *a, double k) {
    assert(k > 0);
    a[thread()] += k;
}

/* The compiler puts both under a predicate, in one block. */
KERNEL guarded(double *a, double k, int fused, int count) {
    double x = a[thread()];
#pragma unroll 1
    for (int i = 0; i < count; i++)
        if (fused)
            asm volatile("fma.rn.f64 %0, %0, %1, %1;" : "+d"(x) : "d"(k));
        else
            asm volatile("add.rn.f64 %0, %0, %1;" : "+d"(x) : "d"(k));
    a[thread()] = x;
}

#define CASE(n)                                                                                    \
    case n:                                                                                        \
        x = ((n) % 2 ? x * a[n] : x) + (n + 0.5);                                                  \
        break;
#define CASES_4(n) CASE(4 * (n)) CASE(4 * (n) + 1) CASE(4 * (n) + 2) CASE(4 * (n) + 3)
#define CASES_16(n) CASES_4(4 * (n)) CASES_4(4 * (n) + 1) CASES_4(4 * (n) + 2) CASES_4(4 * (n) + 3)

KERNEL interpreter(double *a, const int *program, int count) {
    double x = a[thread()];
    for (int i = 0; i < count; i++)
        switch (program[i]) { CASES_16(0) CASES_16(1) CASES_16(2) CASES_16(3) }
    a[thread()] = x;
}

__device__ __noinline__ double fused_step(double x, double k) {
    return fma(x, k, k);
}

__device__ __noinline__ double plain_step(double x, double k) {
    return x + k;
}

__device__ double (*step_table[])(double, double) = {fused_step, plain_step};

KERNEL by_name_and_pointer(double *a, double k, int which, int count) {
    double x = plain_step(fused_step(a[thread()], k), k);
#pragma unroll 1
    for (int i = 0; i < count; i++)
        x = step_table[which](x, k);
    a[thread()] = x;
}

// As a matrix product may, it has a loop that only works out addresses.
KERNEL search_and_multiply(const int *next, int stride, float *x, float k, int count) {
    int at = thread();
#pragma unroll 1
    while (next[at] > 0)
        at = next[at] * stride + count;
    float own = x[at];
#pragma unroll 1
    for (int i = 0; i < count; i++)
#pragma unroll
        for (int step = 0; step < 64; step++)
            own = fmaf(own, k, k);
    x[at] = own;
}
