#include "roles.h"

#include <fnmatch.h>
#include <stddef.h>

/* Matched by name, first match first, so that the variants of later CUDA releases are seen too. */
static const struct {
    const char *pattern;
    enum role role;
} rules[] = {
    {"cuProfilerStart*", PROFILER_START},
    {"cuProfilerStop*", PROFILER_STOP},
    {"cuStreamBeginCapture*", BEGIN_CAPTURE},
    {"cuStreamBeginRecapture*", BEGIN_CAPTURE},
    {"cuStreamEndCapture*", END_CAPTURE},
    {"cuGraphInstantiate*", BUILD_GRAPH},
    {"cuGraphExecUpdate*", BUILD_GRAPH},
    {"cuGraphUpload*", BUILD_GRAPH},
    {"cuGreenCtxCreate*", GREEN_CONTEXT},
    {"cuGreenCtxStreamCreate*", GREEN_CONTEXT},
    {"cuCtxFromGreenCtx*", GREEN_CONTEXT},
    {"cuModuleUnload*", UNLOAD},
    {"cuLibraryUnload*", UNLOAD},
    {"cuModuleGetFunction", FIND_KERNEL},
    {"cuLibraryGetKernel", FIND_KERNEL},
    {"cuCtxDestroy*", END_CONTEXT},
    {"cuCtxDetach*", END_CONTEXT},
    {"cuDevicePrimaryCtxRe[ls]e*", END_CONTEXT},
    {"cuLaunchKernelEx*", KERNEL_EX},
    {"cuLaunchKernel*", KERNEL},
    {"cuLaunchCooperativeKernelMultiDevice*", OTHER_KERNEL},
    {"cuLaunchCooperativeKernel*", COOPERATIVE_KERNEL},
    {"cuLaunchHostFunc*", NONE},
    {"cuLaunch*", OTHER_KERNEL},
    {"cuGraphLaunch*", GRAPH},
    {"cuMemcpy", LINEAR_COPY},
    {"cuMemcpy_ptds", LINEAR_COPY},
    {"cuMemcpyAsync*", LINEAR_COPY},
    {"cuMemcpy[DH]to[DH]*_v2*", LINEAR_COPY},
    {"cuMemsetD8[A_]*", LINEAR_COPY},
    {"cuMemsetD16[A_]*", LINEAR_COPY},
    {"cuMemsetD32[A_]*", LINEAR_COPY},
    {"cuMemcpy*", COPY},
    {"cuMemset*", COPY},
    {"cuMem*Prefetch*", COPY},
    {"cuMem*Decompress*", COPY},
    {"cuMemDiscard*", COPY},
    {"cuStreamWriteValue*", COPY},
    {"cuStreamWaitValue*", GPU_WAIT},
    {"cuStreamBatchMemOp*", GPU_WAIT},
    {"cuWaitExternalSemaphoresAsync*", GPU_WAIT},
    {"cuCtxSynchronize*", WAIT},
    {"cuStreamSynchronize*", WAIT},
    {"cuEventSynchronize*", WAIT},
    {"cuMemAlloc*", ALLOCATION},
    {"cuMemFree*", ALLOCATION},
    {"cuMemHostAlloc*", ALLOCATION},
    {"cuMemHostRegister*", ALLOCATION},
    {"cuMemHostUnregister*", ALLOCATION},
    {"cuMemCreate", ALLOCATION},
    {"cuMemMap", ALLOCATION},
    {"cuMemUnmap", ALLOCATION},
    {"cuMemSetAccess", ALLOCATION},
    {"cuMemRelease", ALLOCATION},
};

enum role role_of(const char *call) {
    for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
        if (fnmatch(rules[i].pattern, call, 0) == 0)
            return rules[i].role;
    return NONE;
}
