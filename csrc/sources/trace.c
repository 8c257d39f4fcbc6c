#include "trace.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "activities.h"
#include "base/plan.h"
#include "base/util.h"
#include "core/regions.h"
#include "core/session.h"
#include "cuda/callbacks.h"
#include "cuda/release.h"
#include "cuda/torch_profiler.h"
#include "cuda/vendor.h"
#include "journal/fault.h"
#include "journal/journal.h"
#include "symbols.h"

/* CUPTI hands a buffer over once all its kernels have ended, so a small one comes sooner. */
enum { BUFFER_SIZE = 1 << 16, REMEMBERED = 1 << 16 };
#define FLUSH_PERIOD (200 * MILLISECOND)

/* CUPTI's thread reads these. One that has been reused shows by its correlation ID. */
static struct origin {
    _Atomic uint32_t correlation;
    _Atomic uint16_t burst;
    _Atomic uint8_t gpu;
    _Atomic uint64_t segment;
} origins[REMEMBERED];
/* A launch's correlation ID in the high half, and the symbol that its callback gave in the low. */
static _Atomic uint64_t launched_names[REMEMBERED];

static struct {
    uint64_t wanted[FOR_WARM_UP + 1], held; /* by GPU, as bits */
    atomic_bool running;
    bool registered, flushing;
    bool in_resource_callback, postponed;
    bool refused, names_stale;
    uint32_t last_graph; /* the correlation ID of the latest graph that was traced */
    bool traced_a_graph;
    pthread_t flusher;
} state;
static struct fault fault = {.topic = NOTE_TRACE_FAILED, .delay = SECOND / 4};
static atomic_bool accepting;
/* A launch that CUPTI is patching can hang for good if another thread flushes meanwhile. */
static pthread_mutex_t flush_lock = PTHREAD_MUTEX_INITIALIZER;

static void CUPTIAPI provide_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
    *buffer = malloc(BUFFER_SIZE);
    *size = *buffer ? BUFFER_SIZE : 0;
    *most_records = 0;
}

static uint32_t symbol_of(const CUpti_ActivityKernel9 *kernel) {
    const uint32_t call = callbacks_call_number(kernel->correlationId);
    const uint64_t launched = launched_names[call % REMEMBERED];
    return launched && launched >> 32 == call ? (uint32_t)launched : symbols_number(kernel->name);
}

/* The fields that are read have kept their places in every version of the record. */
static void journal_kernel(const CUpti_ActivityKernel9 *kernel, int64_t offset) {
    if (!activities_are_on_our_clock(kernel->start, offset) || !kernel->name)
        return;
    if (plan.slicing)
        activities_journal_kernel(kernel, symbol_of(kernel), offset);
    const uint32_t call = callbacks_call_number(kernel->correlationId);
    const struct origin *origin = &origins[call % REMEMBERED];
    if (origin->correlation != call)
        return;
    journal_write(&(struct traced_record){.kind = RECORD_TRACED,
                                          .gpu = origin->gpu,
                                          .burst = origin->burst,
                                          .symbol = symbol_of(kernel),
                                          .segment = origin->segment,
                                          .start = kernel->start - offset,
                                          .end = kernel->end - offset});
}

static bool next_record(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    const CUptiResult result = cupti.ActivityGetNextRecord(buffer, used, record);
    return result != CUPTI_ERROR_MAX_LIMIT_REACHED &&
           (!result || !cupti.ActivityGetNextRecord(buffer, used, record));
}

static void CUPTIAPI read_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                                 size_t used) {
    (void)context, (void)stream, (void)size;
    const int64_t offset = clock_offset_ns(release.clock);
    CUpti_Activity *record = NULL;
    while (accepting && used && next_record(buffer, used, &record)) {
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            journal_kernel((const CUpti_ActivityKernel9 *)record, offset);
        else if (plan.slicing)
            activities_journal_copy(record, offset);
    }
    free(buffer);
}

/* Without this, the end of a burst would wait in CUPTI for the next one. */
static void *keep_flushing(void *unused) {
    session_hide_thread();
    driver.ThreadExchangeStreamCaptureMode(&(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED});
    for (int64_t due = now_ns() + FLUSH_PERIOD; accepting; sleep_ns(5 * MILLISECOND)) {
        pthread_mutex_lock(&flush_lock);
        if (now_ns() > due && !state.held && !torch_profiler_seen()) {
            cupti.ActivityFlushAll(0);
            due = now_ns() + FLUSH_PERIOD;
        }
        pthread_mutex_unlock(&flush_lock);
    }
    return unused;
}

/* Bursts need only the kernels. */
static bool switch_kinds(__typeof__(cupti.ActivityEnable) function, const char *name) {
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
    bool done = true;
    for (size_t i = 0; i < (plan.slicing ? sizeof kinds / sizeof *kinds : 1); i++)
        done &= FAULT_TRY(&fault, function(kinds[i]), name);
    return done;
}

static bool stop(void) {
    return switch_kinds(cupti.ActivityDisable, "cuptiActivityDisable");
}

static bool start(void) {
    callbacks_wake();
    if (!state.registered) {
        if (!FAULT_TRY(&fault, cupti.ActivityRegisterCallbacks(provide_buffer, read_buffer),
                       "cuptiActivityRegisterCallbacks"))
            return false;
        accepting = true;
        state.registered = true;
        state.flushing = start_thread(&state.flusher, keep_flushing);
    }
    const bool started = switch_kinds(cupti.ActivityEnable, "cuptiActivityEnable");
    if (!started)
        stop(); /* some kinds may be on */
    return started;
}

static bool is_wanted(void) {
    return state.wanted[FOR_BURST] || state.wanted[FOR_SLICE] || state.wanted[FOR_CUBIN] ||
           state.wanted[FOR_WARM_UP];
}

static void refuse(enum failure_code why) {
    if (!state.refused)
        journal_note(NOTE_TRACE_FAILED, 0, why, "cuptiActivityEnable");
    state.refused = true;
}

/* torch.profiler takes CUPTI's buffers over for good. */
bool trace_usable(void) {
    if (release.trace_can_deadlock)
        refuse(TRACE_CAN_DEADLOCK);
    return !state.refused && fault_allows(&fault) && !torch_profiler_seen();
}

static void update(void) {
    const bool on = is_wanted() && !state.held && trace_usable();
    if (on == state.running)
        return;
    state.running = on ? start() : !stop();
    if (on == state.running)
        fault_clear(&fault);
}

static void set_bit(uint64_t *bits, int gpu, bool on) {
    *bits = (*bits & ~(UINT64_C(1) << gpu)) | (uint64_t)on << gpu;
}

void trace_want(int gpu, enum trace_use use, bool on) {
    set_bit(&state.wanted[use], gpu, on);
    update();
}

void trace_hold_off(int gpu, bool held) {
    pthread_mutex_lock(&flush_lock);
    set_bit(&state.held, gpu, held);
    pthread_mutex_unlock(&flush_lock);
    update();
}

bool trace_running(void) {
    return state.running;
}

void trace_launch(uint32_t correlation, int gpu, uint16_t burst) {
    struct origin *origin = &origins[correlation % REMEMBERED];
    origin->gpu = gpu;
    origin->burst = burst;
    origin->segment = regions.marks;
    origin->correlation = correlation;
}

void trace_module_unloading(void) {
    state.names_stale = release.names_go_stale;
}

void trace_name_kernel(uint32_t correlation, const char *symbol) {
    if (state.names_stale && state.running)
        launched_names[correlation % REMEMBERED] =
            (uint64_t)correlation << 32 | symbols_number(symbol);
}

/* Kernels whose ID matches no launch show as missing. With one ID for several launches, they would
 * pass for the wrong one's. A later tracing session begins late, or after a rest. */
void trace_check_graph(uint32_t correlation) {
    if (state.traced_a_graph && correlation == state.last_graph &&
        (plan.late || callbacks_finalizations()) && release.graph_ids_can_be_wrong) {
        refuse(GRAPH_IDS_REPEAT);
        update();
    }
}

void trace_note_graph(uint32_t correlation) {
    state.traced_a_graph |= state.running;
    state.last_graph = state.running ? correlation : state.last_graph;
}

void trace_in_resource_callback(bool inside) {
    state.in_resource_callback = inside;
}

void trace_finish_if_postponed(void) {
    if (state.postponed && !state.held)
        trace_finish(true);
}

void trace_finish(bool idle) {
    state.postponed = idle && state.in_resource_callback && release.flush_only_in_api_calls;
    if (state.postponed)
        return;
    const uint32_t how = is_wanted() ? 0 : CUPTI_ACTIVITY_FLAG_FLUSH_FORCED;
    if (state.registered && idle && !torch_profiler_seen())
        (void)FAULT_TRY(&fault, cupti.ActivityFlushAll(how), "cuptiActivityFlushAll");
    if (is_wanted()) /* by another GPU */
        return;
    accepting = false;
    if (state.flushing)
        pthread_join(state.flusher, NULL);
    state.registered = state.flushing = false;
}

bool trace_let_go(void) {
    memset(state.wanted, 0, sizeof state.wanted);
    update();
    if (!state.running)
        trace_finish(true);
    return !state.running;
}

void trace_forget(void) {
    accepting = false;
    pthread_mutex_init(&flush_lock, NULL);
    if (state.names_stale)
        for (size_t i = 0; i < REMEMBERED; i++)
            launched_names[i] = 0;
    memset(&state, 0, sizeof state);
    fault.failures = 0;
}
