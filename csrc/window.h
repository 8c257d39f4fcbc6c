/* Opens and closes the counter window around one unit of work, and keeps account of its cost. */
#pragma once

#include "clock.h"
#include "counters.h"
#include "schedule.h"

struct window {
    int gpu;
    CUcontext context;
    struct counters *counters; /* started by the first window */
    bool refused;              /* the counters failed: leave all work alone */
    bool patching;             /* in the last window's pass */
    struct bill bill;
    int64_t opened_at;
    int64_t lead; /* how far the host was ahead of the GPU before we made it wait */
    int launches_since;
};

int window_pass(const struct window *window);
bool window_due(const struct window *window);

/* False if the counters failed. */
bool window_open(struct window *window, struct clock *clock, struct choice choice, uint32_t unit);
void window_close(struct window *window, struct clock *clock, uint32_t launches);

/* Stops the profiler, which journals its values, until the next window. */
void window_rest(struct window *window, struct clock *clock, enum rest rest);

/* The host has spent `gap` on its own work. Returns how much of that the GPU would have covered
 * with queued work, had the last window not emptied its queue. */
int64_t window_lost_overlap(struct window *window, int64_t gap);

void window_shut_down(struct window *window);
