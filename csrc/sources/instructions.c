#include "instructions.h"

#include <stdlib.h>

#include "base/plan.h"
#include "cuda/callbacks.h"
#include "journal/journal.h"
#include "symbols.h"

static const char *const metrics[] = {"smsp__sass_inst_executed",
                                      "smsp__sass_thread_inst_executed_pred_on"};
enum { METRICS = sizeof metrics / sizeof *metrics };

#define CALL(function, params) FAULT_TRY(c->fault, cupti.function(params), "cupti" #function)

/* A configuration outlives cuptiFinalize, and once one has been unset, CUPTI refuses every later
 * one. It holds memory of its context, so CUPTI crashes at exit if that context ended first. */
static struct {
    CUcontext context; /* NULL unless one is set */
    bool was_unset;
} configs_of[MAX_GPUS];

static CUptiResult configure(CUpti_SassMetricsSetConfig_Params *set, CUcontext context) {
    const int gpu = set->deviceIndex;
    const CUptiResult result = cupti.SassMetricsSetConfig(set);
    if (result && !(configs_of[gpu].context && result == CUPTI_ERROR_INVALID_OPERATION))
        return result;
    configs_of[gpu].context = context;
    return CUPTI_SUCCESS;
}

bool instructions_open(struct instructions *c, struct fault *fault, CUcontext context) {
    const int gpu = fault->gpu;
    *c = (struct instructions){.fault = fault, .context = context};
    const char *const missing = vendor_profiler_missing();
    if (missing)
        return fault_check(fault, CUPTI_ERROR_API_NOT_IMPLEMENTED, missing);
    PARAMS(Profiler_Initialize, initialize);
    PARAMS(Device_GetChipName, chip, .deviceIndex = gpu);
    if (!CALL(ProfilerInitialize, initialize) || !CALL(DeviceGetChipName, chip))
        return false;
    CUpti_SassMetrics_Config configs[METRICS] = {0};
    for (int i = 0; i < METRICS; i++) {
        PARAMS(SassMetrics_GetProperties, about, .pChipName = chip->pChipName,
               .pMetricName = metrics[i]);
        if (!CALL(SassMetricsGetProperties, about))
            return false;
        configs[i].metricId = c->thread_metric = about->metric.metricId;
    }
    PARAMS(SassMetricsSetConfig, set, .numOfMetricConfig = METRICS, .pConfigs = configs,
           .deviceIndex = gpu);
    c->finalizations = callbacks_finalizations();
    return c->ready = FAULT_TRY(fault, configure(set, context), "cuptiSassMetricsSetConfig");
}

void instructions_give_way(int gpu) {
    PARAMS(SassMetricsUnsetConfig, unset, .deviceIndex = gpu);
    if (configs_of[gpu].context && !vendor_abandoned()) {
        cupti.SassMetricsUnsetConfig(unset);
        configs_of[gpu].was_unset = true;
    }
    configs_of[gpu].context = NULL;
}

void instructions_context_ending(CUcontext context) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (configs_of[gpu].context == context)
            instructions_give_way(gpu);
}

void instructions_recording_ends(void) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        instructions_give_way(gpu);
}

bool instructions_can_be_counted(int gpu, CUcontext context) {
    return !configs_of[gpu].was_unset &&
           (!configs_of[gpu].context || configs_of[gpu].context == context);
}

/* After cuptiFinalize it silently counts nothing, until it is set up again. */
bool instructions_begin(struct instructions *c) {
    callbacks_wake();
    const bool ready = c->ready && c->finalizations == callbacks_finalizations();
    PARAMS(SassMetricsEnable, enable, .ctx = c->context, .enableLazyPatching = 1);
    return (ready || instructions_open(c, c->fault, c->context)) && CALL(SassMetricsEnable, enable);
}

/* CUPTI gives a record for each instruction and metric. */
static void journal_counts(const struct instructions *c, const CUpti_SassMetrics_Data *data,
                           size_t count, uint32_t launch) {
    const char *name = NULL;
    uint32_t symbol = 0;
    for (const CUpti_SassMetrics_Data *end = data + count; data < end; data++) {
        const CUpti_SassMetrics_InstanceValue *counted = data->pInstanceValues;
        if (!counted->value || !data->functionName)
            continue;
        if (data->functionName != name)
            symbol = symbols_number(name = data->functionName);
        journal_write(
            &(struct instruction_record){.kind = RECORD_INSTRUCTION,
                                         .gpu = c->fault->gpu,
                                         .by_thread = counted->metricId == c->thread_metric,
                                         .symbol = symbol,
                                         .launch = launch,
                                         .offset = data->pcOffset,
                                         .count = counted->value});
    }
}

static bool read_counts(struct instructions *c, uint32_t launch) {
    PARAMS(SassMetricsGetDataProperties, about, .ctx = c->context);
    if (!CALL(SassMetricsGetDataProperties, about))
        return false;
    const size_t count = about->numOfPatchedInstructionRecords;
    if (!count)
        return true;
    const size_t each = about->numOfInstances * METRICS;
    CUpti_SassMetrics_Data *data = calloc(count, sizeof *data);
    CUpti_SassMetrics_InstanceValue *values = calloc(count * each, sizeof *values);
    for (size_t i = 0; data && values && i < count; i++)
        data[i] = (CUpti_SassMetrics_Data){.structSize = sizeof *data,
                                           .pInstanceValues = values + i * each};
    PARAMS(SassMetricsFlushData, flush, .ctx = c->context, .numOfPatchedInstructionRecords = count,
           .numOfInstances = about->numOfInstances, .pMetricsData = data);
    const CUptiResult allocated = data && values ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY;
    const bool read =
        fault_check(c->fault, allocated, "malloc") && CALL(SassMetricsFlushData, flush);
    if (read)
        journal_counts(c, data, count, launch);
    free(values);
    free(data);
    return read;
}

/* Patching ends even after a failure. */
bool instructions_end(struct instructions *c, uint32_t launch) {
    const bool read = read_counts(c, launch);
    PARAMS(SassMetricsDisable, disable, .ctx = c->context);
    if (!CALL(SassMetricsDisable, disable) || !read)
        return false;
    fault_clear(c->fault);
    return true;
}
