/* Finalizes CUPTI, if the GPUs are idle and the other threads asleep. Under the session lock, and
 * never in a callback. */
#pragma once

#include "launches.h"

/* What other threads may have done while there were no callbacks. */
struct unseen {
    bool launches;
    int captures; /* that they began */
};

/* Tries to put those GPUs to rest, which must be all that have a context. */
struct unseen let_go_to_rest(struct launches *const gpus[], int count);

/* At the end of a recording, when all GPUs have finished. */
void let_go_for_good(void);
