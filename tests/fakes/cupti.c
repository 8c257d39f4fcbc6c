/* A fake libcupti, with the real one's costs and its silent failures. This part has its callbacks,
 * and what it says of the device. No card has checked what these two variables do:
 *
 *   FAKE_CUPTI  the API version (130001), with the bugs that its successors' release notes name
 *   FAKE_WSL    timestamps are on the raw monotonic clock, as from CUPTI 13 under WSL */
#include <cupti.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>

#include "profiler.h"

/* CUPTI 13.5 on a driver for 13.0 names such calls, and refuses to enable them. */
enum { TOO_NEW = 1000 };

static _Atomic CUpti_CallbackFunc subscriber;
static _Atomic bool enabled[8][2048];
static int sessions;
static _Atomic int in_callbacks;
_Atomic bool profiler_initialized;
_Thread_local bool in_resource_callback;

int fake_release_number(void) {
    return getenv("FAKE_CUPTI_12_6") ? 24 : setting("FAKE_CUPTI", 130001);
}

/* How the IDs go wrong is not documented. With FAKE_GRAPH_IDS=same all graphs get one, and with
 * FAKE_GRAPH_IDS=other a launch's kernels get another than its callbacks. */
static bool spoils_graph_ids(const char *how) {
    const char *const chosen = getenv("FAKE_GRAPH_IDS");
    return chosen && !strcmp(chosen, how) && sessions > 1 && fake_release_number() < 130101;
}

static void call_back(int domain, int id, const char *name, int site, CUcontext context,
                      const void *params, CUresult *result, const struct launched *kernel) {
    const CUpti_CallbackFunc receiver = subscriber;
    if (!receiver || !enabled[domain][id])
        return;
    if (name) {
        const bool launch = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
        in_callbacks++;
        receiver(NULL, domain, id,
                 &(CUpti_CallbackData){.callbackSite = site,
                                       .symbolName = launch ? kernel->symbol : NULL,
                                       .correlationId = kernel->correlation,
                                       .functionName = name,
                                       .functionParams = params,
                                       .functionReturnValue = result,
                                       .context = context});
        in_callbacks--;
        return;
    }
    char cubin[CUBIN_SIZE];
    CUpti_ModuleResourceData module = {.pCubin = cubin};
    if (kernel) {
        module.moduleId = (size_t)kernel->symbol * 263 + kernel->code;
        module.cubinSize = fake_cubin(cubin, kernel->symbol, kernel->code);
    }
    in_resource_callback = true;
    receiver(NULL, domain, id,
             &(CUpti_ResourceData){.context = context, .resourceDescriptor = &module});
    in_resource_callback = false;
}

/* For a test to show real machine code, as if the program had loaded it. */
void fake_show_module(const char *cubin, size_t size) {
    CUpti_ModuleResourceData module = {.pCubin = cubin, .cubinSize = size};
    if (subscriber && enabled[CUPTI_CB_DOMAIN_RESOURCE][CUPTI_CBID_RESOURCE_MODULE_LOADED])
        subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                   &(CUpti_ResourceData){.resourceDescriptor = &module});
}

static void deliver(int domain, int id, const char *name, int site, CUcontext context,
                    const void *params, CUresult *result, const struct launched *kernel) {
    const int resource = domain == CUPTI_CB_DOMAIN_RESOURCE ? id : 0;
    const bool graph = name && id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch;
    unsigned *const correlation = graph ? (unsigned *)&kernel->correlation : NULL;
    if (resource == CUPTI_CBID_RESOURCE_MODULE_PROFILED && fake_release_number() < 27 && !tracing)
        return;
    if (graph)
        *correlation = spoils_graph_ids("same") ? 1 << 29 : *correlation & ~(1 << 30);
    call_back(domain, id, name, site, context, params, result, kernel);
    if (graph && spoils_graph_ids("other"))
        *correlation |= 1 << 30;
    if (resource == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING)
        trace_unloading(), pcs_unloading();
    if (resource == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) /* the call that does so ends */
        call_back(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2,
                  "cuDevicePrimaryCtxReset_v2", CUPTI_API_EXIT, NULL, NULL, &(CUresult){0},
                  &(struct launched){0});
}

/* CUPTI meets a fatal error and finalizes itself. Its objects must not be used after that. */
bool met_fatal_error;
int fake_fatal_error(void) {
    met_fatal_error = true;
    const CUpti_CallbackFunc last = subscriber;
    const bool wanted = enabled[CUPTI_CB_DOMAIN_STATE][CUPTI_CBID_STATE_FATAL_ERROR];
    subscriber = NULL;
    tracing = false;
    memset(enabled, 0, sizeof enabled);
    if (wanted)
        last(NULL, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR,
             &(CUpti_StateData){.notification = {CUPTI_ERROR_OUT_OF_MEMORY}});
    return 0;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
    MAY_FAIL;
    if (subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    sessions++;
    fake_hooks = (struct fake_hooks){deliver, on_work, tracing_cost, trace_kernel, &tracing};
    *handle = (CUpti_SubscriberHandle)&subscriber;
    return 0;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    MAY_FAIL;
    REQUIRE(subscriber);
    subscriber = NULL;
    memset(enabled, 0, sizeof enabled);
    return 0;
}

/* It waits for all work, and frees what a thread that is in a callback goes on to use. */
CUptiResult cuptiFinalize(void) {
    MAY_FAIL;
    REQUIRE(!in_callbacks);
    subscriber = NULL;
    memset(enabled, 0, sizeof enabled);
    trace_finalize();
    profiler_initialized = false;
    fake_finalize();
    pass_time(setting("FAKE_FINALIZE_MS", 2) * 1e-3);
    return 0;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    MAY_FAIL;
    if (id == TOO_NEW)
        return CUPTI_ERROR_INVALID_PARAMETER;
    /* Later launches could be missed, or all get one correlation ID. */
    REQUIRE(enable || domain == CUPTI_CB_DOMAIN_RESOURCE);
    enabled[domain][id] = enable;
    return 0;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    MAY_FAIL;
#define NAMED(function)                                                                            \
    if (id == CUPTI_DRIVER_TRACE_CBID_##function)                                                  \
        return *name = #function, 0;
    if (id == TOO_NEW)
        return *name = "cuMemcpyOfALaterDriver", 0;
    NAMED(cuCtxSynchronize)
    NAMED(cuLaunchKernel)
    NAMED(cuProfilerStart)
    NAMED(cuProfilerStop)
    NAMED(cuMemcpyDtoD_v2)
    NAMED(cuMemcpyAsync)
    NAMED(cuMemFree_v2)
    NAMED(cuMemAllocManaged)
    NAMED(cuDevicePrimaryCtxRetain)
    NAMED(cuMemPrefetchAsync_v2)
    NAMED(cuGreenCtxCreate)
    NAMED(cuModuleUnload)
    NAMED(cuModuleGetFunction)
    NAMED(cuDevicePrimaryCtxReset_v2)
    NAMED(cuGraphLaunch)
    NAMED(cuStreamBeginCapture_v2)
    NAMED(cuStreamEndCapture)
    return CUPTI_ERROR_INVALID_PARAMETER;
}

/* The fake driver's graphs begin with it. */
CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t *id) {
    MAY_FAIL;
    *id = *(const unsigned *)graph;
    return 0;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    MAY_FAIL;
    *version = fake_release_number();
    return 0;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p) {
    CHECK(Profiler_Initialize);
    profiler_initialized = true;
    return 0;
}

static const char *chip(void) {
    return getenv("FAKE_CHIP") ? getenv("FAKE_CHIP") : "GH100";
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params *p) {
    CHECK(Device_GetChipName);
    p->pChipName = chip();
    return 0;
}

CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params *p) {
    CHECK(Profiler_DeviceSupported);
    p->isSupported = p->architecture = p->sli = p->vGpu = p->confidentialCompute = p->cmp = p->wsl =
        CUPTI_PROFILER_CONFIGURATION_SUPPORTED;
    if (getenv("FAKE_VGPU"))
        p->isSupported = p->vGpu = CUPTI_PROFILER_CONFIGURATION_DISABLED;
    return 0;
}
