#include "instructions.h"

#include <stdlib.h>

#include "journal/journal.h"
#include "symbols.h"

static const char *const metrics[] = {"smsp__sass_inst_executed",
                                      "smsp__sass_thread_inst_executed_pred_on"};
enum { METRICS = sizeof metrics / sizeof *metrics };

#define CALL(function, params) (!c->failed && check(c, cupti.function(params), "cupti" #function))

static bool check(struct instructions *c, CUptiResult result, const char *call) {
    if (result != CUPTI_SUCCESS && !c->failed) {
        c->failed = true;
        journal_note(NOTE_MIXES_FAILED, c->gpu, result, call);
    }
    return !c->failed;
}

bool instructions_open(struct instructions *c, int gpu, CUcontext context) {
    *c = (struct instructions){.gpu = gpu, .context = context};
    const char *const missing = vendor_profiler_missing();
    if (missing)
        return check(c, CUPTI_ERROR_API_NOT_IMPLEMENTED, missing);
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
    return c->configured = CALL(SassMetricsSetConfig, set);
}

void instructions_close(struct instructions *c) {
    PARAMS(SassMetricsUnsetConfig, unset, .deviceIndex = c->gpu);
    if (c->configured)
        cupti.SassMetricsUnsetConfig(unset);
    c->configured = false;
}

bool instructions_begin(struct instructions *c) {
    PARAMS(SassMetricsEnable, enable, .ctx = c->context, .enableLazyPatching = 1);
    return CALL(SassMetricsEnable, enable);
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
                                         .gpu = c->gpu,
                                         .by_thread = counted->metricId == c->thread_metric,
                                         .symbol = symbol,
                                         .launch = launch,
                                         .offset = data->pcOffset,
                                         .count = counted->value});
    }
}

static void read_counts(struct instructions *c, uint32_t launch) {
    PARAMS(SassMetricsGetDataProperties, about, .ctx = c->context);
    if (!CALL(SassMetricsGetDataProperties, about) || !about->numOfPatchedInstructionRecords)
        return;
    const size_t count = about->numOfPatchedInstructionRecords;
    const size_t each = about->numOfInstances * METRICS;
    CUpti_SassMetrics_Data *data = calloc(count, sizeof *data);
    CUpti_SassMetrics_InstanceValue *values = calloc(count * each, sizeof *values);
    for (size_t i = 0; data && values && i < count; i++)
        data[i] = (CUpti_SassMetrics_Data){.structSize = sizeof *data,
                                           .pInstanceValues = values + i * each};
    PARAMS(SassMetricsFlushData, flush, .ctx = c->context, .numOfPatchedInstructionRecords = count,
           .numOfInstances = about->numOfInstances, .pMetricsData = data);
    if (check(c, data && values ? CUPTI_SUCCESS : CUPTI_ERROR_OUT_OF_MEMORY, "malloc") &&
        CALL(SassMetricsFlushData, flush))
        journal_counts(c, data, count, launch);
    free(values);
    free(data);
}

/* Patching ends even after a failure. */
void instructions_end(struct instructions *c, uint32_t launch) {
    read_counts(c, launch);
    PARAMS(SassMetricsDisable, disable, .ctx = c->context);
    check(c, cupti.SassMetricsDisable(disable), "cuptiSassMetricsDisable");
}
