/* Our subscription to CUPTI's callbacks, and the launches that are passing through them. */
#pragma once

#include "base/util.h"
#include "roles.h"
#include "vendor.h"

/* These run under the session lock. Subscribing journals its own failure. */
bool callbacks_subscribe(CUpti_CallbackFunc callback);
bool callbacks_subscribed(void);

/* Whether another tool has them, and the plan is to do without. Then no launch is seen. */
bool callbacks_taken(void);

/* What `callbacks_let_go` takes, on an H200. */
#define LETTING_GO (20 * MILLISECOND)

/* False once finalizing CUPTI has leaked as much memory as it may, or could break a graph. */
bool callbacks_may_let_go(void);

/* Both need idle GPUs, a finished trace and `threads_agree`, and must not run in a callback. The
 * second subscribes anew, to only those callbacks that are needed at rest. */
bool callbacks_finalize(void);
bool callbacks_let_go(void);

/* Whether CUPTI has been let go, and not woken since. This needs no lock. */
bool callbacks_resting(void);
void callbacks_wake(void);

/* Sets whose cubins CUPTI shows. After a rest each one that it shows takes milliseconds, so that is
 * only a new kernel's. A graph's are shown only if all were while it was built, and that then holds
 * until the next rest. */
enum code_shown { NO_CODE, THIS_LAUNCH, ALL_CODE };
void callbacks_show_code(enum code_shown wanted);

/* How often it has been finalized in this process, and let go since this was last asked. */
unsigned callbacks_finalizations(void);
unsigned callbacks_take_rests(void);

/* A correlation ID that no call of an earlier subscription had. This needs no lock. */
uint32_t callbacks_call_number(uint32_t correlation);

enum role callbacks_role(CUpti_CallbackId id);

/* Sets whether launches, copies and waits are wanted, which wakes CUPTI. */
void callbacks_watch_work(bool watch);
/* Not under the lock. A call's exit is wanted if its entry was. */
bool callbacks_wanted(enum role role, bool entering);

/* This thread's launch has been recorded, and may not have reached the GPU's queue yet. */
void callbacks_launch_begins(void);
/* Not under the lock, whose holder may be waiting for it. */
void callbacks_launch_ended(void);

/* The same for a copy. It may last long, so nothing waits for it. */
void callbacks_copy_begins(void);

/* Whether any thread is in such a launch, or such a copy. */
bool callbacks_launching(void);
bool callbacks_copying(void);

/* Waits, a second or two at most, for other threads' launches to be queued. Each then falls on the
 * side of a window's edge where it was recorded. */
void callbacks_await_launches(void);

/* Not under the lock: CUPTI may wait for callbacks that are waiting for it. */
void callbacks_unsubscribe(void);
