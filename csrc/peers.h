/* Work that waits for a peer, as NCCL's kernels do. It may not end until the host has launched
 * more, so it is never counted, and while it is queued the host waits for the GPU only so long. */
#pragma once

#include "clock.h"

struct peers {
    bool queued;      /* such work came since the last call of peers_finished */
    size_t ticks;     /* the GPU is past all of it once it has reached this many */
    int strikes;      /* how often waiting was in vain */
    int64_t retry_at; /* until then, waiting is brief */
};

/* Whether the plan names this kernel as one. */
bool peers_awaited_by(const char *symbol);

/* Whether the GPU is past such work, or gets there soon. The clock has just ticked. */
bool peers_finished(struct peers *peers, struct clock *clock, int gpu);
