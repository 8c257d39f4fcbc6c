#include "driver_calls.h"

#include "base/plan.h"
#include "base/util.h"
#include "core/regions.h"
#include "operators.h"
#include "symbols.h"
#include "trace.h"

static _Thread_local struct {
    struct driver_call_record record;
    const char *name;
    bool in_slice;
} call;

static bool may_block(enum driver_role role) {
    return role == DRIVER_WAIT || role == DRIVER_COPY;
}

void driver_call_begins(const struct track *track, enum driver_role role, uint8_t flags,
                        const char *name, uint32_t symbol, uint32_t correlation) {
    call.record.kind = 0;
    if (!track->in_slice && role < DRIVER_WAIT && !may_block(role)) /* it would not be kept */
        return;
    if (track->in_slice && !symbol)
        symbol = symbols_number(name);
    const struct region *const region = regions_enclosing();
    call.name = name;
    call.in_slice = track->in_slice;
    call.record =
        (struct driver_call_record){.kind = RECORD_DRIVER_CALL,
                                    .gpu = track->gpu,
                                    .role = role,
                                    .flags = flags | (trace_running() ? 0 : DRIVER_UNTRACED),
                                    .symbol = symbol,
                                    .correlation = correlation,
                                    .region = region ? region->id : 0,
                                    .start = now_ns()};
}

bool driver_call_is_open(uint32_t correlation) {
    return call.record.kind && call.record.correlation == correlation;
}

/* Work belongs to the slice in which its call began. Other calls may reach into one. */
void driver_call_ends(const struct track *track, bool succeeded) {
    struct driver_call_record *const record = &call.record;
    record->end = now_ns();
    const bool long_wait = may_block(record->role) && record->end - record->start >= LONG_WAIT;
    if (succeeded &&
        (call.in_slice || long_wait || (track->in_slice && record->role >= DRIVER_WAIT))) {
        record->flags = call.in_slice ? record->flags : DRIVER_OUTSIDE;
        record->symbol = record->symbol ?: symbols_number(call.name);
        if (plan.operators)
            operators_journal(record->correlation);
        journal_write(record);
    }
    record->kind = 0;
}
