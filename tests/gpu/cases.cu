// Programs that mislead a count of flops which goes by a kernel's name, or by one of its launches.
// The argument names one. test_cases.py has their right values. Each checks its own output.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cuda_fp16.h>
#include <map>
#include <perfctr.h>
#include <string>
#include <thread>

constexpr int BLOCKS = 4096, THREADS = 256, STEPS = 4096, PRODUCTS = 1024, CALLS = 32;

#define CHECK(call) require((call) == cudaSuccess, #call)

void require(bool condition, const char *what) {
    if (!condition)
        std::fprintf(stderr, "failed: %s\n", what), std::exit(1);
}

template <class Work> void region(const char *name, int calls, Work work) {
    for (int call = 0; call < calls; call++) {
        perfctr_marker_start(name);
        work(call);
        perfctr_marker_stop(name);
    }
    CHECK(cudaGetLastError());
    CHECK(cudaDeviceSynchronize());
}

// One for each thread. Every step adds 1 to it.
double *new_cells() {
    double *cells;
    CHECK(cudaMalloc(&cells, BLOCKS * THREADS * sizeof *cells));
    CHECK(cudaMemset(cells, 0, BLOCKS * THREADS * sizeof *cells));
    CHECK(cudaDeviceSynchronize());
    return cells;
}

void check_first(const double *cells, double steps) {
    double first;
    CHECK(cudaMemcpy(&first, cells, sizeof first, cudaMemcpyDeviceToHost));
    require(first == steps, "the program's output is right");
}

__device__ inline int thread() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ inline double fmas(double x, double one, int steps) {
#pragma unroll 16
    for (int i = 0; i < steps; i++)
        x = __fma_rn(x, one, one);
    return x;
}

__device__ inline double adds(double x, double one, int steps) {
#pragma unroll 16
    for (int i = 0; i < steps; i++)
        x = __dadd_rn(x, one);
    return x;
}

__device__ inline float products(unsigned halves, int steps) {
    float sum[4] = {};
    for (int i = 0; i < steps; i++)
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, "
                     "{%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
                     : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
                     : "r"(halves));
    return sum[0] + sum[1] + sum[2] + sum[3];
}

// The other lanes do integer work. Each `copy` is a kernel of its own.
template <int copy> __global__ void some_lanes(double *cells, double one, int lanes) {
    if (threadIdx.x % 32 < lanes) {
        cells[thread()] = fmas(cells[thread()], one, STEPS);
        return;
    }
    unsigned hash = thread();
#pragma unroll 16
    for (int i = 0; i < STEPS; i++)
        hash = (hash ^ hash >> 7) + i;
    ((unsigned *)cells)[2 * thread()] = hash & 1;
}

// Of every four FMAs, three are for some lanes only.
__global__ void masked(double *cells, double one, int lanes) {
    double x = cells[thread()];
#pragma unroll 4
    for (int i = 0; i < STEPS / 4; i++) {
        x = __fma_rn(x, one, one);
        if ((threadIdx.x + i) % 32 < lanes)
            asm volatile("fma.rn.f64 %0, %0, %1, %1; fma.rn.f64 %0, %0, %1, %1;"
                         "fma.rn.f64 %0, %0, %1, %1;"
                         : "+d"(x)
                         : "d"(one));
    }
    cells[thread()] = x;
}

__global__ void either(double *cells, double one, bool fused) {
    const double x = cells[thread()];
    cells[thread()] = fused ? fmas(x, one, STEPS) : adds(x, one, STEPS);
}

void branches() {
    double *const cells = new_cells();
    region("half", CALLS, [&](int) { some_lanes<0><<<BLOCKS, THREADS>>>(cells, 1, 16); });
    region("falling", CALLS, [&](int i) { some_lanes<1><<<BLOCKS, THREADS>>>(cells, 1, 32 - i); });
    region("masked", CALLS, [&](int) { masked<<<BLOCKS, THREADS>>>(cells, 1, 8); });
    region("fused", CALLS, [&](int) { either<<<BLOCKS, THREADS>>>(cells, 1, true); });
    region("plain", CALLS, [&](int) { either<<<BLOCKS, THREADS>>>(cells, 1, false); });
    check_first(cells, CALLS * STEPS * (4 + 7.0 / 16));
}

// Of a kernel `step(cells, one)` whose steps are that instruction on x and one, of that type.
std::string ptx_of(const std::string &instruction, const std::string &type) {
    std::string body;
    for (int i = 0; i < 16; i++)
        body += instruction;
    return ".version 8.0\n.target sm_75\n.address_size 64\n"
           ".visible .entry step(.param .u64 cells, .param .u32 given) {\n"
           ".reg .u32 block, index, done; .reg .u64 cell; .reg .pred more; .reg ." +
           type + " x, one;\nld.param.u32 index, [given]; cvt.rn." + type +
           ".u32 one, index;\nmov.u32 block, %ctaid.x; mov.u32 index, %tid.x;"
           "mad.lo.u32 index, block, " +
           std::to_string(THREADS) +
           ", index;\nld.param.u64 cell, [cells]; mad.wide.u32 cell, index, 8, cell; ld.global." +
           type + " x, [cell]; mov.u32 done, 0;\nagain:\n" + body +
           "add.u32 done, done, 16; setp.lt.u32 more, done, " + std::to_string(STEPS) +
           "; @more bra again;\nst.global." + type + " [cell], x; ret;\n}\n";
}

// As a JIT compiler does after an edit, it loads other code under the same name.
void reload() {
    double *cells = new_cells();
    unsigned one = 1;
    const auto run = [&](const char *name, const std::string &ptx) {
        cudaLibrary_t library;
        cudaKernel_t step;
        void *arguments[] = {&cells, &one};
        CHECK(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
        CHECK(cudaLibraryGetKernel(&step, library, "step"));
        region(name, CALLS,
               [&](int) { CHECK(cudaLaunchKernel((void *)step, BLOCKS, THREADS, arguments)); });
        CHECK(cudaLibraryUnload(library));
    };
    run("fma64", ptx_of("fma.rn.f64 x, x, one, one;\n", "f64"));
    run("add64", ptx_of("add.rn.f64 x, x, one;\n", "f64"));
    check_first(cells, 2 * CALLS * STEPS);
    run("fma32", ptx_of("fma.rn.f32 x, x, one, one;\n", "f32"));
}

// A quarter of its steps are adds.
__device__ __noinline__ double solve_task(double x, double one, int steps) {
    return adds(fmas(x, one, steps / 4 * 3), one, steps / 4);
}

__device__ __noinline__ float product_task(unsigned halves, int steps) {
    return products(halves, steps);
}

__global__ void call_solve(double *cells, double one, int steps) {
    cells[thread()] = solve_task(cells[thread()], one, steps);
}

__global__ void call_product(float *sums, unsigned halves, int steps) {
    sums[thread()] = product_task(halves, steps);
}

void tasks() {
    double *const cells = new_cells();
    float *const sums = (float *)new_cells();
    region("solve", CALLS, [&](int) { call_solve<<<BLOCKS, THREADS>>>(cells, 1, STEPS); });
    region("product", CALLS, [&](int) { call_product<<<BLOCKS, THREADS>>>(sums, 0, PRODUCTS); });
    check_first(cells, CALLS * STEPS);
}

template <int copy> __global__ void pairs(__half2 *cells, __half2 one) {
    __half2 x = cells[2 * thread()], y = cells[2 * thread() + 1];
#pragma unroll 32
    for (int i = 0; i < STEPS; i++)
        x = __hfma2(x, one, one), y = __hfma2(y, one, one);
    cells[2 * thread()] = x, cells[2 * thread() + 1] = y;
}

__global__ void product(float *sums, unsigned halves, int steps) {
    sums[thread()] = products(halves, steps);
}

// FP16 on the CUDA cores shares one pipe with FP32, and another with the tensor cores.
void halves() {
    __half2 *const cells = (__half2 *)new_cells(), one = __float2half2_rn(1);
    float *const sums = (float *)new_cells();
    region("alone", CALLS, [&](int) { pairs<0><<<BLOCKS, THREADS>>>(cells, one); });

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    pairs<1><<<BLOCKS, THREADS, 0, stream>>>(cells, one);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiate(&ready, graph));
    region("graph", CALLS, [&](int) { CHECK(cudaGraphLaunch(ready, stream)); });

    region("beside", CALLS, [&](int) {
        product<<<BLOCKS, THREADS>>>(sums, 0, PRODUCTS);
        pairs<2><<<BLOCKS, THREADS>>>(cells, one);
    });
}

constexpr int WORKERS = 64, REQUESTS = 100, REQUEST_STEPS = 64 * STEPS;
constexpr long long PATIENCE = 6'000'000'000; // cycles, or 3 s

struct Mailbox {
    volatile int asked, done[WORKERS];
};

__global__ void serve(Mailbox *box, double *cells, double one) {
    for (int request = 1;; request++) {
        for (const long long began = clock64(); threadIdx.x == 0 && box->asked < request;)
            if (clock64() - began > PATIENCE)
                break;
        if (__syncthreads_or(threadIdx.x == 0 && box->asked < request) || request > REQUESTS)
            return;
        cells[thread()] = fmas(cells[thread()], one, REQUEST_STEPS);
        __syncthreads();
        if (threadIdx.x == 0)
            box->done[blockIdx.x] = request, __threadfence_system();
    }
}

// One kernel serves all requests, so none of their regions launches anything. It prints their time.
void persistent() {
    using Clock = std::chrono::steady_clock;
    double *const cells = new_cells();
    std::chrono::duration<double> served{};
    Mailbox *box;
    CHECK(cudaHostAlloc(&box, sizeof *box, cudaHostAllocMapped));
    new (box) Mailbox{};
    region("serve", 1, [&](int) {
        serve<<<WORKERS, THREADS>>>(box, cells, 1);
        for (int request = 1; request <= REQUESTS; request++) {
            perfctr_marker_start("request");
            const auto began = Clock::now();
            box->asked = request;
            for (int worker = 0; worker < WORKERS; worker++)
                while (box->done[worker] < request)
                    require(Clock::now() - began < std::chrono::seconds(4), "the kernel answers");
            served += Clock::now() - began;
            perfctr_marker_stop("request");
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
        box->asked = REQUESTS + 1;
    });
    check_first(cells, double(REQUESTS) * REQUEST_STEPS);
    std::printf("%g\n", served.count());
}

__global__ void triad(double *a, const double *b, const double *c, double factor) {
    a[thread()] = __fma_rn(factor, c[thread()], b[thread()]);
}

// Pages move to the GPU as a kernel touches them, and back with no call of the driver.
void managed() {
    constexpr int LENGTH = 1 << 24, PAGE = 4096 / sizeof(double);
    double *a, *b, *c, sum = 0;
    for (double **array : {&a, &b, &c}) {
        CHECK(cudaMallocManaged(array, LENGTH * sizeof(double)));
        for (int i = 0; i < LENGTH; i++)
            (*array)[i] = 1;
    }
    const auto launch = [&](int) { triad<<<LENGTH / THREADS, THREADS>>>(a, b, c, 2); };
    region("faulting", 1, launch);
    region("resident", 100, launch);
    region("read_back", 1, [&](int) {
        for (int i = 0; i < LENGTH; i += PAGE)
            sum += a[i];
    });
    region("to_and_fro", 4, [&](int call) {
        for (int i = 0; i < LENGTH; i += PAGE)
            b[i] = 1;
        launch(call);
        CHECK(cudaDeviceSynchronize());
    });
    require(sum == 3.0 * LENGTH / PAGE, "the program's output is right");
}

// Every load passes L1 by.
__global__ void read_through(const uint4 *source, unsigned mask, unsigned count, double *cells) {
    unsigned digest = 0;
    for (unsigned i = thread(); i < count; i += BLOCKS * THREADS)
        digest |= __ldcg(source + (i & mask)).x;
    cells[thread()] = __fma_rn(cells[thread()], __hiloint2double(0x3ff00000, digest), 1.0);
}

// Both regions load 1 GiB a call: 4 MiB over and over, or all of it once.
void cache() {
    constexpr unsigned ALL = 1 << 26, CACHED = 1 << 18;
    double *const cells = new_cells();
    uint4 *source;
    CHECK(cudaMalloc(&source, ALL * sizeof *source));
    CHECK(cudaMemset(source, 0, ALL * sizeof *source));
    const auto reading = [&](unsigned length) {
        read_through<<<BLOCKS, THREADS>>>(source, length - 1, ALL, cells);
    };
    region("cached", 100, [&](int) { reading(CACHED); });
    region("streamed", 100, [&](int) { reading(ALL); });
    region("both", 100, [&](int) { reading(CACHED), reading(ALL); });
    check_first(cells, 400);
}

__global__ void widen(const __half *halves, float *sums, unsigned mask) {
    unsigned digest = 0;
#pragma unroll 8
    for (unsigned i = 0; i < STEPS / 16; i++)
        digest ^= __float_as_uint(__half2float(halves[(thread() + i) & mask]));
    sums[thread()] = __uint_as_float(digest);
}

// Its only floating-point instruction is HADD2.F32.
void conversions() {
    const __half *const halves = (__half *)new_cells();
    float *const sums = (float *)new_cells();
    region("widen", CALLS, [&](int) { widen<<<BLOCKS, THREADS>>>(halves, sums, 0xffff); });
}

template <int copy> __global__ void repeat(double *cells, double one, int steps) {
    cells[thread()] = fmas(cells[thread()], one, steps);
}

// A launch of about 27 ms, alone and after a small one of its kernel. It prints both wall times.
void sizes() {
    double *const cells = new_cells();
    const auto timed = [](const char *name, int calls, auto work) {
        const auto began = std::chrono::steady_clock::now();
        region(name, calls, work);
        const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
        std::printf("%f\n", took.count());
    };
    region("start", 1, [&](int) { repeat<0><<<BLOCKS, THREADS>>>(cells, 1, STEPS); });
    timed("alone", 1, [&](int) { repeat<1><<<BLOCKS, THREADS>>>(cells, 1, 96 * STEPS); });
    timed("sizes", 2,
          [&](int call) { repeat<2><<<BLOCKS, THREADS>>>(cells, 1, call ? 96 * STEPS : STEPS); });
    check_first(cells, 194 * STEPS);
}

__global__ void as_the_data_say(double *cells, double one, const int *steps) {
    cells[thread()] = fmas(cells[thread()], one, *steps);
}

__global__ void only_adds(double *cells, double one) {
    cells[thread()] = adds(cells[thread()], one, STEPS);
}

// Nothing shows that a second launch is long, so it is patched, and outlasts the wait for it.
void outlasting() {
    double *const cells = new_cells();
    const int lengths[] = {STEPS, 128 * STEPS};
    int *steps;
    CHECK(cudaMalloc(&steps, sizeof lengths));
    CHECK(cudaMemcpy(steps, lengths, sizeof lengths, cudaMemcpyHostToDevice));
    const auto fused = [&](int) { repeat<3><<<BLOCKS, THREADS>>>(cells, 1, STEPS); };
    region("around", CALLS / 2, fused);
    region("all", 1, [&](int) {
        for (int call = 0; call < 2; call++) {
            perfctr_marker_start("long");
            as_the_data_say<<<BLOCKS, THREADS>>>(cells, 1, steps + call);
            perfctr_marker_stop("long");
        }
        region("around", CALLS / 2, fused);
        region("after", CALLS, [&](int) { only_adds<<<BLOCKS, THREADS>>>(cells, 1); });
    });
    check_first(cells, (129 + 2 * CALLS) * STEPS);
}

int main(int count, char **arguments) {
    const std::map<std::string, void (*)()> cases = {
        {"branches", branches},    {"reload", reload},           {"tasks", tasks},
        {"halves", halves},        {"persistent", persistent},   {"managed", managed},
        {"cache", cache},          {"conversions", conversions}, {"sizes", sizes},
        {"outlasting", outlasting}};
    require(count == 2 && cases.count(arguments[1]), "the argument names a case");
    cases.at(arguments[1])();
}
