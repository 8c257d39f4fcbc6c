#include "session.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "clock.h"
#include "gpu.h"
#include "hooks.h"
#include "implicit.h"
#include "journal.h"
#include "perfctr.h"
#include "plan.h"
#include "regions.h"
#include "sources/cubins.h"
#include "sources/trace.h"

atomic_bool session_active;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct {
    bool inside;
    int error, cancel_state;
} thread;

static void acquire(void) {
    thread.inside = true;
    thread.error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread.cancel_state);
    pthread_mutex_lock(&lock);
}

void session_leave(void) {
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(thread.cancel_state, NULL);
    errno = thread.error;
    thread.inside = false;
}

bool session_enter(void) {
    if (thread.inside)
        return false;
    acquire();
    if (session_active)
        return true;
    session_leave();
    return false;
}

void session_hide_thread(void) {
    thread.inside = true;
}

void perfctr_recording_drain(void) {
    if (!session_enter())
        return;
    gpus_finish();
    session_leave();
}

void session_drain_at_exit(void) {
    atexit(perfctr_recording_drain);
}

/* Another thread may have been in the middle of anything, so the child keeps none of it. Taking
 * the lock before the fork instead would make the fork wait for the GPU. */
static void restart_in_child(void) {
    pthread_mutex_init(&lock, NULL);
    journal_forget();
    names_forget();
    regions_forked();
    implicit_forget();
    clocks_forget();
    gpus_forget();
    kernels_forget();
    cubins_forget();
    trace_forget();
}

__attribute__((constructor)) static void start(void) {
    const int error = errno;
    const char *folder = secure_getenv("PERFCTR_RUN");
    pthread_atfork(NULL, NULL, restart_in_child);
    session_active = folder && plan_read(folder);
    errno = error;
}

void *session_first_copy(const char *function) {
    void *const first = dlopen("libperfctr.so", RTLD_LAZY | RTLD_NOLOAD);
    return first ? dlsym(first, function) : NULL;
}

/* The driver calls this from cuInit, because CUDA_INJECTION64_PATH names this library. */
PERFCTR_API int InitializeInjection(void) {
    int (*const initialize)(void) = session_first_copy(__func__);
    if (initialize && initialize != InitializeInjection)
        return initialize();
    if (session_enter()) {
        hooks_install();
        implicit_begin_run();
        session_leave();
    }
    return 1;
}

int perfctr_recording_begin(const char *folder) {
    acquire();
    const bool begun = !session_active && plan_read(folder);
    if (begun) {
        session_active = true;
        hooks_install_late();
    }
    session_leave();
    return begun ? 0 : -1;
}

void perfctr_recording_end(void) {
    if (!session_enter())
        return;
    gpus_finish();
    gpus_forget();
    names_clear();
    trace_forget();
    regions_forget();
    implicit_forget();
    journal_close();
    session_active = false;
    session_leave();
    hooks_remove();
    kernels_clear();
    cubins_clear();
}
