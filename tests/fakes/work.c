/* The fake driver's kernels, copies and graphs. They queue up on a timeline that follows the real
 * clock. */
#include <fcntl.h>

#include "driver.h"

#define DEVICE CUPTI_ACTIVITY_MEMORY_KIND_DEVICE

static _Thread_local unsigned registers = 32;
static _Thread_local struct paged paged;
static struct graph {
    unsigned id;
    int traced_in;     /* which of CUPTI's lives, from 1 */
    bool ran_untraced; /* after that */
    size_t count;
    struct launched kernels[256];
} *captured;

/* The log, or -1 if nobody reads it. */
static int open_log(const struct load *load) {
    char path[4096];
    const bool sampled = access(shared_path(path, "sampling", CURRENT->card), F_OK) == 0;
    const bool wanted = sampled || load->watts || getenv("FAKE_LOG");
    shared_path(path, "load", CURRENT->card);
    return wanted ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
}

/* A few kernels may seem to be loaded again. */
static bool is_first_launch(const struct launched *kernel) {
    static _Atomic size_t loaded[1021];
    const size_t key = (size_t)kernel->symbol * 263 + kernel->code;
    return __atomic_exchange_n((size_t *)&loaded[key % 1021], key, __ATOMIC_RELAXED) != key;
}

/* `place_in_graph` is from 1, or 0 outside graphs. */
static void execute(struct launched work, size_t place_in_graph) {
    work.correlation = current.correlation;
    if (work.symbol && is_first_launch(&work))
        notify_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED, CURRENT, &work);
    if (work.symbol && place_in_graph <= 1)
        notify_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED, CURRENT, &work);
    const double slowdown =
        fake_hooks.slowdown ? fake_hooks.slowdown(CURRENT, &work, place_in_graph) : 1;
    const double seconds = work.load.seconds;
    work.load.seconds += fake_hooks.tracing_cost ? fake_hooks.tracing_cost(&work) : 0;
    fake_add_overhead(work.load.seconds * slowdown - seconds);
    const int log = open_log(&work.load); /* now, so that the work is logged as soon as it starts */
    pthread_mutex_lock(&lock);
    const size_t stream = work.stream - FIRST_STREAM;
    double *const queue = stream < STREAMS ? &CURRENT->streams[stream] : &CURRENT->busy_until;
    const double start = fmax(*queue, NOW), end = *queue = start + work.load.seconds * slowdown;
    CURRENT->busy_until = fmax(CURRENT->busy_until, end);
    CURRENT->worked += seconds;
    pthread_mutex_unlock(&lock);
    if (log >= 0) {
        const struct logged logged = {
            start, end, work.load, getpid(), work.symbol, slowdown > 1, faults_of(CURRENT->card)};
        (void)!write(log, &logged, sizeof logged);
        close(log);
    }
    if (fake_hooks.queued)
        fake_hooks.queued(&work, start, end);
    if (fake_uvm_page)
        fake_uvm_page(0xa0 + fake_card_of(CURRENT->device), work.paged, start, end);
    if (slowdown > 1 && !CURRENT->patching) /* a launch blocks inside a range that patches */
        fake_synchronize(CURRENT);
}

/* A kernel's handle is a small number, or the address of its symbol. Launches of one number that
 * run other instructions are of other kernels. */
static const char *symbol_of(CUfunction function, unsigned code) {
    static char *names[4096][1 << CODE_BITS];
    static pthread_mutex_t naming = PTHREAD_MUTEX_INITIALIZER;
    const size_t number = (size_t)function;
    if (number >= 4096)
        return (const char *)function;
    pthread_mutex_lock(&naming);
    if (!names[number][code])
        REQUIRE(asprintf(&names[number][code], "kernel_%zu_%x", number, code) > 0);
    pthread_mutex_unlock(&naming);
    return names[number][code];
}

/* Of the kernels that this thread launches from now on. */
void fake_set_registers(unsigned count) {
    registers = count;
}

/* The next kernel that this thread launches begins by faulting on so many bytes. */
void fake_set_faults(size_t bytes, double seconds) {
    paged = (struct paged){.to_gpu = bytes, .faulting = seconds};
}

/* A round of a loop takes 10 us, a pass over memory 2 ms, and an empty kernel 20 us. */
static struct load benchmark(unsigned blocks, unsigned count) {
    return (struct load){blocks == 1 ? 20e-6 : blocks == 800 ? count * 1e-5 : 2e-3};
}

CUresult cuLaunchKernel(CUfunction f, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream, void **args,
                        void **extra) {
    const struct load load = f == (CUfunction)1
                                 ? (struct load){1e-5, (double)gx * bx * *(unsigned *)args[1]}
                             : f == BENCHMARK ? benchmark(gx, *(unsigned *)args[1])
                                              : *(struct load *)args[0];
    const unsigned code =
        fake_code_of(&load, (size_t)f >= 4096 && f != BENCHMARK ? (char *)f : NULL);
    const CUfunction handle =
        (CUfunction)((size_t)f << CODE_BITS | code * !getenv("FAKE_ONE_HANDLE"));
    const cuLaunchKernel_params params = {handle, gx,     gy,     gz,   bx,   by,
                                          bz,     shared, stream, args, extra};
    current = (struct launched){load, symbol_of(f, code), code,
                                .shape = {gx, bx, shared, registers}, .stream = (size_t)stream};
    current.paged = paged;
    paged = (struct paged){0};
    ENTER(cuLaunchKernel, &params);
    if (stream && stream == capturing) {
        REQUIRE(captured->count < sizeof captured->kernels / sizeof *captured->kernels);
        captured->kernels[captured->count++] = current;
    } else {
        if ((strstr(current.symbol, "ncclDev") && !getenv("FAKE_PEERS_READY")) ||
            strstr(current.symbol, "waiter"))
            CURRENT->holds++; /* until fake_release */
        execute(current, 0);
    }
    return LEAVE(cuLaunchKernel, &params, 0);
}

/* Kernels with a number have the handles of functions, and those with a symbol that of a library's
 * kernel. If "repeat" is in it, a count follows the load. */
static CUresult parameter(void *handle, bool with_symbol, size_t index, size_t *size) {
    const size_t f = (size_t)handle >> CODE_BITS;
    if ((f >= 4096) != with_symbol)
        return CUDA_ERROR_INVALID_HANDLE;
    const size_t count =
        with_symbol && strstr((char *)f, "repeat") ? 2 : f != 1 && f != (size_t)BENCHMARK;
    *size = index ? sizeof(uint64_t) : 0; /* the load stands for data, which no argument shows */
    return index < count ? 0 : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *size) {
    MAY_FAIL;
    return parameter(function, false, index, size);
}

CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t *offset, size_t *size) {
    MAY_FAIL;
    return parameter(kernel, true, index, size);
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size) {
    const cuMemcpyDtoD_v2_params params = {to, from, size};
    ENTER(cuMemcpyDtoD_v2, &params);
    execute((struct launched){{.seconds = size / 1e12, .read = size, .written = size},
                              .from = DEVICE,
                              .to = DEVICE,
                              .bytes = size},
            0);
    return LEAVE(cuMemcpyDtoD_v2, &params, 0);
}

/* Each address is a kind of memory. Pageable memory is slower, and the call waits for its copy. */
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    const cuMemcpyAsync_params params = {to, from, size, stream};
    const bool pageable =
        from == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || to == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    const struct load load = {size / (pageable ? 10e9 : 50e9), .read = size * (from == DEVICE),
                              .written = size * (to == DEVICE)};
    ENTER(cuMemcpyAsync, &params);
    execute(
        (struct launched){load, .stream = (size_t)stream, .from = from, .to = to, .bytes = size},
        0);
    if (pageable)
        fake_synchronize(CURRENT);
    return LEAVE(cuMemcpyAsync, &params, 0);
}

CUresult cuMemPrefetchAsync(CUdeviceptr at, size_t size, CUmemLocation to, unsigned flags,
                            CUstream stream) {
    const cuMemPrefetchAsync_v2_params params = {at, size, to, flags, stream};
    ENTER(cuMemPrefetchAsync_v2, &params);
    execute((struct launched){{.seconds = size / 1e12, .written = size}, .paged.to_gpu = size}, 0);
    return LEAVE(cuMemPrefetchAsync_v2, &params, 0);
}

/* The host reads managed memory, whose pages migrate at 4 GB/s with no call of the driver. */
void fake_touch_managed(size_t size) {
    current.correlation = 0;
    execute((struct launched){{.seconds = size / 4e9, .read = size}, .paged.to_host = size}, 0);
    fake_synchronize(CURRENT);
}

CUresult cuGreenCtxCreate(CUgreenCtx *made, CUdevResourceDesc part, CUdevice device,
                          unsigned flags) {
    ENTER(cuGreenCtxCreate, NULL);
    return LEAVE(cuGreenCtxCreate, NULL, 0);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    MAY_FAIL;
    *status = stream == capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return 0;
}

static struct graph *new_graph(void) {
    static _Atomic unsigned made;
    struct graph *const graph = calloc(1, sizeof *graph);
    graph->id = ++made;
    return graph;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    MAY_FAIL;
    *graph = (CUgraph)new_graph();
    return 0;
}

CUresult cuGraphDestroy(CUgraph graph) {
    MAY_FAIL;
    free(graph);
    return 0;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER(cuStreamBeginCapture_v2, NULL);
    captured = new_graph();
    CURRENT->captures++;
    capturing = stream;
    return LEAVE(cuStreamBeginCapture_v2, NULL, 0);
}

/* A graph is its kernels in order, and needs no instantiation. */
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER(cuStreamEndCapture, NULL);
    *graph = (CUgraph)captured;
    capturing = NULL;
    CURRENT->captures--;
    return LEAVE(cuStreamEndCapture, NULL,
                 CURRENT->capture_broken ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : 0);
}

/* One that ran traced and then untraced writes to memory that is freed as CUPTI is finalized. */
static bool survives(struct graph *graph) {
    if (graph->ran_untraced && graph->traced_in != 1 + finalizations)
        return false;
    const bool traced = fake_hooks.tracing && *fake_hooks.tracing;
    graph->ran_untraced = graph->traced_in == 1 + finalizations && !traced;
    graph->traced_in = traced ? 1 + finalizations : graph->traced_in;
    return true;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
    const cuGraphLaunch_params params = {graph, stream};
    ENTER(cuGraphLaunch, &params);
    if (!survives((struct graph *)graph))
        return LEAVE(cuGraphLaunch, &params, CUDA_ERROR_LAUNCH_FAILED);
    for (size_t i = 0; i < ((struct graph *)graph)->count; i++)
        execute(((struct graph *)graph)->kernels[i], i + 1);
    return LEAVE(cuGraphLaunch, &params, 0);
}
