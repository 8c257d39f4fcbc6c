// Conjugate gradients on a 2048 by 2048 grid, in kernels of about 30 us.
// With MARKERS 1 each solve is a region, and with 2 each kernel too.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <perfctr.h>

constexpr int SIDE = 2048, N = SIDE * SIDE, THREADS = 256, BLOCKS = N / THREADS, DOT_BLOCKS = 1056;
constexpr int ITERATIONS = 500;
static int markers;

struct Region {
    const char *name;
    Region(const char *name, int level) : name(markers >= level ? name : nullptr) {
        if (this->name)
            perfctr_marker_start(name);
    }
    ~Region() {
        if (name)
            perfctr_marker_stop(name);
    }
};

struct Scalars {
    double rr, pq, next_rr, alpha, minus_alpha, beta;
};

__device__ int thread() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__global__ void fill(double *x) {
    x[thread()] = 1 + thread() % 97 * 0.01;
}

__global__ void spmv(const double *__restrict__ p, double *__restrict__ q) {
    const int i = thread(), x = i % SIDE, y = i / SIDE;
    const double around = (x ? p[i - 1] : 0) + (x < SIDE - 1 ? p[i + 1] : 0) +
                          (y ? p[i - SIDE] : 0) + (y < SIDE - 1 ? p[i + SIDE] : 0);
    q[i] = fma(4.0, p[i], -around);
}

__global__ void dot(const double *a, const double *b, double *total) {
    __shared__ double warps[THREADS / 32];
    double sum = 0;
    for (int i = thread(); i < N; i += DOT_BLOCKS * THREADS)
        sum = fma(a[i], b[i], sum);
    for (int lanes = 16; lanes; lanes /= 2)
        sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0)
        warps[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < THREADS / 32; warp++)
            sum += warps[warp];
        atomicAdd(total, sum);
    }
}

__global__ void axpy(double *y, const double *x, const double *a) {
    y[thread()] = fma(*a, x[thread()], y[thread()]);
}

__global__ void xpay(double *y, const double *x, const double *a) {
    y[thread()] = fma(*a, y[thread()], x[thread()]);
}

__global__ void find_alpha(Scalars *s) {
    s->alpha = s->rr / s->pq, s->minus_alpha = -s->alpha, s->pq = 0;
}

__global__ void find_beta(Scalars *s) {
    s->beta = s->next_rr / s->rr, s->rr = s->next_rr, s->next_rr = 0;
}

static void iterate(double *x, double *r, double *p, double *q, Scalars *s) {
    Region("spmv", 2), spmv<<<BLOCKS, THREADS>>>(p, q);
    Region("dot", 2), dot<<<DOT_BLOCKS, THREADS>>>(p, q, &s->pq);
    find_alpha<<<1, 1>>>(s);
    {
        Region region("axpy", 2);
        axpy<<<BLOCKS, THREADS>>>(x, p, &s->alpha);
        axpy<<<BLOCKS, THREADS>>>(r, q, &s->minus_alpha);
    }
    Region("dot", 2), dot<<<DOT_BLOCKS, THREADS>>>(r, r, &s->next_rr);
    find_beta<<<1, 1>>>(s);
    Region("xpay", 2), xpay<<<BLOCKS, THREADS>>>(p, r, &s->beta);
}

int main(int argc, char **argv) {
    if (argc != 3 && argc != 4)
        return std::fprintf(stderr, "usage: solver MARKERS SOLVES [ITERATIONS]\n"), 2;
    markers = std::atoi(argv[1]);
    const int solves = std::atoi(argv[2]), iterations = argc == 4 ? std::atoi(argv[3]) : ITERATIONS;
    double *x, *r, *p, *q, residual;
    Scalars *s;
    for (double **array : {&x, &r, &p, &q})
        cudaMalloc(array, N * sizeof(double)), fill<<<BLOCKS, THREADS>>>(*array);
    cudaMalloc(&s, sizeof *s);
    cudaDeviceSynchronize();

    const auto began = std::chrono::steady_clock::now();
    for (int solve = 0; solve < solves; solve++) {
        Region region("solve", 1);
        fill<<<BLOCKS, THREADS>>>(r);
        fill<<<BLOCKS, THREADS>>>(p);
        cudaMemsetAsync(s, 0, sizeof *s);
        dot<<<DOT_BLOCKS, THREADS>>>(r, r, &s->rr);
        for (int iteration = 0; iteration < iterations; iteration++) {
            iterate(x, r, p, q, s);
            if (iteration % 10 == 9)
                cudaMemcpy(&residual, &s->rr, sizeof residual, cudaMemcpyDeviceToHost);
        }
    }
    const cudaError_t error = cudaDeviceSynchronize();
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
    std::printf("{\"seconds\": %.6f}\n", took.count());
    return error;
}
