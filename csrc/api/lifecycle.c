/* Where a recording begins and ends: at load, in the driver's start-up, at a fork and at exit. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/plan.h"
#include "core/process.h"
#include "core/regions.h"
#include "core/session.h"
#include "cuda/clock.h"
#include "cuda/threads.h"
#include "cuda/torch_profiler.h"
#include "follow/gpus.h"
#include "follow/hooks.h"
#include "follow/implicit.h"
#include "follow/timer.h"
#include "journal/journal.h"
#include "perfctr.h"
#include "sources/activities.h"
#include "sources/cubins.h"
#include "sources/instructions.h"
#include "sources/matrices.h"
#include "sources/paging.h"
#include "sources/trace.h"
#include "work.h"

void perfctr_recording_drain(void) {
    if (!session_enter())
        return;
    gpus_finish();
    paging_end();
    session_leave();
}

/* Another thread may have been in the middle of anything, so the child keeps none of it. Taking
 * the lock before the fork instead would make the fork wait for the GPU. */
static void restart_in_child(void) {
    session_forget();
    journal_forget();
    process_forget();
    names_forget();
    regions_forked();
    implicit_forget();
    clocks_forget();
    threads_forget();
    gpus_forget();
    kernels_forget();
    cubins_forget();
    matrices_forget();
    activities_forget();
    timer_forget();
    paging_forget();
    trace_forget();
    work_forget();
}

__attribute__((constructor)) static void start(void) {
    const int error = errno;
    const char *folder = secure_getenv("PERFCTR_RUN");
    pthread_atfork(NULL, NULL, restart_in_child);
    session_on_exit(perfctr_recording_drain);
    session_active = folder && plan_read(folder);
    errno = error;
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
    session_lock();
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
    torch_profiler_check();
    paging_end();
    instructions_recording_ends();
    gpus_let_go();
    gpus_forget();
    names_clear();
    trace_forget();
    regions_forget();
    implicit_forget();
    work_forget();
    journal_close();
    process_forget();
    session_active = false;
    session_leave();
    hooks_remove();
    kernels_clear();
    cubins_clear();
    activities_clear();
}
