#include "bursts.h"

#include <math.h>

#include "../plan.h"
#include "../util.h"
#include "trace.h"

/* A burst spans several samples even of 10 us kernels. A graph launch is a burst by itself. */
enum { BURST_LAUNCHES = 512 };
/* Tracing a launch costs the host 1 to 3 us. */
#define BURST_COST (BURST_LAUNCHES * 2000)
#define SHARE_OF_BUDGET 0.15
/* The trace adds instructions to a kernel, which the counters see, so most work stays untraced. */
#define HIGHEST_ODDS 0.25
/* cuBLAS brings new kernels for each new shape, so only this many are traced outside the budget. */
enum { FREE_BURSTS = 12 };

void bursts_begin(struct bursts *b) {
    const int64_t now = now_ns();
    *b = (struct bursts){.draws = {.share = plan.budget_ppm * 1e-6 * SHARE_OF_BUDGET,
                                   .allowance = 2 * BURST_COST,
                                   .random = plan_seed(now)},
                         .all = {.first_seen = now, .cost = BURST_COST}};
}

/* SPAN_TRACED and SPAN_SOLE each hold for all of a span's launches or for none. */
static void set_kind(struct track *track, uint16_t kind) {
    const uint16_t others = track->flags & ~(SPAN_TRACED | SPAN_SOLE);
    if (track->launches && track->flags != (others | kind))
        track_cut(track, 0);
    track->flags = others | kind;
}

static void draw(struct bursts *b, const struct track *track, bool certain) {
    b->all.launches++;
    const double odds = certain ? 1 : fmin(draws_odds(&b->draws, &b->all, now_ns()), HIGHEST_ODDS);
    b->on = uniform(mix(b->draws.random++, 0)) < odds;
    b->certain = certain;
    b->forced += certain;
    b->left = BURST_LAUNCHES;
    struct record record = {.kind = RECORD_BURST, .gpu = track->gpu, .id = b->number += b->on};
    memcpy(&record.c, &odds, sizeof odds);
    if (b->on)
        journal_write(record);
}

/* Only the trace tells which kernels a graph has. */
static bool must_trace(const struct bursts *b, const struct work *work) {
    const double earned = b->draws.share * (now_ns() - b->all.first_seen) / BURST_COST;
    return work->flags & LAUNCH_GRAPH || b->forced < FREE_BURSTS + earned;
}

void bursts_launch(struct bursts *b, struct track *track, const struct work *work, bool novel) {
    const bool certain = novel && must_trace(b, work);
    if (!b->left || (certain && !b->certain))
        draw(b, track, certain);
    b->left = work->flags & LAUNCH_GRAPH ? 0 : b->left - 1;
    trace_want(track->gpu, b->on);
    set_kind(track, b->on && trace_running() ? SPAN_TRACED : 0);
    if (track->flags & SPAN_TRACED)
        trace_launch(work->correlation, track->gpu, b->number);
}

void bursts_skip(struct track *track, uint16_t kind) {
    trace_want(track->gpu, false);
    set_kind(track, kind);
}
