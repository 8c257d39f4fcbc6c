/* Our subscription to CUPTI's callbacks, and the launches that are passing through them. */
#pragma once

#include "roles.h"
#include "vendor.h"

/* These run under the session lock. Subscribing journals its own failure. */
bool callbacks_subscribe(CUpti_CallbackFunc callback);
bool callbacks_subscribed(void);

/* Whether another tool has them, and the plan is to do without. Then no launch is seen. */
bool callbacks_taken(void);

enum role callbacks_role(CUpti_CallbackId id);

/* Sets whether launches, copies and waits are wanted. */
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
