/* The fake CUPTI's SASS metrics. They need no hardware counter, count nothing while kernels are
 * traced, and a graph that is launched under them crashes. */
#include <cupti_sass_metrics.h>

#include "profiler.h"

enum { WARPS = 11, THREADS = 22, MOST = 4096, LEAST_SLOWDOWN = 25 };
#define PATCHED_SECONDS 3e-10 /* for each of a warp's instructions */

struct patching {
    size_t count;
    struct {
        const char *symbol;
        uint32_t offset;
        uint64_t metric, value;
    } records[MOST];
};

static _Atomic bool configured[16], was_unset[16];
static CUcontext configured_in[16];

/* A configuration holds memory of its context, which CUPTI frees as it is unset, or at exit. */
static void free_configuration(int gpu) {
    REQUIRE(!configured[gpu] || !configured_in[gpu] || !configured_in[gpu]->destroyed);
}

__attribute__((destructor)) static void free_configurations(void) {
    for (int gpu = 0; gpu < 16 && !met_fatal_error; gpu++) /* what it does then is not known */
        free_configuration(gpu);
}

double count_instructions(CUcontext context, const struct launched *kernel, bool from_graph) {
    struct patching *p = context->patching;
    if (!p || !kernel->symbol)
        return 1;
    REQUIRE(!from_graph);
    if (tracing || getenv("FAKE_TRACE") || !profiler_initialized)
        return 1;
    double issued = 0;
    for (int i = 0; i < INSTRUCTIONS && p->count + 2 <= MOST; i++) {
        if (!(kernel->code >> i & 1))
            continue;
        const int offset = 16 * fake_place_of(kernel->code, i);
        const double warps = warp_instructions(&kernel->load, i);
        issued += warps;
        p->records[p->count++] =
            (__typeof__(*p->records)){kernel->symbol, offset, WARPS, round(warps)};
        p->records[p->count++] = (__typeof__(*p->records)){kernel->symbol, offset, THREADS,
                                                           round(warps * lanes(&kernel->load))};
    }
    return fmax(LEAST_SLOWDOWN, PATCHED_SECONDS * issued / fmax(kernel->load.seconds, 1e-6));
}

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params *p) {
    CHECK(SassMetrics_GetProperties);
    p->metric.metricId = strstr(p->pMetricName, "thread") ? THREADS : WARPS;
    return 0;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params *p) {
    CHECK(SassMetricsSetConfig);
    if (was_unset[p->deviceIndex])
        return CUPTI_ERROR_OUT_OF_MEMORY;
    if (__atomic_exchange_n(&configured[p->deviceIndex], true, __ATOMIC_SEQ_CST))
        return CUPTI_ERROR_INVALID_OPERATION;
    CUcontext current = NULL;
    cuCtxGetCurrent(&current);
    configured_in[p->deviceIndex] = current && current->device == p->deviceIndex ? current : NULL;
    return 0;
}

CUptiResult cuptiSassMetricsUnsetConfig(CUpti_SassMetricsUnsetConfig_Params *p) {
    CHECK(SassMetricsUnsetConfig);
    free_configuration(p->deviceIndex);
    configured[p->deviceIndex] = false;
    was_unset[p->deviceIndex] = true;
    return 0;
}

CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params *p) {
    CHECK(SassMetricsEnable);
    REQUIRE(configured[p->ctx->device] && !p->ctx->patching && p->enableLazyPatching);
    p->ctx->patching = calloc(1, sizeof(struct patching));
    return 0;
}

CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params *p) {
    free(__atomic_exchange_n(&p->ctx->patching, NULL, __ATOMIC_SEQ_CST));
    CHECK(SassMetricsDisable);
    return 0;
}

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params *p) {
    CHECK(SassMetricsGetDataProperties);
    p->numOfPatchedInstructionRecords = ((struct patching *)p->ctx->patching)->count;
    p->numOfInstances = 1;
    return 0;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params *p) {
    MAY_FAIL; /* its stated size leaves its last field out */
    const struct patching *patching = p->ctx->patching;
    for (size_t i = 0; i < p->numOfPatchedInstructionRecords; i++) {
        p->pMetricsData[i].functionName = patching->records[i].symbol;
        p->pMetricsData[i].pcOffset = patching->records[i].offset;
        *p->pMetricsData[i].pInstanceValues = (CUpti_SassMetrics_InstanceValue){
            patching->records[i].metric, patching->records[i].value};
    }
    return 0;
}
