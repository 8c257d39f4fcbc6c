#include "gpus.h"

#include "base/plan.h"
#include "base/util.h"
#include "contexts.h"
#include "core/regions.h"
#include "core/session.h"
#include "cuda/callbacks.h"
#include "cuda/clock.h"
#include "cuda/threads.h"
#include "cuda/torch_profiler.h"
#include "implicit.h"
#include "journal/journal.h"
#include "letting_go.h"
#include "rest.h"
#include "sources/paging.h"
#include "sources/trace.h"
#include "streams.h"
#include "timer.h"

/* Following another context means waiting for the GPU, and starting the counters anew. */
enum { MAX_HANDOVERS = 8 };
#define HANDOVER_TIMEOUT SECOND

static struct state {
    struct gpu {
        CUcontext context;
        bool used; /* the context has had work */
        struct launches launches;
        struct streams streams;
    } gpus[MAX_GPUS];
    int count;    /* one past the highest ordinal with a context */
    int captures; /* under way, in any context */
    int handovers;
    bool finished, tracing_all;
    enum { COLD, WARMING, WARM } trace;
    bool uncertain;  /* there may be contexts that we do not follow */
    bool concurrent; /* a thread may have launched unseen while CUPTI was let go */
    bool left_busy;  /* a GPU did not finish its work */
    struct table missed;
} state;

#define EACH_GPU(gpu) for (struct gpu *gpu = state.gpus; gpu < state.gpus + state.count; gpu++)

static int ordinal(const struct gpu *gpu) {
    return gpu - state.gpus;
}

static bool attached(const struct gpu *gpu) {
    return gpu->launches.track.clock;
}

/* An event would break a graph capture. */
static bool can_record(const struct gpu *gpu) {
    return gpu && attached(gpu) && !state.captures;
}

static struct gpu *bound_to(CUcontext context) {
    EACH_GPU(gpu) {
        if (gpu->context == context)
            return gpu;
    }
    return NULL;
}

/* What the timer does. */
static int64_t keep_up(void) {
    int64_t due = 0;
    rest_journal(false);
    EACH_GPU(gpu) {
        if (!attached(gpu))
            continue;
        if (!state.captures)
            pc_samples_read(gpu->launches.pc_samples);
        const int64_t own = state.captures || !plan.slicing
                                ? INT64_MAX
                                : launches_advance(&gpu->launches, regions.open, state.tracing_all);
        due = due && due < own ? due : own;
    }
    return due;
}

bool gpus_trace_everything(void) {
    bool all = true;
    state.tracing_all = true;
    keep_up();
    EACH_GPU(gpu) {
        all &= !attached(gpu) || gpu->launches.track.in_slice;
    }
    return all;
}

static void attach(struct gpu *gpu) {
    if (attached(gpu) || !gpu->context || state.captures)
        return;
    char uuid[256] = "";
    contexts_announce_gpu(ordinal(gpu), uuid);
    paging_begin(ordinal(gpu));
    launches_attach(&gpu->launches, ordinal(gpu), gpu->context, uuid);
    if (attached(gpu))
        session_drain_at_exit();
    else
        gpu->context = NULL;
    if (attached(gpu) && (plan.slicing || plan.lines))
        timer_start(keep_up);
}

static void release(struct gpu *gpu) {
    rest_interrupt();
    if (attached(gpu)) {
        state.left_busy |= !launches_detach(&gpu->launches, state.captures);
        journal_write(&(struct heading_record){
            .kind = RECORD_DETACH, .gpu = ordinal(gpu), .segment = regions.marks});
    }
    gpu->context = NULL;
    gpu->used = false;
}

/* Work that cannot be measured, for one, makes the open regions unavailable rather than short. */
static void note_once_for_set(enum note_topic why, int device) {
    bool *said = table_get(&state.missed, mix(mix(regions.set, why), device), sizeof *said);
    if (!regions.open || (said && *said))
        return;
    if (said)
        *said = true;
    journal_write(&(struct heading_record){
        .kind = RECORD_NOTE, .gpu = device, .flags = why, .segment = regions.marks});
}

/* The old context's work may be waiting for the new one's, so waiting in vain ends all attempts. */
static bool hand_over(struct gpu *gpu) {
    if (state.captures || (attached(gpu) && state.handovers == MAX_HANDOVERS))
        return false;
    if (!attached(gpu))
        return true;
    const int64_t began = now_ns();
    callbacks_await_launches();
    const bool idle = launches_finish_within(&gpu->launches, HANDOVER_TIMEOUT);
    state.handovers = idle ? state.handovers + 1 : MAX_HANDOVERS;
    if (idle)
        release(gpu);
    journal_write(&(struct heading_record){.kind = RECORD_NOTE,
                                           .gpu = ordinal(gpu),
                                           .flags = NOTE_HANDOVER,
                                           .number = (now_ns() - began) / 1000,
                                           .segment = regions.marks});
    return idle;
}

/* One context is followed on each GPU at a time: the last that had work. */
static struct gpu *bind(CUcontext context, bool working) {
    const int device = contexts_gpu_of(context);
    state.uncertain |= device == NOT_KNOWN;
    for (int other = 0; device == NOT_KNOWN && working && other < state.count; other++)
        note_once_for_set(NOTE_UNKNOWN_CONTEXT, other);
    if (device < 0)
        return NULL;
    struct gpu *gpu = &state.gpus[device];
    state.uncertain |= gpu->context != NULL;
    if (state.finished || (gpu->used && !(working && hand_over(gpu)))) {
        if (working)
            note_once_for_set(state.finished ? NOTE_AFTER_EXIT : NOTE_SECOND_CONTEXT, device);
        return NULL;
    }
    release(gpu);
    gpu->context = context;
    state.count = device < state.count ? state.count : device + 1;
    return gpu;
}

/* The first launch that is traced stalls for milliseconds. So that is the program's first, which
 * has to load its code anyway. */
static void warm_trace_up(bool launching) {
    if (state.trace == WARMING || (state.trace == COLD && launching))
        trace_want(0, FOR_WARM_UP, ++state.trace == WARMING);
    if (state.trace == WARMING)
        session_drain_at_exit();
}

/* The driver is still setting the context up, so it is first used at a marker or at its work. */
void gpus_context_created(CUcontext context) {
    contexts_add_new(context);
    callbacks_watch_work(true);
}

void gpus_join_late(void) {
    CUcontext context = NULL;
    state.uncertain = true;
    if (driver.CtxGetCurrent(&context) == CUDA_SUCCESS && context && !bound_to(context))
        gpus_context_created(context);
}

void gpus_context_ending(CUcontext context) {
    warm_trace_up(false);
    contexts_take_new(context);
    struct gpu *gpu = bound_to(context);
    trace_in_resource_callback(true);
    if (gpu)
        release(gpu);
    instructions_context_ending(context);
    trace_in_resource_callback(false);
}

/* Only the calling thread's context is sure to be complete: another may be under construction. */
static void bind_current(void) {
    CUcontext current = NULL;
    driver.CtxGetCurrent(&current);
    if (contexts_take_new(current) && !bound_to(current))
        bind(current, false);
}

static void maybe_pause(void) {
    struct pause pause = pause_draw();
    EACH_GPU(gpu) {
        if (pause.length && attached(gpu))
            launches_pause(&gpu->launches, &pause);
    }
    pause_host(pause);
}

/* Once CUPTI is gone, neither a launch nor the end of a capture is seen. */
static void allow_for_lost_callbacks(void) {
    if (!vendor_abandoned())
        return;
    state.captures = 0;
    EACH_GPU(gpu) {
        if (gpu->context)
            note_once_for_set(NOTE_UNSEEN_WORK, ordinal(gpu));
    }
}

static void add_captures(int count) {
    state.captures += count;
    callbacks_show_code(ALL_CODE);
    callbacks_watch_work(true);
}

/* Finalizing waits for all contexts, so each must be one that we can see to be idle. */
static bool can_rest(void) {
    bool can = !state.tracing_all && !implicit_wants_launches() && !state.captures &&
               !state.uncertain && !contexts_have_strangers() && !state.concurrent &&
               !contexts_any_new() && state.trace != WARMING && !torch_profiler_seen() &&
               !callbacks_launching() && !threads_keep_coming();
    EACH_GPU(gpu) {
        can &= !gpu->context || (gpu->used && attached(gpu) && launches_can_rest(&gpu->launches));
    }
    return can && state.count && callbacks_may_let_go();
}

/* Only a marker can do this: it holds its thread, and is not inside a callback. */
static void try_to_rest(void) {
    struct launches *gpus[MAX_GPUS];
    int count = 0;
    EACH_GPU(gpu) {
        if (attached(gpu))
            gpus[count++] = &gpu->launches;
    }
    const struct unseen unseen = let_go_to_rest(gpus, count);
    state.concurrent = unseen.launches;
    if (unseen.captures)
        add_captures(unseen.captures);
}

void gpus_mark(const struct region *region, bool start, bool may_share_event) {
    rest_interrupt();
    if (start && !region->calls && !region->depth)
        rest_postpone();
    else if (start && plan.resting && rest_is_due() && can_rest() && !threads_in_callback())
        try_to_rest();
    allow_for_lost_callbacks();
    if (contexts_any_new())
        bind_current();
    EACH_GPU(gpu) {
        attach(gpu);
        if (!attached(gpu))
            continue;
        if (plan.slicing && start && !state.captures) {
            if (!region->calls && !region->depth)
                slices_first_call(&gpu->launches.slices);
            launches_advance(&gpu->launches, true, state.tracing_all);
        }
        launches_mark(&gpu->launches, state.captures, may_share_event);
    }
    if (plan.pausing && start && !state.captures)
        maybe_pause();
}

/* Without counters, work matters only in slices, and until every context has done some. */
void gpus_review_watching(void) {
    bool done = !plan.watching && !(plan.lines && plan.late) && !implicit_wants_launches() &&
                !contexts_any_new() && !state.uncertain && !state.captures &&
                state.trace != WARMING;
    EACH_GPU(gpu) {
        done &= !gpu->context || gpu->used;
        done &= !attached(gpu) || !(gpu->launches.track.in_slice || gpu->launches.slices.tracing);
    }
    if (done)
        callbacks_watch_work(false);
}

static struct gpu *working_on(CUcontext context) {
    struct gpu *gpu = bound_to(context);
    if (gpu && gpu->used)
        return gpu;
    if (!gpu)
        gpu = bind(context, true);
    if (gpu)
        gpu->used = true;
    if (gpu || contexts_is_stranger(context)) {
        contexts_take_new(context);
        gpus_review_watching();
    }
    return gpu;
}

/* A launch in a context that is not followed gets its region too, to be marked as missed. */
static void begin_launch(const struct gpu *gpu, CUcontext context, const struct work *work) {
    const int device = gpu ? ordinal(gpu) : contexts_gpu_of(context);
    if (device < 0 || state.finished)
        return;
    implicit_begin_launch(work->name, device);
    if (!gpu)
        note_once_for_set(NOTE_SECOND_CONTEXT, device);
}

static void slice_work(struct gpu *gpu, const struct work *work) {
    slices_end_if_full(&gpu->launches.slices);
    launches_advance(&gpu->launches, regions.open, state.tracing_all);
    slices_work(&gpu->launches.slices, &gpu->launches.track, work->blocks);
}

void gpus_enter(CUcontext context, struct work *work) {
    struct gpu *gpu = !context ? NULL : work ? working_on(context) : bound_to(context);
    if (gpu && work && (regions.open || plan.sampling))
        attach(gpu);
    const bool followed = can_record(gpu);
    if (work) {
        work->listed = implicit_lists_launch();
        if (followed && plan.slicing)
            slice_work(gpu, work);
        if (gpu && plan.slicing && plan.budget_ppm && !state.captures)
            warm_trace_up(work->flags & LAUNCH_KERNEL);
        if (work->listed && !(followed && launches_trace_suffices(&gpu->launches)))
            begin_launch(gpu, context, work);
        gpus_review_watching();
    }
    if (gpu && work && state.captures)
        note_once_for_set(NOTE_DURING_CAPTURE, ordinal(gpu));
    if (followed && !work)
        gpu->streams = (struct streams){0};
    else if (followed && work->flags & (LAUNCH_KERNEL | LAUNCH_GRAPH) &&
             streams_launch(&gpu->streams, work->stream, regions.marks))
        note_once_for_set(NOTE_OTHER_STREAM, ordinal(gpu));
    if (followed && plan.watching)
        launches_enter(&gpu->launches, work);
}

const struct track *gpus_track(CUcontext context) {
    const struct gpu *gpu = context ? bound_to(context) : NULL;
    return can_record(gpu) ? &gpu->launches.track : NULL;
}

void gpus_leave(CUcontext context) {
    struct gpu *gpu = context ? bound_to(context) : NULL;
    if (can_record(gpu))
        launches_leave(&gpu->launches);
    implicit_end_launch();
    if (can_record(gpu) && plan.slicing) /* this call may have put it off */
        launches_advance(&gpu->launches, regions.open, state.tracing_all);
}

void gpus_before_graph(void) {
    callbacks_show_code(ALL_CODE);
    EACH_GPU(gpu) {
        if (can_record(gpu))
            launches_before_graph(&gpu->launches);
    }
}

void gpus_module_unloading(void) {
    trace_module_unloading();
    callbacks_wake();
    EACH_GPU(gpu) {
        if (can_record(gpu))
            pc_samples_flush(gpu->launches.pc_samples);
    }
}

void gpus_capture_begins(void) {
    EACH_GPU(gpu) {
        if (regions.open)
            attach(gpu);
        if (can_record(gpu))
            launches_capture_begins(&gpu->launches);
    }
    add_captures(1);
}

void gpus_capture_ended(void) {
    if (!state.captures || --state.captures)
        return;
    EACH_GPU(gpu) {
        if (attached(gpu))
            launches_capture_ended(&gpu->launches);
    }
    gpus_review_watching();
}

bool gpus_capturing(void) {
    return state.captures;
}

void gpus_finish(void) {
    allow_for_lost_callbacks();
    warm_trace_up(false);
    EACH_GPU(gpu) {
        release(gpu);
    }
    trace_finish_if_postponed();
    trace_finish(false); /* it may have been used for nothing but its warm-up */
    if (state.count)
        rest_journal(true);
    contexts_drop_new();
    state.finished = state.uncertain = true;
    table_clear(&state.missed);
    callbacks_watch_work(true);
}

void gpus_let_go(void) {
    if (!callbacks_subscribed() || !callbacks_may_let_go() || !state.count || state.left_busy ||
        state.captures || contexts_have_strangers() || torch_profiler_seen() ||
        threads_in_callback())
        return;
    let_go_for_good();
}

void gpus_forget(void) {
    rest_forget();
    contexts_forget();
    memset(&state, 0, sizeof state);
    pauses_forget();
}
