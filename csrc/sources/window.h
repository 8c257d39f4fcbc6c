/* A window in which the GPU runs only chosen launches, to count them. It is a range of the range
 * profiler, or beside the PM sampler a count of instructions. Under the session lock.
 *
 * Both edges need an idle GPU. The host waits for that only so long, as a kernel may be waiting for
 * the host. Then a window is not opened, or stays open until the GPU has caught up. */
#pragma once

#include "counters.h"
#include "cuda/track.h"
#include "instructions.h"

struct window {
    struct counters *counters; /* started by the first range */
    struct instructions instructions;
    bool open;
    bool overdue;       /* it could not be closed */
    struct fault fault; /* of either kind of counting */
    bool failed;        /* some windows may be lost, and their kernels must be drawn anew */
    int64_t opened_at;
    int64_t cost, change_cost; /* of the last window, and of the changes of pass before it */
    int64_t expected;          /* how long the open window's launch should take */
    int misses;                /* how often waiting was in vain */
    int64_t brief_until;       /* waits are brief until then */
    int64_t lead;              /* how far the host was ahead of the GPU before it had to wait */
    int64_t host_since;        /* when the host last returned to the program */
    int launches_since;
};

/* `sampled`: it is to count instructions, beside the PM sampler. */
void window_init(struct window *window, int gpu, bool sampled);

/* Whether one may be opened. After a failure it takes a while until counting is tried again. */
bool window_usable(const struct window *window, const struct track *track);

int window_pass(const struct window *window);

/* Waits for the work so far. False if the GPU did not get there. */
bool window_drain(struct window *window, struct track *track);

/* Needs a drained GPU. The window is named after the next LAUNCH record. */
bool window_open(struct window *window, struct track *track, int pass);

/* False if it stays open. `firmly`: it must not, as a graph or a capture follows. */
bool window_close(struct window *window, struct track *track, bool firmly);

/* Before a kernel would join an overdue patched launch, and be patched too. It waits only once. The
 * first wait is shorter, as the host has had no chance by then to release a kernel that waits. */
void window_wait_longer(struct window *window, struct track *track);

/* Has the range profiler's values journalled, if they have waited long. */
void window_save(struct window *window, struct track *track);

/* Journals that perfctr has held the host up since `began`. */
void window_delayed_host(const struct track *track, int64_t began, enum delay_cause why);

/* The host comes from its own work to a marker, a launch or a wait, and returns to it. */
void window_host_arrives(struct window *window, const struct track *track, bool to_wait);
void window_host_returns(struct window *window);

void window_shut_down(struct window *window, const struct track *track);
