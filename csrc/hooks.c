#include "hooks.h"

#include <cupti.h>
#include <errno.h>

#include "gpu.h"
#include "implicit.h"
#include "journal.h"
#include "plan.h"
#include "regions.h"
#include "rivals.h"
#include "roles.h"
#include "session.h"
#include "sources/cubins.h"
#include "util.h"
#include "vendor.h"

enum { MAX_CALLBACKS = 2048, NAMED_BY_EVERY_CUPTI = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz };

static uint8_t roles[MAX_CALLBACKS];
static CUpti_SubscriberHandle subscriber;
static bool watching;

/* Launches that we have let pass and that may not have reached the GPU's queue yet. */
static atomic_int launches_under_way;
static _Thread_local bool launching;

static _Thread_local bool began_capture;
/* Once work that waits for a peer is captured, any graph may hold it. */
static uint16_t graph_flags;

/* The launch under way in this thread, if its cubins are to be saved. */
static _Thread_local struct {
    struct kernel *kernel;
    const char *symbol;
} awaited;

static struct work kernel(const CUpti_CallbackData *call, const void *function, uint64_t threads) {
    struct work work = {.function = (uintptr_t)function,
                        .size = threads,
                        .flags = LAUNCH_KERNEL,
                        .name = call->symbolName ? call->symbolName : call->functionName};
    work.kernel = plan.watching ? kernels_find(&work) : NULL;
    work.flags |= work.kernel && work.kernel->waits_for_peer ? LAUNCH_PEER : 0;
    return work;
}

static bool is_cooperative(const CUlaunchConfig *config) {
    for (unsigned i = 0; config->attrs && i < config->numAttrs; i++)
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
            return config->attrs[i].value.cooperative;
    return false;
}

#define THREADS(p)                                                                                 \
    ((uint64_t)p->gridDimX * p->gridDimY * p->gridDimZ * p->blockDimX * p->blockDimY * p->blockDimZ)

/* cuLaunchCooperativeKernel's parameters begin like cuLaunchKernel's, and every linear copy or
 * fill has its length where cuMemcpy has. `stream` is left alone where it is not known. */
static struct work describe(enum role role, const CUpti_CallbackData *call, CUstream *stream) {
    const cuLaunchKernel_params *plain = call->functionParams;
    const cuLaunchKernelEx_params *extended = call->functionParams;
    struct work work = {.function = (uintptr_t)call->functionName, .name = call->functionName};
    if (role == KERNEL || role == COOPERATIVE_KERNEL) {
        *stream = plain->hStream;
        work = kernel(call, plain->f, THREADS(plain));
        work.cooperative = role == COOPERATIVE_KERNEL;
    } else if (role == KERNEL_EX && extended->config) {
        *stream = extended->config->hStream;
        work = kernel(call, extended->f, THREADS(extended->config));
        work.cooperative = is_cooperative(extended->config);
    } else if (role == GRAPH) {
        const cuGraphLaunch_params *graph = call->functionParams;
        *stream = graph->hStream;
        work.function = (uintptr_t)graph->hGraph;
        work.flags = LAUNCH_GRAPH | graph_flags;
    } else if (role == LINEAR_COPY) {
        work.size = ((const cuMemcpy_params *)call->functionParams)->ByteCount;
    } else if (role != COPY) {
        work.flags = role == GPU_WAIT ? LAUNCH_PEER : LAUNCH_KERNEL;
    }
    work.size += !work.size;
    work.correlation = call->correlationId;
    if (!work.kernel && plan.watching)
        work.kernel = kernels_find(&work);
    return work;
}

#define UNKNOWN_STREAM ((CUstream)UINTPTR_MAX)

/* A captured launch runs nothing. Stream 0 can be captured only where it means the thread's own. */
static bool captured(const CUpti_CallbackData *call, CUstream stream) {
    if (!gpus_capturing() || stream == UNKNOWN_STREAM)
        return gpus_capturing() && began_capture;
    if (!stream && !strstr(call->functionName, "_ptsz"))
        return false;
    CUstreamCaptureStatus status;
    return driver.StreamIsCapturing(stream ? stream : CU_STREAM_PER_THREAD, &status) ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void hooks_await_cubin(struct kernel *kernel, const char *symbol) {
    awaited.kernel = kernel;
    awaited.symbol = symbol;
}

static void on_module(const CUpti_ModuleResourceData *module) {
    const int error = errno;
    if (awaited.kernel && session_active && module && module->pCubin)
        cubins_save(awaited.kernel, awaited.symbol, module->moduleId, module->pCubin,
                    module->cubinSize);
    errno = error;
}

static bool capture_is_over(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

static void on_exit_from(enum role role, const CUpti_CallbackData *call) {
    const CUresult result = *(const CUresult *)call->functionReturnValue;
    awaited.kernel = NULL;
    if (role == BEGIN_CAPTURE ? result != CUDA_SUCCESS
                              : role == END_CAPTURE && capture_is_over(result)) {
        began_capture = false;
        gpus_capture_ended();
    } else if (role >= KERNEL) {
        gpus_leave(call->context);
    }
}

static void on_work(enum role role, const CUpti_CallbackData *call) {
    CUstream stream = UNKNOWN_STREAM;
    const struct work work = describe(role, call, &stream);
    if (captured(call, stream))
        graph_flags |= work.flags & LAUNCH_PEER;
    else
        gpus_enter(call->context, &work);
    launching = plan.counting || plan.sampling || (work.flags && implicit_in_launch());
    launches_under_way += launching;
}

static void on_call(enum role role, const CUpti_CallbackData *call) {
    if (call->callbackSite == CUPTI_API_EXIT) {
        on_exit_from(role, call);
    } else if (role == PROFILER_START || role == PROFILER_STOP) {
        regions_profile(role == PROFILER_START);
    } else if (role == BEGIN_CAPTURE) {
        began_capture = true;
        gpus_capture_begins();
    } else if (role == BUILD_GRAPH) {
        gpus_before_graph();
    } else if (role == GREEN_CONTEXT) {
        if (plan.watching)
            journal_note(NOTE_GREEN_CONTEXT, 0, 0, "");
    } else if (role == WAIT) {
        rivals_check();
        gpus_enter(call->context, NULL);
    } else if (role >= KERNEL) {
        on_work(role, call);
    }
}

static void CUPTIAPI callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void *data) {
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_PROFILED) {
        on_module(((const CUpti_ResourceData *)data)->resourceDescriptor);
        return;
    }
    if (launching) { /* before taking the lock, whose holder may be waiting for this */
        launching = false;
        launches_under_way--;
    }
    if (!session_enter())
        return;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MAX_CALLBACKS)
        on_call(roles[id], data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        gpus_context_created(((const CUpti_ResourceData *)data)->context);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        gpus_context_ending(((const CUpti_ResourceData *)data)->context);
    session_leave();
}

/* A CUPTI newer than the driver names calls that it then refuses, as the driver lacks them. */
static CUptiResult enable_roles(bool enable, enum role first, enum role last) {
    CUptiResult result = CUPTI_SUCCESS;
    bool any = false;
    for (CUpti_CallbackId id = 0; id < MAX_CALLBACKS; id++) {
        if (roles[id] < first || roles[id] > last)
            continue;
        result = cupti.EnableCallback(enable, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
        if (result && result != CUPTI_ERROR_INVALID_PARAMETER)
            return result;
        any |= !result;
    }
    return any ? CUPTI_SUCCESS : result;
}

/* With a name missing, work would go unseen and count as none. */
static CUptiResult assign_roles(void) {
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++) {
        const char *name = NULL;
        const CUptiResult result = cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
        const bool unused = result == CUPTI_ERROR_INVALID_PARAMETER || id > NAMED_BY_EVERY_CUPTI;
        if (result && (!unused || id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel))
            return result;
        roles[id] = result || !name ? NONE : role_of(name);
    }
    return CUPTI_SUCCESS;
}

/* Modules are wanted only at first launches. But once that callback has been turned off, or if it
 * is turned on late, the kernel trace and SASS metrics silently miss direct launches. */
static CUptiResult enable_all(void) {
    CUptiResult result = enable_roles(true, PROFILER_START, WAIT);
    if (!result && plan.opcodes)
        result = cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                      CUPTI_CBID_RESOURCE_MODULE_PROFILED);
    if (!result)
        result = cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                      CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    if (!result)
        result = cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                      CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
    return result;
}

void hooks_install(void) {
    if (subscriber)
        return;
    const char *const missing = vendor_load();
    if (missing) {
        journal_note(NOTE_HOOKS_FAILED, 0, 0, missing);
        return;
    }
    CUptiResult result = assign_roles();
    if (result) {
        journal_note(NOTE_HOOKS_FAILED, 0, result, "cuptiGetCallbackName");
    } else if ((result = cupti.Subscribe(&subscriber, callback, NULL))) {
        journal_note(NOTE_HOOKS_FAILED, 0, result, "cuptiSubscribe");
    } else if ((result = enable_all())) {
        journal_note(NOTE_HOOKS_FAILED, 0, result, "cuptiEnableCallback");
        cupti.Unsubscribe(subscriber);
    }
    if (!result)
        rivals_find();
    watching = !result;
    subscriber = result ? NULL : subscriber;
}

void hooks_watch_work(bool watch) {
    if (subscriber && watch != watching)
        enable_roles(watch, KERNEL, WAIT);
    watching = watch;
}

void hooks_await_launches(void) {
    for (int waited = 0; launches_under_way > 0 && waited < 20000; waited++)
        sleep_ns(MILLISECOND / 20);
}

void hooks_install_late(void) {
    if (vendor_driver())
        hooks_install();
    if (subscriber)
        gpus_join_late();
}

void hooks_remove(void) {
    if (subscriber)
        cupti.Unsubscribe(subscriber);
    subscriber = NULL;
    launches_under_way = graph_flags = 0;
    rivals_forget();
}
