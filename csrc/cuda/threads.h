/* Which of the program's threads are inside CUPTI.
 *
 * cuptiFinalize frees what such a thread is using, which crashes it. So one thread may finalize
 * only while all others that have used CUDA are asleep, and outside every call that is followed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These two bracket each callback, and need no lock. If the first is false, CUPTI is being
 * finalized and the callback must return at once. `in_call`: the driver's call goes on. */
bool threads_enter(void);
void threads_leave(bool in_call);

/* This thread gives a GPU work. It has entered a callback. */
void threads_work(void);
bool threads_has_worked(void);

/* Whether a further thread has just begun to work. The next could do so while CUPTI is let go, and
 * nothing would tell of it. */
bool threads_keep_coming(void);

/* The CPU time of the other threads that have. While that stands still, they launch nothing. */
int64_t threads_time_of_workers(void);

/* Whether this thread is in a callback, or in a call that is followed. */
bool threads_in_callback(void);

/* The rest run under the session lock. After `threads_ask`, any other thread's callback objects. */
void threads_ask(void);

/* Whether none has, and all are asleep. Callbacks are then turned away until `threads_resume`. */
bool threads_agree(void);
void threads_resume(void);

/* Whether all other threads are asleep, also those that no callback has told of. */
bool threads_all_asleep(void);

/* In the child of a fork. */
void threads_forget(void);
