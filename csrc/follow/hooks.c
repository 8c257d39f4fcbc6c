#include "hooks.h"

#include <cupti.h>
#include <errno.h>

#include "base/plan.h"
#include "base/util.h"
#include "core/regions.h"
#include "core/session.h"
#include "cuda/callbacks.h"
#include "cuda/roles.h"
#include "cuda/threads.h"
#include "cuda/torch_profiler.h"
#include "cuda/vendor.h"
#include "gpus.h"
#include "implicit.h"
#include "journal/journal.h"
#include "rest.h"
#include "sources/cubins.h"
#include "sources/driver_calls.h"
#include "sources/matrices.h"
#include "sources/paging.h"
#include "sources/trace.h"

/* A smaller copy takes about as long as its launch. */
enum { LARGE_COPY = 1 << 16 };

static _Thread_local bool began_capture, passing;
/* Once work that waits for a peer is captured, any graph may hold it. */
static uint16_t graph_flags;

static uint32_t number_of(const CUpti_CallbackData *call) {
    return callbacks_call_number(call->correlationId);
}

static struct work kernel(const CUpti_CallbackData *call, const void *function, uint64_t blocks,
                          uint64_t block_size) {
    struct work work = {.function = (uintptr_t)function,
                        .size = blocks * block_size,
                        .blocks = blocks,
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

#define VOLUME(p, of) ((uint64_t)p->of##DimX * p->of##DimY * p->of##DimZ)

/* cuLaunchCooperativeKernel's parameters begin like cuLaunchKernel's, and every linear copy or
 * fill has its length where cuMemcpy has. `stream` is left alone where it is not known. */
static struct work describe(enum role role, const CUpti_CallbackData *call, CUstream *stream) {
    const cuLaunchKernel_params *plain = call->functionParams;
    const cuLaunchKernelEx_params *extended = call->functionParams;
    struct work work = {.function = (uintptr_t)call->functionName, .name = call->functionName};
    if (role == KERNEL || role == COOPERATIVE_KERNEL) {
        *stream = plain->hStream;
        work = kernel(call, plain->f, VOLUME(plain, grid), VOLUME(plain, block));
        work.cooperative = role == COOPERATIVE_KERNEL;
        work.arguments = plain->kernelParams;
    } else if (role == KERNEL_EX && extended->config) {
        *stream = extended->config->hStream;
        work = kernel(call, extended->f, VOLUME(extended->config, grid),
                      VOLUME(extended->config, block));
        work.cooperative = is_cooperative(extended->config);
        work.arguments = extended->kernelParams;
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
    work.large_copy = role == COPY || (role == LINEAR_COPY && work.size > LARGE_COPY);
    work.size += !work.size;
    work.correlation = number_of(call);
    work.stream = *stream;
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

static void save_module(const CUpti_ModuleResourceData *module, bool loaded) {
    if (plan.matrices)
        matrices_save(module->pCubin, module->pCubin ? module->cubinSize : 0);
    else if (!module->pCubin)
        return;
    else if (plan.lines)
        cubins_save_by_crc(module->moduleId, module->pCubin, module->cubinSize);
    else if (loaded)
        cubins_save_loaded(module->moduleId, module->pCubin, module->cubinSize, began_capture);
    else
        cubins_save_awaited(module->moduleId, module->pCubin, module->cubinSize);
}

static void on_module(const CUpti_ModuleResourceData *module, bool loaded) {
    const int error = errno;
    if (session_active && module)
        save_module(module, loaded);
    errno = error;
}

static bool capture_is_over(CUresult result) {
    return result == CUDA_SUCCESS || result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED ||
           result == CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

static void on_exit_from(enum role role, const CUpti_CallbackData *call) {
    const CUresult result = *(const CUresult *)call->functionReturnValue;
    const struct track *const track =
        driver_call_is_open(number_of(call)) ? gpus_track(call->context) : NULL;
    cubins_await(NULL, NULL);
    matrices_launch_ends();
    if (track)
        driver_call_ends(track, result == CUDA_SUCCESS);
    if (role == BEGIN_CAPTURE ? result != CUDA_SUCCESS
                              : role == END_CAPTURE && capture_is_over(result)) {
        began_capture = false;
        gpus_capture_ended();
    } else if (role == UNLOAD) {
        gpus_module_unloading();
        kernels_unloaded();
    } else if (role == FIND_KERNEL &&
               result == CUDA_SUCCESS) { /* both have the name in one place */
        kernels_handed_out(((const cuModuleGetFunction_params *)call->functionParams)->name);
    } else if (role == END_CONTEXT) {
        trace_finish_if_postponed();
    } else if (role >= KERNEL && role <= WAIT) {
        gpus_leave(call->context);
    }
}

static void begin_call(const CUpti_CallbackData *call, enum driver_role role,
                       const struct work *work) {
    const struct track *const track = plan.slicing ? gpus_track(call->context) : NULL;
    const uint8_t flags =
        !work || !work->listed ? 0 : DRIVER_LISTED | (implicit_in_launch() ? DRIVER_OWN_REGION : 0);
    if (track)
        driver_call_begins(track, role, flags, work ? work->name : call->functionName,
                           work && work->kernel ? work->kernel->symbol : 0, number_of(call));
}

static enum driver_role role_in_slice(enum role role, const CUpti_CallbackData *call) {
    if (role < LINEAR_COPY)
        return role == GRAPH ? DRIVER_GRAPH : DRIVER_KERNEL;
    if (role == LINEAR_COPY)
        return ((const cuMemcpy_params *)call->functionParams)->ByteCount ? DRIVER_COPY
                                                                          : DRIVER_OTHER;
    const bool traced =
        strstr(call->functionName, "cuMemcpy") || strstr(call->functionName, "cuMemset");
    return traced ? DRIVER_COPY : DRIVER_OTHER;
}

static void on_work(enum role role, const CUpti_CallbackData *call) {
    CUstream stream = UNKNOWN_STREAM;
    struct work work = describe(role, call, &stream);
    if (captured(call, stream)) {
        graph_flags |= work.flags & LAUNCH_PEER;
        if (plan.matrices && work.flags & LAUNCH_KERNEL)
            matrices_captured(work.name);
        if (plan.opcodes && work.kernel && work.flags & LAUNCH_KERNEL)
            cubins_captured(work.kernel);
    } else {
        if (role == GRAPH)
            trace_check_graph(number_of(call));
        if (plan.matrices && work.flags & (LAUNCH_KERNEL | LAUNCH_GRAPH))
            matrices_launch_begins(role == GRAPH ? NULL : work.name);
        gpus_enter(call->context, &work);
        if (role == GRAPH)
            trace_note_graph(number_of(call));
        else if (role < GRAPH && call->symbolName)
            trace_name_kernel(number_of(call), call->symbolName);
        begin_call(call, role_in_slice(role, call), &work);
    }
    if (plan.counting || plan.sampling || (work.flags && implicit_in_launch()))
        callbacks_launch_begins();
    else if (plan.slicing && role >= LINEAR_COPY)
        callbacks_copy_begins();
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
    } else if (role == UNLOAD) {
        gpus_module_unloading();
    } else if (role == GREEN_CONTEXT) {
        if (plan.watching)
            journal_note(NOTE_GREEN_CONTEXT, 0, 0, "");
    } else if (role == WAIT) {
        torch_profiler_check();
        gpus_enter(call->context, NULL);
        begin_call(call, DRIVER_WAIT, NULL);
    } else if (role == ALLOCATION) {
        paging_see_allocation(call->functionName);
        begin_call(call, DRIVER_ALLOCATION, NULL);
    } else if (role >= KERNEL) {
        on_work(role, call);
    }
}

/* This can come on any thread, and from inside a call that we make under the session lock. */
static void on_fatal_error(const CUpti_StateData *state) {
    const int error = errno;
    vendor_abandon();
    if (session_active)
        journal_note(NOTE_HOOKS_FAILED, 0, state->notification.result ?: CUPTI_ERROR_UNKNOWN,
                     "cuptiFinalize");
    errno = error;
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource) {
    if (id == CUPTI_CBID_RESOURCE_MODULE_PROFILED || id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
        on_module(resource->resourceDescriptor, id == CUPTI_CBID_RESOURCE_MODULE_LOADED);
        return;
    }
    callbacks_launch_ended();
    if (!threads_enter())
        return;
    if (session_enter()) {
        (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED ? gpus_context_created
                                                   : gpus_context_ending)(resource->context);
        session_leave();
    }
    threads_leave(false);
}

/* This is all that most launches run while CUPTI rests. */
static bool passes(enum role role, const CUpti_CallbackData *call) {
    if (call->callbackSite == CUPTI_API_EXIT) {
        const bool passed = passing;
        passing = false;
        return passed;
    }
    const cuLaunchKernel_params *plain = call->functionParams;
    const cuLaunchKernelEx_params *extended = call->functionParams;
    passing = (role == KERNEL || role == KERNEL_EX) && threads_has_worked() &&
              rest_lets_pass(call->context, role == KERNEL ? plain->f : extended->f);
    if (!passing && role >= KERNEL && role <= OTHER_KERNEL)
        rest_count(role == GRAPH);
    return passing;
}

static void on_driver(enum role role, const CUpti_CallbackData *call) {
    const bool entering = call->callbackSite == CUPTI_API_ENTER;
    if (passes(role, call))
        return;
    callbacks_launch_ended();
    if (!threads_enter())
        return;
    if (role >= KERNEL && role < WAIT)
        threads_work();
    if (callbacks_wanted(role, entering) && session_enter()) {
        on_call(role, call);
        session_leave();
    }
    threads_leave(entering);
}

static void CUPTIAPI callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                              const void *data) {
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        on_driver(callbacks_role(id), data);
    else if (domain == CUPTI_CB_DOMAIN_RESOURCE)
        on_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_STATE && id == CUPTI_CBID_STATE_FATAL_ERROR)
        on_fatal_error(data);
}

static void before_marker(const struct region *region, bool start, bool may_share_event) {
    torch_profiler_check();
    if (callbacks_taken())
        gpus_join_late();
    gpus_mark(region, start, may_share_event);
}

void hooks_install(void) {
    if (callbacks_subscribed() || callbacks_taken())
        return;
    torch_profiler_find();
    if (!callbacks_subscribe(callback) && !callbacks_taken())
        return;
    if (callbacks_taken())
        plan.slicing = plan.counting = plan.mixes = plan.lines = false;
    regions_observe(before_marker);
}

void hooks_install_late(void) {
    plan.late = true;
    if (vendor_driver())
        hooks_install();
    if (callbacks_subscribed())
        gpus_join_late();
}

void hooks_remove(void) {
    callbacks_unsubscribe();
    graph_flags = 0;
    torch_profiler_forget();
}
