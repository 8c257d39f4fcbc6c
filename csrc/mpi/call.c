/* Times each call, and has it described once it has succeeded. */
#include "call.h"

#include <errno.h>
#include <stdlib.h>

#include "api/recording.h"
#include "base/util.h"
#include "communicators.h"
#include "parts.h"

/* It keeps a call's parts together, before its CALL record. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A Fortran binding or another tool may call a second wrapper for the same call. */
static _Thread_local bool inside;
static bool forked;

static void stop_in_child(void) {
    forked = true;
}

static void *real_function(struct function *function) {
    void *real = function->real;
    if (!real)
        function->real = real = linking_find(function->symbol);
    return real;
}

/* Only a status tells where a message came from that a wildcard has matched. */
static void keep_arguments(struct call *call) {
    const void *const handles = call->awaited ?: call->started ?: call->freed ?: call->destroyed;
    const size_t count = call->count > 1 ? call->count : 1;
    const bool is_ignored = call->statuses == abi.ignored_status && parts_want_statuses(call);
    const size_t for_statuses = is_ignored ? count * LARGEST_STATUS : 0;
    const size_t for_handles = handles && (call->count > 0 || call->destroyed) ? count : 0;
    const size_t size = for_statuses + for_handles * abi.handle_size;
    char *const room =
        size <= sizeof call->room ? (void *)call->room : (call->allocated = malloc(size));
    if (room && for_handles)
        call->before = memcpy(room + for_statuses, handles, for_handles * abi.handle_size);
    if (room && is_ignored)
        call->statuses = room;
}

void *call_begin(struct call *call, struct function *function) {
    void *const real = real_function(function);
    if (inside || forked)
        return real;
    inside = true;
    call->function = function;
    if (abi.handle_size)
        keep_arguments(call);
    call->began = now_ns();
    return real;
}

static void begin_recording(void) {
    static char version[LONGEST_VERSION];
    const bool recognised = abi_recognise(version);
    perfctr_recording_mpi(version, recognised);
    if (recognised)
        communicators_find(abi.world);
    linking_redirect(unexported);
    pthread_atfork(NULL, NULL, stop_in_child);
}

static bool is_poll(const struct call *call) {
    return call->traits & PROBES || (call->flag && !*call->flag) || (call->found && !*call->found);
}

int call_end(struct call *call, int result) {
    struct function *const function = call->function;
    if (!function)
        return result;
    struct call_record record = {.kind = RECORD_CALL, .start = call->began, .end = now_ns()};
    const int error = errno;
    pthread_mutex_lock(&lock);
    if (call->traits & INITIALIZES && !result) {
        begin_recording();
        record.end = now_ns();
    }
    record.flags = result ? CALL_FAILED : is_poll(call) ? CALL_POLL : 0;
    if (!record.flags && abi.handle_size && !parts_journal(call))
        record.flags = CALL_UNDESCRIBED;
    if (!function->number)
        function->number = perfctr_recording_symbol(function->name);
    record.function = function->number;
    perfctr_recording_write(&record);
    pthread_mutex_unlock(&lock);
    free(call->allocated);
    errno = error;
    inside = false;
    return result;
}
