/* Follows one GPU's launches: counts them, and times, traces or opens a window around those that
 * are drawn. Under the session lock. */
#pragma once

#include "cuda/pause.h"
#include "members.h"
#include "sources/bursts.h"
#include "sources/pc_samples.h"
#include "sources/slices.h"
#include "sources/window.h"

struct launches {
    struct track track;
    struct window window;
    struct draws draws;
    struct bursts bursts;
    struct slices slices;
    struct pc_samples *pc_samples;
    struct members members;
    int64_t attached_at;
    uint64_t timed_again; /* launches of known kernels that were timed in new regions */
    CUstream pause_stream;
    struct { /* the launch that is being timed or counted */
        struct kernel *kernel;
        uint64_t size;
        struct stratum *stratum;
        int pass;
        pthread_t thread;
        int64_t called_at; /* 0 once the launch call has returned */
    } chosen;
};

/* `uuid` is the GPU's, in 32 hex digits. */
void launches_attach(struct launches *launches, int gpu, CUcontext context, const char *uuid);

/* Returns whether the GPU has finished its work. */
bool launches_detach(struct launches *launches, bool capturing);

/* Waits for the work so far. False if the GPU makes no progress for that long. */
bool launches_finish_within(struct launches *launches, int64_t timeout);

/* Begins or ends a time slice if that is due, and returns when to ask again. */
int64_t launches_advance(struct launches *launches, bool in_region, bool always);

/* Whether kernels are listed from the trace alone. Otherwise each launch needs its own region. */
bool launches_trace_suffices(const struct launches *launches);

/* `may_share`: this marker may use the last one's tick, if it follows at once. */
void launches_mark(struct launches *launches, bool capturing, bool may_share);
void launches_pause(struct launches *launches, struct pause *pause);

/* Whether nothing is under way that needs CUPTI. */
bool launches_can_rest(const struct launches *launches);

/* Waits for the work so far, but not past that time. Returns whether it is done. */
bool launches_drain_until(struct launches *launches, int64_t deadline);

/* An attempt to let go of CUPTI has held this thread since then. */
void launches_held(struct launches *launches, int64_t since, bool let_go, bool may_have_work);

/* The host enters the driver, to submit work or with no `work` to wait, and leaves it. */
void launches_enter(struct launches *launches, const struct work *work);
void launches_leave(struct launches *launches);

/* Ends patching, as the program is about to build a graph. */
void launches_before_graph(struct launches *launches);

void launches_capture_begins(struct launches *launches);
void launches_capture_ended(struct launches *launches);
