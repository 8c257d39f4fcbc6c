/* A fake libcupti, with the real one's costs and its silent failures. */
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <pthread.h>

#include "profiler.h"

/* CUPTI 13.5 on a driver for 13.0 names such calls, and refuses to enable them. */
enum { TOO_NEW = 1000 };

struct CUpti_Profiler_Host_Object {
    char passes[64]; /* the kind of each. This is also the configuration image */
    char chip[16];
    int type, kinds, count;
    struct {
        char name[128];
        int pass;
    } counters[256];
};

struct CUpti_RangeProfiler_Object {
    CUcontext context;
    struct image *image, *pending;
    FILE *claim;
    char passes[64];
    int cycles;
    size_t pushes, room;
    bool started, open, saw_graph;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static _Atomic bool enabled[8][2048];

static double on_work(CUcontext context, const struct launched *kernel, bool from_graph);

static void deliver(int domain, int id, const char *name, int site, CUcontext context,
                    const void *params, CUresult *result, const struct launched *kernel) {
    if (!subscriber || !enabled[domain][id])
        return;
    if (name) {
        const bool launch = id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
        subscriber(NULL, domain, id,
                   &(CUpti_CallbackData){.callbackSite = site,
                                         .symbolName = launch ? kernel->symbol : NULL,
                                         .correlationId = kernel->correlation,
                                         .functionName = name,
                                         .functionParams = params,
                                         .functionReturnValue = result,
                                         .context = context});
        return;
    }
    char cubin[CUBIN_SIZE];
    CUpti_ModuleResourceData module = {.pCubin = cubin};
    if (kernel) {
        module.moduleId = (size_t)kernel->symbol * 131 + kernel->code;
        module.cubinSize = fake_cubin(cubin, kernel->symbol, kernel->code);
    }
    subscriber(NULL, domain, id,
               &(CUpti_ResourceData){.context = context, .resourceDescriptor = &module});
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
    MAY_FAIL;
    if (subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    fake_hooks = (struct fake_hooks){deliver, on_work, trace_kernel};
    *handle = (CUpti_SubscriberHandle)&subscriber;
    return 0;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    MAY_FAIL;
    subscriber = NULL;
    memset(enabled, 0, sizeof enabled);
    return 0;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    MAY_FAIL;
    if (id == TOO_NEW)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_PROFILED)
        REQUIRE(enable); /* the trace and SASS metrics would miss all later launches */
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
    NAMED(cuMemPrefetchAsync_v2)
    NAMED(cuGreenCtxCreate)
    NAMED(cuGraphLaunch)
    NAMED(cuStreamBeginCapture_v2)
    NAMED(cuStreamEndCapture)
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetVersion(uint32_t *version) {
    MAY_FAIL;
    *version = 130001;
    return 0;
}

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params *p) {
    CHECK(Profiler_Initialize);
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

CUptiResult cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params *p) {
    static const char *const chips[] = {"TU102", "GH100", "AD102", "GB202", "GB20B"};
    CHECK(Profiler_Host_GetSupportedChips);
    p->ppChipNames = chips;
    p->numChips = 5;
    return 0;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params *p) {
    CHECK(Profiler_Host_Initialize);
    p->pHostObject = calloc(1, sizeof *p->pHostObject);
    p->pHostObject->type = p->profilerType;
    snprintf(p->pHostObject->chip, sizeof p->pHostObject->chip, "%s", p->pChipName);
    return 0;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params *p) {
    CHECK(Profiler_Host_Deinitialize);
    free(p->pHostObject);
    return 0;
}

/* The counters by which groups tell chips apart, with the chips that have each. As in CUPTI 12.8,
 * FAKE_OLD_NAMES gives GB202 the older names of the DRAM counters. */
static const struct {
    const char *name, *chips;
} catalog[] = {
    {"dram__bytes", "TU102 GH100 AD102 GB202"},
    {"dram__bytes_read", "TU102 GH100 AD102 old"},
    {"dram__bytes_write", "TU102 GH100 AD102 old"},
    {"dram__bytes_op_read", "GB202"},
    {"dram__bytes_op_write", "GB202"},
    {"lts__t_bytes", "TU102 GH100 AD102 GB202 GB20B"},
    {"nvlrx__bytes", "TU102 GH100"},
    {"pcie__read_bytes", "TU102 GH100 AD102 GB202"},
    {"sm__pipe_tensor_cycles_active", "TU102 GH100 AD102 GB202 GB20B"},
    {"sm__pipe_tensor_cycles_active_v2", "AD102"},
    {"sm__ops_path_tensor_src_fp64", "GH100 AD102 GB202 GB20B"},
    {"sm__ops_path_tensor_src_fp8", "GH100 AD102"},
    {"sm__ops_path_tensor_src_fp8_dst_fp32", "GB202 GB20B"},
    {"sm__ops_path_tensor_src_fp16_bf16_tf32_dst_fp32", "TU102"},
    {"sm__ops_path_tensor_op_hgmma_src_fp16", "GH100"},
    {"smsp__warps_issue_stalled_gmma", "GH100"},
    {"smsp__warps_issue_stalled_imc_miss", "TU102 GH100 AD102"},
    {"smsp__warps_issue_stalled_tex_throttle", "TU102 GH100 AD102 GB202 GB20B"},
};
enum { CATALOGUED = sizeof catalog / sizeof *catalog };

static bool on_chip(size_t entry, const char *chip_name) {
    const bool old = getenv("FAKE_OLD_NAMES") && strstr(catalog[entry].name, "dram__bytes_");
    return strstr(catalog[entry].chips, old ? "old" : chip_name);
}

/* A name that is not in the catalog is taken to exist. */
static bool exists(const CUpti_Profiler_Host_Object *host, const char *counter) {
    const size_t length = strcspn(counter, ".");
    for (size_t i = 0; i < CATALOGUED; i++)
        if (strlen(catalog[i].name) == length && !strncmp(catalog[i].name, counter, length))
            return on_chip(i, host->chip);
    return counter[length] && !strstr(counter, "_raed");
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params *p) {
    static const char *names[CATALOGUED];
    CHECK(Profiler_Host_GetBaseMetrics);
    p->ppMetricNames = names;
    p->numMetrics = 0;
    for (size_t i = 0; i < CATALOGUED && p->metricType == CUPTI_METRIC_TYPE_COUNTER; i++)
        if (on_chip(i, p->pHostObject->chip))
            names[p->numMetrics++] = catalog[i].name;
    return 0;
}

CUptiResult
cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params *p) {
    CHECK(Profiler_Host_GetMetricProperties);
    p->pDescription = "a fake counter";
    const bool known = strchr(p->pMetricName, '.') && exists(p->pHostObject, p->pMetricName);
    return known ? 0 : CUPTI_ERROR_INVALID_PARAMETER;
}

static int kind_of(const char *counter) {
    if (strstr(counter, "pcie__") || strstr(counter, "nvl"))
        return LINK;
    return strstr(counter, "_sass_") && !strstr(counter, ".peak") ? PATCHED : PLAIN;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params *p) {
    CHECK(Profiler_Host_ConfigAddMetrics);
    CUpti_Profiler_Host_Object *host = p->pHostObject;
    int kinds = 0, tensors = 0;
    for (size_t i = 0; i < p->numMetrics; i++) {
        if (!strchr(p->ppMetricNames[i], '.') || !exists(host, p->ppMetricNames[i]))
            return CUPTI_ERROR_INVALID_PARAMETER;
        const bool sampled = host->type == CUPTI_PROFILER_TYPE_PM_SAMPLING;
        if (sampled &&
            (strstr(p->ppMetricNames[i], "lookup") || strstr(p->ppMetricNames[i], "_ops_path_") ||
             strstr(p->ppMetricNames[i], "_sass_")))
            return CUPTI_ERROR_INVALID_PARAMETER;
        kinds |= sampled ? PLAIN : kind_of(p->ppMetricNames[i]);
        tensors +=
            !strstr(p->ppMetricNames[i], ".peak") &&
            (strstr(p->ppMetricNames[i], "_tensor_src_") || strstr(p->ppMetricNames[i], "imma"));
    }
    for (size_t i = 0; i < p->numMetrics; i++) {
        snprintf(host->counters[host->count].name, 128, "%s", p->ppMetricNames[i]);
        host->counters[host->count++].pass = strlen(host->passes);
    }
    for (int kind = PLAIN; kind <= LINK; kind *= 2)
        for (int i = 0; kinds & kind && i < (kind == PLAIN && tensors ? tensors : 1); i++)
            host->passes[strlen(host->passes)] = kind;
    host->kinds |= kinds;
    return host->kinds > LINK ? CUPTI_ERROR_NOT_SUPPORTED : 0;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params *p) {
    CHECK(Profiler_Host_GetConfigImageSize);
    p->configImageSize = sizeof p->pHostObject->passes;
    return 0;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params *p) {
    CHECK(Profiler_Host_GetConfigImage);
    memcpy(p->pConfigImage, p->pHostObject->passes, p->configImageSize);
    return 0;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params *p) {
    CHECK(Profiler_Host_GetNumOfPasses);
    p->numOfPasses = strlen((const char *)p->pConfigImage);
    return 0;
}

static double value_of(const char *counter, const struct range *range) {
    const double *const warps = range->warps;
    if (strstr(counter, ".pct") || strstr(counter, ".peak") || strstr(counter, ".per_"))
        return 50;
    if (strstr(counter, "op_fp64")) /* includes the tensor cores' instructions */
        return range->sum.dfma + range->sum.dadd + range->sum.tensor / 64;
    if (strstr(counter, "op_dadd"))
        return range->sum.dadd;
    if (strstr(counter, "op_ffma"))
        return range->sum.ffma;
    if (strstr(counter, "tensor_src_bf16"))
        return range->sum.hgmma + range->sum.hmma;
    if (strstr(counter, "pipe_tensor_cycles"))
        return 16 * warps[DMMA] + 4 * warps[HGMMA] + 6 * warps[HMMA];
    if (strstr(counter, "pipe_fp64_cycles"))
        return 2 * (warps[DFMA] + warps[DADD]);
    if (strstr(counter, "pipe_fma"))
        return warps[FFMA] + warps[IMAD];
    if (strstr(counter, "thread_inst_executed_pred_on_realtime"))
        return range->threads;
    if (strstr(counter, "inst_executed_realtime") || strstr(counter, "sass_inst_executed.")) {
        double all = 0;
        for (int i = 0; i < INSTRUCTIONS; i++)
            all += warps[i];
        return all;
    }
    if (strstr(counter, "ctxsw"))
        return range->switches;
    if (strstr(counter, "op_dfma"))
        return range->sum.dfma;
    if (strstr(counter, "tensor_src_fp64"))
        return range->sum.tensor;
    if (strstr(counter, "dram__bytes"))
        return strstr(counter, "read") ? range->sum.read : range->sum.written;
    return strstr(counter, "_op_") || strstr(counter, "tensor") ? 0 : range->launches;
}

static bool in_pass(const CUpti_Profiler_Host_Object *host, const char *counter, int pass) {
    for (int i = 0; i < host->count; i++)
        if (host->counters[i].pass == pass && strcmp(host->counters[i].name, counter) == 0)
            return true;
    return false;
}

CUptiResult
cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params *p) {
    CHECK(Profiler_Host_EvaluateToGpuValues);
    const struct range *range =
        &((const struct image *)p->pCounterDataImage)->ranges[p->rangeIndex];
    for (size_t i = 0; i < p->numMetrics; i++)
        p->pMetricValues[i] =
            in_pass(p->pHostObject, p->ppMetricNames[i], range->pass) && !getenv("FAKE_NAN")
                ? value_of(p->ppMetricNames[i], range)
                : NAN;
    return 0;
}

static double on_work(CUcontext context, const struct launched *kernel, bool from_graph) {
    const struct load *const load = &kernel->load;
    sample_pcs(context, kernel);
    pthread_mutex_lock(&lock);
    double slowdown = count_instructions(context, kernel, from_graph);
    CUpti_RangeProfiler_Object *profiler = context->profiler;
    if (profiler && profiler->open && profiler->pushes <= profiler->pending->capacity) {
        struct range *range = &profiler->pending->ranges[profiler->pending->count - 1];
        const bool patched = profiler->pending->kind == PATCHED;
        profiler->saw_graph |= patched && from_graph && load->dfma;
        if (!patched || (!from_graph && kernel->symbol && !tracing && !getenv("FAKE_TRACE"))) {
            add_work(range, load, kernel->symbol, 1);
            slowdown = patched ? 17 : 1;
        }
    }
    pthread_mutex_unlock(&lock);
    return slowdown;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *p) {
    CHECK(RangeProfiler_Enable);
    REQUIRE(!p->ctx->profiler);
    p->ctx->profiler = p->pRangeProfilerObject = calloc(1, sizeof *p->pRangeProfilerObject);
    p->pRangeProfilerObject->context = p->ctx;
    pass_time(0.05);
    return 0;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *p) {
    CHECK(RangeProfiler_Disable);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(!profiler->context->destroyed);
    pthread_mutex_lock(&lock);
    profiler->context->profiler = NULL;
    pthread_mutex_unlock(&lock);
    if (profiler->claim)
        fclose(profiler->claim);
    free(profiler->pending);
    free(profiler);
    return 0;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *p) {
    CHECK(RangeProfiler_GetCounterDataSize);
    p->counterDataSize = p->maxNumOfRanges * p->numMetrics * 22000;
    p->pRangeProfilerObject->room = p->maxNumOfRanges;
    return 0;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *p) {
    CHECK(RangeProfiler_CounterDataImage_Initialize);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    memset(p->pCounterData, 0, sizeof(struct image));
    if (profiler->pending) /* windows not yet decoded are lost too, with no error */
        profiler->pending->count = 0;
    pass_time(p->counterDataSize * 0.4e-9);
    return 0;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *p) {
    CHECK(RangeProfiler_SetConfig);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(!profiler->pending && p->maxRangesPerPass <= profiler->room);
    memcpy(profiler->passes, p->pConfig, p->configSize);
    profiler->image = (struct image *)p->pCounterDataImage;
    profiler->pending = calloc(1, image_size(p->maxRangesPerPass));
    profiler->pending->capacity = p->maxRangesPerPass;
    return 0;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *p) {
    CHECK(RangeProfiler_Start);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    if (!profiler->claim)
        profiler->claim = shared_file("counters", profiler->context->card, "we");
    if (flock(fileno(profiler->claim), LOCK_EX | LOCK_NB) != 0)
        return CUPTI_ERROR_HARDWARE_BUSY;
    profiler->pending->pass = profiler->cycles++ % strlen(profiler->passes);
    profiler->pending->kind = profiler->passes[profiler->pending->pass];
    profiler->pending->count = profiler->pushes = 0;
    profiler->started = true;
    return 0;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *p) {
    CHECK(RangeProfiler_Stop);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(profiler->pending->kind == PATCHED || profiler->pushes <= profiler->pending->capacity);
    if (!profiler->started || profiler->open || profiler->saw_graph)
        return CUPTI_ERROR_UNKNOWN;
    fake_synchronize(profiler->context);
    pass_time(profiler->pending->kind == PATCHED ? 0.2e-3 : 11e-3);
    profiler->started = false;
    return 0;
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *p) {
    CHECK(RangeProfiler_PushRange);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    if (!profiler->started || profiler->open || profiler->context->captures)
        return CUPTI_ERROR_UNKNOWN;
    pthread_mutex_lock(&lock);
    if (++profiler->pushes <= profiler->pending->capacity) {
        struct range *range = &profiler->pending->ranges[profiler->pending->count++];
        *range = (struct range){.pass = profiler->pending->pass};
        snprintf(range->name, sizeof range->name, "%s", p->pRangeName);
    }
    profiler->open = true;
    pthread_mutex_unlock(&lock);
    return 0;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *p) {
    CHECK(RangeProfiler_PopRange);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(profiler->open);
    fake_synchronize(profiler->context);
    pass_time(profiler->pending->kind == PATCHED ? 33e-6 : 0.97e-3);
    pthread_mutex_lock(&lock);
    profiler->open = false;
    pthread_mutex_unlock(&lock);
    return 0;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *p) {
    CHECK(RangeProfiler_DecodeData);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    struct image *image = profiler->image, *pending = profiler->pending;
    REQUIRE(!profiler->started && image->count + pending->count <= profiler->room);
    memcpy(image->ranges + image->count, pending->ranges, pending->count * sizeof *image->ranges);
    image->count += pending->count;
    p->numOfRangeDropped = 0;
    return 0;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *p) {
    CHECK(RangeProfiler_GetCounterDataInfo);
    p->numTotalRanges = ((const struct image *)p->pCounterDataImage)->count;
    return 0;
}

CUptiResult
cuptiRangeProfilerCounterDataGetRangeInfo(CUpti_RangeProfiler_CounterData_GetRangeInfo_Params *p) {
    CHECK(RangeProfiler_CounterData_GetRangeInfo);
    p->rangeName = ((const struct image *)p->pCounterDataImage)->ranges[p->rangeIndex].name;
    return 0;
}
