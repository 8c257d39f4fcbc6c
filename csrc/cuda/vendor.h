/* NVIDIA's libraries, opened at run time. */
#pragma once

#include <cuda.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_pcsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>
#include <cupti_version.h>
#include <stdbool.h>

/* Each with the suffix of the symbol to take: a version that CUDA 12 drivers have too. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(CtxGetCurrent, "")                                                                           \
    X(CtxGetDevice, "")                                                                            \
    X(CtxPushCurrent, "_v2")                                                                       \
    X(CtxPopCurrent, "_v2")                                                                        \
    X(CtxRecordEvent, "")                                                                          \
    X(CtxWaitEvent, "")                                                                            \
    X(DeviceGetAttribute, "")                                                                      \
    X(DeviceGetName, "")                                                                           \
    X(DeviceGetUuid, "_v2")                                                                        \
    X(EventCreate, "")                                                                             \
    X(EventDestroy, "_v2")                                                                         \
    X(EventElapsedTime, "")                                                                        \
    X(EventQuery, "")                                                                              \
    X(FuncGetParamInfo, "")                                                                        \
    X(GraphCreate, "")                                                                             \
    X(GraphDestroy, "")                                                                            \
    X(KernelGetParamInfo, "")                                                                      \
    X(LaunchHostFunc, "")                                                                          \
    X(StreamCreate, "")                                                                            \
    X(StreamDestroy, "_v2")                                                                        \
    X(StreamIsCapturing, "")                                                                       \
    X(StreamWaitEvent, "")                                                                         \
    X(ThreadExchangeStreamCaptureMode, "")

#define CALLBACK_FUNCTIONS(X)                                                                      \
    X(GetVersion)                                                                                  \
    X(GetTimestamp)                                                                                \
    X(Subscribe)                                                                                   \
    X(Finalize)                                                                                    \
    X(Unsubscribe)                                                                                 \
    X(EnableCallback)                                                                              \
    X(GetCallbackName)                                                                             \
    X(GetGraphId)                                                                                  \
    X(ActivityRegisterCallbacks)                                                                   \
    X(ActivityEnable) X(ActivityDisable) X(ActivityFlushAll) X(ActivityGetNextRecord)

#define PROFILER_FUNCTIONS(X)                                                                      \
    X(GetCubinCrc)                                                                                 \
    X(PCSamplingEnable)                                                                            \
    X(PCSamplingDisable)                                                                           \
    X(PCSamplingGetData)                                                                           \
    X(PCSamplingGetNumStallReasons)                                                                \
    X(PCSamplingGetStallReasons)                                                                   \
    X(PCSamplingSetConfigurationAttribute)                                                         \
    X(ProfilerInitialize)                                                                          \
    X(DeviceGetChipName)                                                                           \
    X(ProfilerHostInitialize)                                                                      \
    X(ProfilerHostDeinitialize)                                                                    \
    X(ProfilerHostConfigAddMetrics)                                                                \
    X(ProfilerHostGetConfigImageSize)                                                              \
    X(ProfilerHostGetConfigImage)                                                                  \
    X(ProfilerHostGetMetricProperties)                                                             \
    X(ProfilerHostGetNumOfPasses)                                                                  \
    X(ProfilerHostEvaluateToGpuValues)                                                             \
    X(RangeProfilerEnable)                                                                         \
    X(RangeProfilerDisable)                                                                        \
    X(RangeProfilerGetCounterDataSize)                                                             \
    X(RangeProfilerCounterDataImageInitialize)                                                     \
    X(RangeProfilerSetConfig)                                                                      \
    X(RangeProfilerStart)                                                                          \
    X(RangeProfilerStop)                                                                           \
    X(RangeProfilerPushRange)                                                                      \
    X(RangeProfilerPopRange)                                                                       \
    X(RangeProfilerDecodeData)                                                                     \
    X(RangeProfilerGetCounterDataInfo)                                                             \
    X(RangeProfilerCounterDataGetRangeInfo)                                                        \
    X(SassMetricsGetProperties)                                                                    \
    X(SassMetricsSetConfig)                                                                        \
    X(SassMetricsUnsetConfig)                                                                      \
    X(SassMetricsEnable)                                                                           \
    X(SassMetricsDisable) X(SassMetricsGetDataProperties) X(SassMetricsFlushData)

/* Newer CUPTI releases write past the size we state, so parameters live in zeroed, padded room. */
#define PADDED(type, name, ...)                                                                    \
    struct {                                                                                       \
        type params;                                                                               \
        char padding[1024];                                                                        \
    } name##_room = {.params = {__VA_ARGS__}};                                                     \
    type *const name = &name##_room.params

/* PC sampling names its structs and their sizes in another way than the rest. */
#define PARAMS(type, name, ...)                                                                    \
    PADDED(CUpti_##type##_Params, name, .structSize = CUpti_##type##_Params_STRUCT_SIZE,           \
           __VA_ARGS__)
#define PC_PARAMS(type, name, ...)                                                                 \
    PADDED(CUpti_##type##Params, name, .size = CUpti_##type##ParamsSize, __VA_ARGS__)

#define DRIVER_FIELD(name, version) __typeof__(cu##name) *name;
#define CUPTI_FIELD(name) __typeof__(cupti##name) *name;

extern struct driver {
    DRIVER_FUNCTIONS(DRIVER_FIELD)
} driver;

extern struct cupti {
    CALLBACK_FUNCTIONS(CUPTI_FIELD)
    PROFILER_FUNCTIONS(CUPTI_FIELD)
} cupti;

/* The driver library, if the process has loaded it. */
void *vendor_driver(void);

/* Fills both tables. Returns NULL, or what is missing. */
const char *vendor_load(void);

/* CUPTI has finalized itself. Its objects are gone, and no callback tells of a capture or of a
 * context's end any more. So until the next `vendor_load`, every call that could alter the program
 * fails with CUPTI_FINALIZED. Any thread may call this, with or without the session lock. */
void vendor_abandon(void);
bool vendor_abandoned(void);

/* NULL, or the profiler function that the loaded CUPTI is too old to have. */
const char *vendor_profiler_missing(void);
