/* A thread for what must happen while the program calls nothing that is watched, such as the
 * start of a time slice. */
#pragma once

#include <stdint.h>

/* Under the session lock, as `step` will be. That returns when it is due again, or 0 for never. */
void timer_start(int64_t (*step)(void));

/* In the child of a fork. */
void timer_forget(void);
