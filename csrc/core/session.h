/* The lock that guards a recording. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

extern atomic_bool session_active;

/* Every way into the library goes through this pair, which also keeps errno and defers thread
 * cancellation. Entry fails when nothing is being recorded, and when the thread is inside already:
 * a callback caused by our own call, or a marker in a signal handler. */
bool session_enter(void);
void session_leave(void);

/* Enters even if nothing is being recorded. */
void session_lock(void);

/* In the child of a fork. */
void session_forget(void);

/* For a thread of our own, whose CUDA calls the hooks must ignore. */
void session_hide_thread(void);

/* A program that is linked to another installation's copy of this library has its markers there.
 * Returns the function of that name in the copy that was loaded first, or NULL. */
void *session_first_copy(const char *function);

/* Has the GPUs drained at exit. Exit handlers run last first, so call it after each CUDA or CUPTI
 * set-up that may have registered a teardown of its own. */
void session_drain_at_exit(void);
void session_on_exit(void (*drain)(void));
