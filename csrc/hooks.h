/* CUPTI callbacks, which tell us of contexts, stream captures and work. Under the session lock. */
#pragma once

#include <stdbool.h>

#include "sources/kernels.h"

void hooks_install(void);
void hooks_watch_work(bool watch);

/* Waits, a second or two at most, for other threads' launches to be queued. Each then falls on the
 * side of a window's edge where it was recorded. */
void hooks_await_launches(void);

/* Has the cubins saved that this thread's launch uses. `symbol` is NULL for a graph. */
void hooks_await_cubin(struct kernel *kernel, const char *symbol);

/* For a process in which CUDA may have started already, or may have no driver. */
void hooks_install_late(void);

/* Not under the lock: CUPTI may wait for callbacks that are waiting for it. */
void hooks_remove(void);
