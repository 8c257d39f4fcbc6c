#include "window.h"

#include "session.h"
#include "util.h"

#define SMALL_GAP (MILLISECOND / 10)
enum { LAUNCHES_TO_REFILL = 200 };

int window_pass(const struct window *w) {
    return w->counters ? counters_pass(w->counters) : 0;
}

bool window_due(const struct window *w) {
    return w->counters && counters_due(w->counters);
}

/* Waiting is no cost in itself: the GPU had to do that work anyway. */
static bool wait_for_gpu(struct window *w, struct clock *clock) {
    const int64_t began = now_ns();
    const bool idle = clock_wait(clock);
    w->lead += now_ns() - began;
    return idle;
}

/* With several passes a stop leaves this one, so only the schedule asks for one that can wait. */
static bool reach_pass(struct window *w, struct choice choice) {
    const int64_t began = now_ns();
    const bool single = counters_passes(w->counters) == 1;
    while (window_pass(w) != choice.pass || counters_full(w->counters) ||
           (!w->bill.changes && (choice.saves || (single && window_due(w))))) {
        if (!counters_start(w->counters) || !counters_stop(w->counters))
            return false;
        w->bill.changes++;
    }
    const bool started = counters_start(w->counters);
    w->bill.cycles = now_ns() - began;
    return started;
}

static bool begin_bill(struct window *w, struct clock *clock) {
    w->bill = (struct bill){0};
    w->lead = w->launches_since = 0;
    w->refused = !wait_for_gpu(w, clock);
    return !w->refused;
}

/* The first time is start-up, and not on the bill. */
static bool take_hold(struct window *w) {
    if (w->counters && counters_held(w->counters))
        return true;
    const int64_t began = now_ns();
    const bool first = !w->counters;
    if (first)
        w->counters = counters_open(w->gpu, w->context);
    const bool started = w->counters && counters_start(w->counters);
    if (w->counters && !started)
        counters_release(w->counters);
    session_drain_at_exit();
    w->bill.taking_hold = first ? 0 : now_ns() - began;
    return started;
}

/* Runs inside a launch call, so the context is current. */
bool window_open(struct window *w, struct clock *clock, struct choice choice, uint32_t unit) {
    if (!begin_bill(w, clock))
        return false;
    w->refused = !take_hold(w) || !reach_pass(w, choice);
    if (w->refused)
        return false;
    w->patching = counters_patching(w->counters) >> choice.pass & 1;
    const int64_t began = now_ns();
    w->refused = !counters_push(w->counters, unit);
    w->opened_at = now_ns();
    w->bill.window = w->opened_at - began;
    return !w->refused;
}

void window_rest(struct window *w, struct clock *clock, enum rest rest) {
    if (!begin_bill(w, clock))
        return;
    const int64_t began = now_ns();
    w->refused = !(rest == REST_RELEASE ? counters_release : counters_stop)(w->counters);
    w->bill.cycles = now_ns() - began;
}

static bool enter_context(struct window *w) {
    const CUresult result = driver.CtxPushCurrent(w->context);
    if (result != CUDA_SUCCESS)
        counters_fail(w->counters, result, "cuCtxPushCurrent");
    return result == CUDA_SUCCESS;
}

void window_close(struct window *w, struct clock *clock, uint32_t launches) {
    wait_for_gpu(w, clock);
    const int64_t done = now_ns();
    if (enter_context(w)) {
        counters_pop(w->counters);
        driver.CtxPopCurrent(&(CUcontext){NULL});
    }
    const int64_t length = done - w->opened_at;
    w->bill.window += now_ns() - done + (w->patching ? length : 0);
    w->bill.launch_time = length / launches;
    w->bill.closed_at = done;
}

int64_t window_lost_overlap(struct window *w, int64_t gap) {
    if (++w->launches_since > LAUNCHES_TO_REFILL)
        w->lead = 0;
    const int64_t lost = gap < SMALL_GAP ? 0 : gap < w->lead ? gap : w->lead;
    w->lead -= lost;
    return lost;
}

void window_shut_down(struct window *w) {
    if (w->counters && enter_context(w)) {
        counters_close(w->counters);
        driver.CtxPopCurrent(&(CUcontext){NULL});
    }
}
