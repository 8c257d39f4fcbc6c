#include "rest.h"

#include <math.h>

#include "base/plan.h"
#include "base/util.h"
#include "core/regions.h"
#include "cuda/callbacks.h"
#include "sources/trace.h"

/* What staying attached adds to a launch, in nanoseconds. */
enum { LAUNCH_COST = 1200 };
/* Staying attached may take this share of the budget. */
#define BEARABLE_SHARE 0.1
/* A run that ends sooner gains too little. Its slices are also what the first probes are like. */
#define FIRST_REST (2 * SECOND)
/* After each rest that something new has ended, the next must be earned by this much more. */
#define GROWING_DOUBT 1.25
#define FIRST_RETRY (50 * MILLISECOND)
#define LONGEST_RETRY (10 * SECOND)
#define JOURNAL_PERIOD SECOND

enum { KNOWN = 1 << 13 };

static _Atomic(struct track *) open_track; /* NULL while no launch may pass */
static _Atomic uint64_t open_set, known[KNOWN];
static atomic_uint passed, attached, traced, graphs;
static _Atomic uint64_t launches; /* all that did not pass */

static struct rest {
    int64_t began, retry_at, retry_after, journalled_at;
    int64_t counted_since;
    uint64_t before_count, before_news; /* `launches` at those moments */
    bool has_news, has_rested;
    int surprises;
} state;

static uint64_t key_of(const void *function) {
    return mix(atomic_load_explicit(&open_set, memory_order_relaxed), (uintptr_t)function);
}

bool rest_lets_pass(CUcontext context, const void *function) {
    struct track *const track = open_track;
    if (!track || track->context != context || !callbacks_resting())
        return false;
    const uint64_t key = key_of(function);
    if (known[key % KNOWN] != key)
        return false;
    track->launches++;
    passed++;
    return true;
}

void rest_count(bool graph) {
    launches++;
    if (callbacks_resting())
        passed++;
    else
        (*(graph ? &graphs : trace_running() ? &traced : &attached))++;
}

void rest_admit(struct track *track, const struct work *work) {
    if (!callbacks_resting())
        return;
    open_set = regions.set;
    const uint64_t key = key_of((const void *)work->function);
    known[key % KNOWN] = key;
    open_track = track;
}

void rest_interrupt(void) {
    open_track = NULL;
}

void rest_postpone(void) {
    state.before_news = launches;
    state.has_news = true;
}

static void count_afresh(int64_t now) {
    state.counted_since = now;
    state.before_count = launches;
}

bool rest_is_due(void) {
    const int64_t now = now_ns();
    state.began = state.began ?: now;
    if (callbacks_resting() || !state.counted_since) {
        count_afresh(now);
        return false;
    }
    if (plan.restless)
        return now > state.retry_at;
    const double wasted = (double)LAUNCH_COST * (launches - state.before_news);
    if (now < state.retry_at || now < state.began + FIRST_REST ||
        wasted < LETTING_GO * pow(GROWING_DOUBT, state.surprises))
        return false;
    const double bearable = plan.budget_ppm * 1e-6 * BEARABLE_SHARE * (now - state.counted_since);
    const bool due = (double)LAUNCH_COST * (launches - state.before_count) > bearable;
    if (now > state.counted_since + SECOND)
        count_afresh(now);
    return due;
}

/* An unloaded kernel's handle may be another's later, but unloading wakes CUPTI. */
void rest_tried(bool resting) {
    state.retry_after = resting ? 0 : fmin(2 * state.retry_after + FIRST_RETRY, LONGEST_RETRY);
    state.retry_at = now_ns() + (plan.restless ? MILLISECOND : state.retry_after);
    if (!resting)
        return;
    for (size_t i = 0; i < KNOWN; i++)
        atomic_store_explicit(&known[i], 0, memory_order_relaxed);
    state.surprises += state.has_news && state.has_rested;
    state.has_news = false;
    state.has_rested = true;
}

void rest_journal(bool last) {
    const int64_t now = now_ns();
    if (!last && now < state.journalled_at + JOURNAL_PERIOD)
        return;
    state.journalled_at = now;
    const struct followed_record record = {.kind = RECORD_FOLLOWED,
                                           .passed = atomic_exchange(&passed, 0),
                                           .attached = atomic_exchange(&attached, 0),
                                           .traced = atomic_exchange(&traced, 0),
                                           .graphs = atomic_exchange(&graphs, 0),
                                           .rests = callbacks_take_rests()};
    if (record.passed || record.attached || record.traced || record.graphs || record.rests)
        journal_write(&record);
}

void rest_forget(void) {
    open_track = NULL;
    launches = 0;
    passed = attached = traced = graphs = 0;
    state = (struct rest){0};
}
