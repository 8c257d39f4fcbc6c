/* What each generated wrapper calls around the real function. */
#pragma once

#include "arguments.h"
#include "linking.h"

#define EXPORTED __attribute__((visibility("default")))

enum { NO_MPI = 1 }; /* what a wrapper returns if there is no function behind it */

/* Returns the real function, or NULL. It may give the call `statuses` in place of ignored ones. */
void *call_begin(struct call *call, struct function *function);

/* Takes the real function's result, and returns it. */
int call_end(struct call *call, int result);

/* The forms with large counts. A program takes any MPI that exports one for MPI 4, and crashes if
 * it is not. So these are put in place only where the real one is being used. */
extern const struct redirect unexported[];
