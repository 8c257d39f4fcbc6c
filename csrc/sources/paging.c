#include "paging.h"

#include "base/plan.h"
#include "base/util.h"
#include "core/session.h"
#include "cuda/release.h"
#include "cuda/torch_profiler.h"
#include "cuda/vendor.h"
#include "journal/fault.h"
#include "journal/journal.h"
#include "trace.h"

static struct state {
    bool tried, running, allocated;
    struct fault fault;
} state;

#define TRY(function, ...) FAULT_TRY(&state.fault, cupti.function(__VA_ARGS__), "cupti" #function)
/* The scope and the device are deprecated, and every GPU is counted. */
#define COUNTER(name)                                                                              \
    {.scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE,                   \
     .kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name,                                    \
     .enable = 1}

void paging_begin(void) {
    if (!plan.paging || state.tried)
        return;
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        COUNTER(GPU_PAGE_FAULT), COUNTER(BYTES_TRANSFER_HTOD), COUNTER(BYTES_TRANSFER_DTOH)};
    state.tried = true;
    state.fault.topic = NOTE_PAGING_FAILED;
    session_drain_at_exit();
    state.running =
        fault_check(&state.fault, release.trace_can_deadlock * TRACE_CAN_DEADLOCK, "") &&
        !torch_profiler_seen() && trace_keep_buffers(&state.fault) &&
        TRY(ActivityConfigureUnifiedMemoryCounter, counters, sizeof counters / sizeof *counters) &&
        TRY(ActivityEnable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

void paging_see_allocation(const char *call) {
    if (strstr(call, "AllocManaged"))
        journal_note_once(&state.allocated, NOTE_MANAGED_MEMORY, 0);
}

void paging_end(bool idle) {
    size_t dropped = 0;
    if (state.running && idle && !torch_profiler_seen() &&
        TRY(ActivityDisable, CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) &&
        FAULT_TRY(&state.fault, trace_flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED),
                  "cuptiActivityFlushAll") &&
        TRY(ActivityGetNumDroppedRecords, NULL, 0, &dropped))
        journal_note(dropped ? NOTE_PAGING_FAILED : NOTE_PAGING_ENDED, 0,
                     dropped ? RECORDS_DROPPED : 0, "");
    state.running = false;
    if (state.tried)
        trace_give_up_buffers();
}

void paging_forget(void) {
    state = (struct state){0};
}
