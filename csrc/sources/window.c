#include "window.h"

#include "base/plan.h"
#include "base/util.h"
#include "core/regions.h"
#include "core/session.h"
#include "cuda/callbacks.h"
#include "trace.h"

/* How long the GPU may make no progress. --replay is there to count everything. */
#define TIMEOUT (plan.everything ? 60 * SECOND : SECOND)
#define PEER_TIMEOUT SECOND
#define BRIEF_WAIT MILLISECOND
enum { MOST_MISSES = 7 };
/* The second wait for a patched launch, in multiples of its forecast. One has needed 5. */
enum { OVERRUN = 7 };

/* Shorter host work is a launch's own cost. After that many launches the queue is full again. */
#define SMALL_GAP (MILLISECOND / 10)
enum { LAUNCHES_TO_REFILL = 200 };

void window_init(struct window *w, int gpu, bool sampled) {
    *w = (struct window){
        .fault = {.topic = sampled ? NOTE_MIXES_FAILED : NOTE_COUNTERS_FAILED, gpu, SECOND / 4}};
}

bool window_usable(const struct window *w, const struct track *track) {
    return !w->open && fault_allows(&w->fault) && !clock_failing(track->clock);
}

/* The next window sets the counters up anew. The GPU is idle, and the context current. */
static void fail(struct window *w) {
    if (w->counters)
        counters_close(w->counters);
    w->counters = NULL;
    w->failed = true;
}

int window_pass(const struct window *w) {
    return w->counters ? counters_pass(w->counters) : 0;
}

static void journal_delay(const struct track *track, int64_t length, enum delay_cause why) {
    journal_write(&(struct delay_record){.kind = RECORD_DELAY,
                                         .gpu = track->gpu,
                                         .cause = why,
                                         .segment = regions.marks,
                                         .duration = length,
                                         .end = now_ns()});
}

void window_delayed_host(const struct track *track, int64_t began, enum delay_cause why) {
    journal_delay(track, now_ns() - began, why);
}

/* After each wait in vain, the next ones are brief for twice as long. */
static bool wait_for_gpu(struct window *w, struct track *track, bool firmly) {
    const bool in_full = firmly || now_ns() >= w->brief_until;
    const int64_t patience = track->saw_peer ? PEER_TIMEOUT : TIMEOUT + w->open * w->expected;
    const int64_t timeout = in_full ? patience : BRIEF_WAIT;
    const int64_t began = now_ns();
    const bool idle = clock_reaches(track->clock, clock_ticks(track->clock), timeout);
    w->lead += now_ns() - began;
    w->launches_since = 0;
    window_delayed_host(track, began, track->flags & SPAN_PATCHED ? DELAY_COUNTING : DELAY_WAITING);
    if (!idle && in_full && !clock_failing(track->clock)) {
        journal_note(NOTE_WAIT_IN_VAIN, track->gpu, timeout / MILLISECOND, "");
        w->misses += w->misses < MOST_MISSES;
        w->brief_until = now_ns() + (SECOND << w->misses);
    }
    return idle && clock_last_event(track->clock);
}

bool window_drain(struct window *w, struct track *track) {
    callbacks_await_launches();
    track_cut(track, 0);
    return wait_for_gpu(w, track, false);
}

static bool take_counters(struct window *w, const struct track *track) {
    if (w->counters)
        return true;
    instructions_give_way(track->gpu);
    w->counters = counters_open(&w->fault, track->context);
    const bool started = w->counters && counters_start(w->counters);
    session_drain_at_exit();
    return started;
}

static bool reach_pass(struct window *w, int pass) {
    const int64_t began = now_ns();
    while (window_pass(w) != pass || counters_full(w->counters)) {
        if (!counters_start(w->counters) || !counters_stop(w->counters))
            return false;
        w->change_cost = now_ns() - began;
    }
    return counters_start(w->counters);
}

/* Runs inside a launch call, so the context is current. */
static bool push_range(struct window *w, const struct track *track, int pass) {
    if (!take_counters(w, track) || !reach_pass(w, pass))
        return false;
    w->opened_at = now_ns();
    return counters_push(w->counters, track->recorded + 1);
}

/* Patched kernels count nothing while they are traced, and other windows gain a kernel. */
bool window_open(struct window *w, struct track *track, int pass) {
    const int64_t began = now_ns();
    w->change_cost = 0;
    trace_hold_off(track->gpu, true);
    w->opened_at = now_ns();
    const int64_t switching = w->opened_at - began;
    w->open = track->sampled ? instructions_begin(&w->instructions) : push_range(w, track, pass);
    w->opened_at -= switching;
    trace_hold_off(track->gpu, w->open);
    if (!w->open)
        fail(w);
    track_cut(track, SPAN_PAUSE);
    window_delayed_host(track, began, DELAY_COUNTING);
    if (!w->open)
        return false;
    const bool patched = track->sampled || counters_patching(w->counters) >> pass & 1;
    track->flags = SPAN_WINDOW | (patched ? SPAN_PATCHED : 0);
    track->subject = track->recorded + 1;
    w->cost = now_ns() - w->opened_at;
    return true;
}

static bool enter_context(struct window *w, const struct track *track) {
    return FAULT_TRY(&w->fault, driver.CtxPushCurrent(track->context), "cuCtxPushCurrent");
}

static void end_counting(struct window *w, const struct track *track) {
    const bool entered = enter_context(w, track);
    const bool ended = track->sampled ? instructions_end(&w->instructions, track->subject)
                                      : entered && counters_pop(w->counters);
    if (!ended)
        fail(w);
    trace_hold_off(track->gpu, false);
    if (entered)
        driver.CtxPopCurrent(&(CUcontext){NULL});
}

bool window_close(struct window *w, struct track *track, bool firmly) {
    callbacks_await_launches();
    track_cut(track, 0);
    w->overdue = !wait_for_gpu(w, track, firmly) && !firmly && !clock_failing(track->clock);
    if (w->overdue)
        return false;
    const int64_t done = now_ns();
    end_counting(w, track);
    w->cost = track->flags & SPAN_PATCHED ? now_ns() - w->opened_at : w->cost + now_ns() - done;
    w->open = false;
    track->flags = 0;
    track_cut(track, SPAN_PAUSE);
    window_delayed_host(track, done, DELAY_COUNTING);
    return true;
}

void window_wait_longer(struct window *w, struct track *track) {
    if (!w->overdue || !w->expected || track->saw_peer)
        return;
    const int64_t began = now_ns();
    clock_reaches(track->clock, clock_ticks(track->clock), OVERRUN * w->expected);
    window_delayed_host(track, began, DELAY_COUNTING);
    w->expected = 0;
}

void window_save(struct window *w, struct track *track) {
    if (!w->counters || !counters_due(w->counters) || !window_drain(w, track))
        return;
    const int64_t began = now_ns();
    if (!counters_stop(w->counters))
        fail(w);
    track_cut(track, SPAN_PAUSE);
    window_delayed_host(track, began, DELAY_COUNTING);
}

/* The GPU would have covered the host's work with queued work, had its queue not been emptied. */
void window_host_arrives(struct window *w, const struct track *track, bool to_wait) {
    if (!w->lead)
        return;
    const int64_t gap = now_ns() - w->host_since;
    const int64_t lost = gap < SMALL_GAP ? 0 : gap < w->lead ? gap : w->lead;
    if (lost)
        journal_delay(track, lost, DELAY_GPU);
    w->lead = to_wait || ++w->launches_since > LAUNCHES_TO_REFILL ? 0 : w->lead - lost;
}

void window_host_returns(struct window *w) {
    if (w->lead)
        w->host_since = now_ns();
}

void window_shut_down(struct window *w, const struct track *track) {
    if (w->counters && enter_context(w, track)) {
        counters_close(w->counters);
        driver.CtxPopCurrent(&(CUcontext){NULL});
    }
}
