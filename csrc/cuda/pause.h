/* Random idle stretches between regions, which let a fit tell their power apart.
 *
 * A pause is a host function in a stream of our own that all later work waits for. The host sleeps
 * just as long without waiting for the GPU, so it keeps its lead, and later work runs as it would
 * have. All of these run under the session lock. */
#pragma once

#include "clock.h"

struct pause {
    int64_t length; /* 0 for none */
    int64_t began;
    uint32_t starts; /* since the pause before; 0 once a GPU has been given this one */
};

/* A region is about to start. */
struct pause pause_draw(void);

/* The clock has just ticked. `stream` is the context's own for pauses, or NULL before the first. */
void pause_gpu(struct pause *pause, CUcontext context, CUstream *stream, struct clock *clock,
               struct span_record span);
void pause_host(struct pause pause);
void pauses_forget(void);
