/* A fake libcuda: its devices, contexts, events, memory and streams. */
#include <dlfcn.h>

#include "driver.h"

#undef cuEventElapsedTime

struct fake_hooks fake_hooks;

struct CUevent_st {
    CUcontext context;
    _Atomic double at, at_last_use;
    _Atomic int holds;
};

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool initialised;
static CUcontext primaries[16];
_Thread_local CUcontext stack[8];
_Thread_local int depth;
static _Thread_local CUstreamCaptureMode capture_mode;
_Atomic(CUstream) capturing;
_Thread_local struct launched current;
static _Atomic unsigned correlations;
static _Atomic int64_t overhead_ns;

CUresult notify(int id, const char *name, int site, const void *params, CUresult result) {
    if (!site)
        current.correlation = ++correlations;
    if (fake_hooks.callback)
        fake_hooks.callback(CUPTI_CB_DOMAIN_DRIVER_API, id, name, site, CURRENT, params, &result,
                            &current);
    return result;
}

void notify_resource(int id, CUcontext context, const struct launched *kernel) {
    if (fake_hooks.callback)
        fake_hooks.callback(CUPTI_CB_DOMAIN_RESOURCE, id, NULL, 0, context, NULL, NULL, kernel);
}

int fake_card_of(int ordinal) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    for (int i = 0; list && i < ordinal; i++)
        if (!(list = strchr(list, ',')) || !*++list)
            return -1;
    const int card = list ? atoi(list) : ordinal;
    return card < setting("FAKE_GPUS", 1) ? card : -1;
}

CUresult cuInit(unsigned flags) {
    MAY_FAIL;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES"), *tool = getenv("CUDA_INJECTION64_PATH");
    if (!setting("FAKE_GPUS", 1) || (visible && !*visible))
        return CUDA_ERROR_NO_DEVICE;
    void *library = tool && !initialised ? dlopen(tool, RTLD_NOW) : NULL;
    if (library)
        ((int (*)(void))dlsym(library, "InitializeInjection"))();
    initialised = true;
    return 0;
}

CUresult cuDriverGetVersion(int *version) {
    MAY_FAIL;
    *version = setting("FAKE_CUDA", 13000);
    return 0;
}

CUresult cuDeviceGetCount(int *count) {
    MAY_FAIL;
    for (*count = 0; fake_card_of(*count) >= 0;)
        ++*count;
    return initialised ? 0 : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    MAY_FAIL;
    snprintf(name, size, "Fake GPU");
    return 0;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    MAY_FAIL;
    memset(uuid, 0xa0 + fake_card_of(device), sizeof *uuid);
    return 0;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    MAY_FAIL;
    *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR               ? 9
             : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT                 ? 100
             : attribute == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR       ? 2048
             : attribute == CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR        ? 32
             : attribute == CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR     ? 65536
             : attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR ? 228 << 10
             : attribute == CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK     ? 1024
             : attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE                        ? 50 << 20
             : attribute == CU_DEVICE_ATTRIBUTE_MPS_ENABLED ? setting("FAKE_MPS", 0)
                                                            : 0;
    return 0;
}

CUresult fake_create_context(CUcontext *context, CUdevice device) {
    *context = calloc(1, sizeof **context);
    (*context)->device = device;
    (*context)->card = fake_card_of(device);
    char path[4096];
    if (getenv("FAKE_DIR"))
        unlink(shared_path(path, "reset", (*context)->card));
    notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, *context, NULL);
    return 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(cuDevicePrimaryCtxRetain, NULL);
    if (!primaries[device])
        fake_create_context(&primaries[device], device);
    *context = primaries[device];
    return LEAVE(cuDevicePrimaryCtxRetain, NULL, 0);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return cuDevicePrimaryCtxReset(device);
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    *active = primaries[device] != NULL;
    return 0;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    notify_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, primaries[device], NULL);
    primaries[device]->destroyed = true;
    primaries[device] = NULL;
    return 0;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    CURRENT = context;
    return 0;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    MAY_FAIL;
    *context = CURRENT;
    return initialised ? 0 : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    MAY_FAIL;
    REQUIRE(!context->destroyed);
    stack[++depth] = context;
    return 0;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    REQUIRE(depth > 0);
    *context = stack[depth--];
    MAY_FAIL;
    return 0;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    MAY_FAIL;
    *device = CURRENT->device;
    return 0;
}

static double queue_end(CUcontext context) {
    pthread_mutex_lock(&lock);
    const double now = NOW, end = context->busy_until > now ? context->busy_until : now;
    pthread_mutex_unlock(&lock);
    return end;
}

void fake_add_overhead(double seconds) {
    overhead_ns += (int64_t)(seconds * 1e9);
}

/* For programs/stopwatch.py: when the queued work will end, its seconds so far, and the overhead.
 */
void fake_read_clocks(double clocks[3]) {
    clocks[0] = CURRENT ? queue_end(CURRENT) : NOW;
    clocks[1] = CURRENT ? CURRENT->worked : 0;
    clocks[2] = overhead_ns * 1e-9;
}

/* The queue stands still until then, with no work in it that a tool could see. */
void fake_delay_queue(double until) {
    pthread_mutex_lock(&lock);
    CURRENT->busy_until = fmax(CURRENT->busy_until, until);
    for (int i = 0; i < STREAMS; i++)
        CURRENT->streams[i] = CURRENT->busy_until;
    pthread_mutex_unlock(&lock);
}

CUresult fake_release(void) {
    CURRENT->releases++;
    return 0;
}

static void await_releases(CUcontext context, int holds) {
    for (int waited = 0; context->releases < holds; waited++) {
        REQUIRE(waited < 1000); /* a deadlock */
        wait_until(NOW + 0.01);
    }
}

CUresult cuProfilerStart(void) {
    ENTER(cuProfilerStart, NULL);
    return LEAVE(cuProfilerStart, NULL, 0);
}

CUresult cuProfilerStop(void) {
    ENTER(cuProfilerStop, NULL);
    return LEAVE(cuProfilerStop, NULL, 0);
}

void fake_synchronize(CUcontext context) {
    await_releases(context, context->holds);
    wait_until(queue_end(context));
}

_Atomic int finalizations;

void fake_finalize(void) {
    finalizations++;
    for (size_t i = 0; i < sizeof primaries / sizeof *primaries; i++) {
        REQUIRE(!primaries[i] || primaries[i]->holds == primaries[i]->releases); /* it would hang */
        if (primaries[i])
            fake_synchronize(primaries[i]);
    }
    correlations = 0;
    if (getenv("FAKE_DIR")) {
        FILE *const log = shared_file("finalized", 0, "a");
        fputc('\n', log);
        fclose(log);
    }
}

CUresult cuCtxSynchronize(void) {
    ENTER(cuCtxSynchronize, NULL);
    fake_synchronize(CURRENT);
    return LEAVE(cuCtxSynchronize, NULL, 0);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    MAY_FAIL;
    *event = calloc(1, sizeof **event);
    (*event)->context = CURRENT;
    return 0;
}

CUresult cuEventDestroy(CUevent event) {
    MAY_FAIL;
    REQUIRE(!event->context->destroyed);
    free(event);
    return 0;
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    MAY_FAIL;
    REQUIRE(!context->destroyed && event->context == context);
    if (context->captures) {
        context->capture_broken = true;
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    }
    event->at_last_use = event->at;
    event->at = queue_end(context);
    event->holds = context->holds;
    return 0;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    return cuCtxRecordEvent(CURRENT, event);
}

static CUresult query(CUevent event) {
    REQUIRE(!event->context->destroyed);
    if (capturing && capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        event->context->capture_broken = true;
    return event->at <= NOW && event->context->releases >= event->holds ? 0 : CUDA_ERROR_NOT_READY;
}

CUresult cuEventQuery(CUevent event) {
    MAY_FAIL;
    return query(event);
}

CUresult cuEventSynchronize(CUevent event) {
    MAY_FAIL;
    await_releases(event->context, event->holds);
    wait_until(event->at);
    return query(event);
}

static double time_shown(CUevent event) {
    const double late = setting("FAKE_STALE_US", 0) * 1e-6;
    return late && NOW < event->at + late ? event->at_last_use : event->at;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    MAY_FAIL;
    const double ended = time_shown(end);
    *milliseconds = getenv("FAKE_NAN_TIME") ? NAN : (ended - time_shown(start)) * 1e3;
    static _Atomic unsigned reads;
    if (!query(end) && ++reads % 97 == 0) /* an event may show its last use's time for a moment */
        *milliseconds = -1;
    if (*milliseconds < 0 && getenv("FAKE_PREEMPTED"))
        wait_until(NOW + 100e-6);
    return query(start) ? CUDA_ERROR_NOT_READY : query(end);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    MAY_FAIL;
    const CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return 0;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    MAY_FAIL;
    return 0;
}

/* Handle 1 is the kernel of --check-permissions, and BENCHMARK any of `perfctr calibrate`. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = strcmp(name, "known_answer") == 0 ? (CUfunction)1 : BENCHMARK;
    const cuModuleGetFunction_params params = {function, module, name};
    ENTER(cuModuleGetFunction, &params);
    return LEAVE(cuModuleGetFunction, &params, 0);
}

CUresult cuMemGetInfo(size_t *available, size_t *all) {
    *available = *all = (size_t)setting("FAKE_FREE_MB", 80000) << 20;
    return 0;
}

CUresult cuMemAlloc(CUdeviceptr *memory, size_t size) {
    MAY_FAIL;
    return 0;
}

CUresult cuMemAllocManaged(CUdeviceptr *memory, size_t size, unsigned flags) {
    ENTER(cuMemAllocManaged, NULL);
    return LEAVE(cuMemAllocManaged, NULL, 0);
}

/* It takes a millisecond. */
CUresult cuMemFree(CUdeviceptr memory) {
    ENTER(cuMemFree_v2, NULL);
    wait_until(NOW + 1e-3);
    return LEAVE(cuMemFree_v2, NULL, 0);
}

CUresult cuMemsetD8(CUdeviceptr memory, unsigned char value, size_t size) {
    return 0;
}

/* What a benchmark leaves: its cycles and nanoseconds. */
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) {
    memcpy(to, (uint64_t[]){3000, 2000}, size);
    return 0;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    MAY_FAIL;
    *stream = (CUstream)CURRENT;
    return 0;
}

CUresult cuStreamDestroy(CUstream stream) {
    MAY_FAIL;
    REQUIRE(!((CUcontext)stream)->destroyed);
    return 0;
}

/* All work is in one queue, so these have nothing to order. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    MAY_FAIL;
    return 0;
}

CUresult cuCtxWaitEvent(CUcontext context, CUevent event) {
    MAY_FAIL;
    return 0;
}

/* The queue's times are fixed as work joins it, so the function runs early, and the time that it
 * took joins the queue. That lead also keeps the queue full while the host is busy. */
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    MAY_FAIL;
    const CUcontext context = (CUcontext)stream;
    wait_until(queue_end(context) - 0.25);
    const double ahead = queue_end(context) - NOW;
    function(data);
    pthread_mutex_lock(&lock);
    context->busy_until = NOW + ahead;
    pthread_mutex_unlock(&lock);
    return 0;
}
