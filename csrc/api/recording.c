#include "recording.h"

#include "core/session.h"
#include "cuda/callbacks.h"
#include "follow/gpus.h"
#include "follow/implicit.h"
#include "journal/journal.h"
#include "sources/operators.h"
#include "sources/symbols.h"

void perfctr_recording_mpi(const char *version, int recognised) {
    if (!session_enter())
        return;
    journal_note(NOTE_MPI, 0, recognised, version);
    implicit_begin_run();
    session_leave();
}

void perfctr_recording_capture(int begins) {
    if (!session_enter())
        return;
    if (callbacks_taken())
        (begins ? gpus_capture_begins : gpus_capture_ended)();
    session_leave();
}

void perfctr_recording_module(const char *name) {
    operators_set_module(session_active && *name ? symbols_number(name) : 0);
}

uint32_t perfctr_recording_symbol(const char *name) {
    return session_active ? symbols_number(name) : 0;
}

void perfctr_recording_write(const void *record) {
    const struct call_record *const call = record;
    if (!session_active)
        return;
    if (*(const uint8_t *)record == RECORD_CALL && call->flags == CALL_POLL)
        journal_write_poll(call);
    else
        journal_write(record);
}
