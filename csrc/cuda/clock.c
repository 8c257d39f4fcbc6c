#include "clock.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/plan.h"
#include "base/util.h"
#include "core/session.h"

enum { RING = 8192 }; /* more than the driver queues before a launch blocks */
#define READ_PERIOD (5 * MILLISECOND)
#define SHORTEST_LAUNCH 1500
#define STALE_TIME (100 * MILLISECOND) /* a process's turn on a shared card is about 2 ms */
#define IDLE_LATENCY 20000 /* an idle GPU reaches an event sooner after it is recorded */
#define TIMEOUT (10 * SECOND)

struct launch {
    int64_t not_before;
    _Atomic int64_t *duration;
};

struct cut {
    bool wanted;
    uint32_t region;
};

struct tick {
    CUevent event;
    int64_t not_before; /* host time before which the GPU cannot have reached it */
    int64_t recorded_at, stale_since;
    struct span_record span;
    struct launch launch; /* if the span is one launch's */
    struct cut cut;
};

/* Ticks [read, written) wait for the GPU. Tick read - 1 is kept: the next span starts there. */
struct clock {
    int gpu;
    CUcontext context;
    atomic_size_t written, read;
    atomic_bool failed;
    size_t recycled; /* ticks before this one have given up their events */
    bool skipped;
    bool stale;           /* tick read - 1 never showed its own time */
    struct launch launch; /* these two are for the next tick */
    struct cut cut;
    int64_t ticked_at;
    int64_t reached; /* host time at which the GPU reached tick read - 1 */
    struct tick ring[RING];
};

static pthread_mutex_t read_lock = PTHREAD_MUTEX_INITIALIZER; /* also guards the next two */
static struct clock *clocks[MAX_GPUS];
static bool reader_running;

static bool check(struct clock *clock, CUresult result, const char *call) {
    if (result != CUDA_SUCCESS && !atomic_exchange(&clock->failed, true))
        journal_note(NOTE_CLOCK_FAILED, clock->gpu, result, call);
    return result == CUDA_SUCCESS;
}

static struct tick *tick_at(struct clock *clock, size_t index) {
    return &clock->ring[index % RING];
}

/* A first launch loads its kernel, and the time before that was done becomes a span of its own. */
static void split_off_loading(struct tick *tick) {
    struct span_record *span = &tick->span, loading = *span;
    const int64_t since = span->end - tick->launch.not_before;
    if (since > 0 && since < span->duration) {
        loading.flags &= ~(SPAN_TIMED | SPAN_LAST);
        loading.launches = 0;
        loading.duration -= since;
        loading.end -= since;
        span->duration = since;
        journal_write(&loading);
    }
    *tick->launch.duration = span->duration + 1;
}

/* A finished event shows the time of its last use until the GPU has written the new one, which
 * can take a time slice of each process that shares the card. The elapsed time is then negative,
 * or 0 between the first two events, which are both new. As in every wait here, the last try
 * begins after the deadline, since the thread may be preempted. */
static bool awaits_its_time(struct tick *tick, size_t index, float milliseconds, int64_t asked) {
    if (milliseconds > 0 || (milliseconds == 0 && index != 1))
        return false;
    if (!tick->stale_since)
        tick->stale_since = now_ns();
    return asked - tick->stale_since < STALE_TIME;
}

/* Elapsed times are 32-bit floats, so each is taken from the tick just before. They place a tick on
 * the host clock too, within the times at which it was seen pending and seen done. */
static bool read_tick(struct clock *clock) {
    const size_t index = clock->read;
    if (index == clock->written || clock->failed)
        return false;
    struct tick *tick = tick_at(clock, index);
    const int64_t asked = now_ns();
    float milliseconds = 0;
    const CUresult result =
        index
            ? driver.EventElapsedTime(&milliseconds, tick_at(clock, index - 1)->event, tick->event)
            : driver.EventQuery(tick->event);
    if (result == CUDA_ERROR_NOT_READY) {
        tick->not_before = asked;
        return false;
    }
    if (!check(clock, result || isfinite(milliseconds) ? result : CUDA_ERROR_UNKNOWN,
               index ? "cuEventElapsedTime" : "cuEventQuery"))
        return false;
    if (awaits_its_time(tick, index, milliseconds, asked))
        return false;
    tick->span.flags |= clock->stale || milliseconds < 0 ? SPAN_LOST : 0;
    clock->stale = milliseconds < 0;
    const int64_t elapsed = milliseconds > 0 ? (int64_t)(milliseconds * 1e6 + 0.5) : 0;
    const int64_t reached = clock->reached + elapsed, seen = now_ns();
    clock->reached = reached < tick->not_before ? tick->not_before
                     : reached < seen           ? reached
                                                : seen;
    if (tick->span.kind) {
        tick->span.duration = elapsed;
        tick->span.end = clock->reached;
        tick->span.flags |= clock->reached - tick->recorded_at < IDLE_LATENCY ? SPAN_STARVED : 0;
        if (tick->launch.duration)
            split_off_loading(tick);
        journal_write(&tick->span);
    }
    if (tick->cut.wanted)
        journal_write(&(struct cut_record){.kind = RECORD_CUT,
                                           .gpu = clock->gpu,
                                           .flags = tick->span.flags,
                                           .region = tick->cut.region,
                                           .segment = tick->span.segment,
                                           .time = tick->recorded_at,
                                           .reached = clock->reached});
    clock->read = index + 1;
    return true;
}

static bool read_one(struct clock *clock) {
    pthread_mutex_lock(&read_lock);
    const bool progress = read_tick(clock);
    pthread_mutex_unlock(&read_lock);
    return progress;
}

static void read_finished(struct clock *clock) {
    if (clock->read == clock->written || driver.CtxPushCurrent(clock->context) != CUDA_SUCCESS)
        return;
    for (int i = 0; i < RING && read_tick(clock); i++)
        continue;
    driver.CtxPopCurrent(&(CUcontext){NULL});
}

static void *reader(void *unused) {
    session_hide_thread();
    /* In the default mode, a query from this thread would invalidate another's stream capture. */
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    const CUresult relaxed = driver.ThreadExchangeStreamCaptureMode(&mode);
    for (bool running = true; running;) {
        sleep_ns(READ_PERIOD);
        pthread_mutex_lock(&read_lock);
        running = false;
        for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
            running |= clocks[gpu] != NULL;
            if (clocks[gpu] && check(clocks[gpu], relaxed, "cuThreadExchangeStreamCaptureMode"))
                read_finished(clocks[gpu]);
        }
        reader_running = running;
        pthread_mutex_unlock(&read_lock);
    }
    return unused;
}

/* Without it, ticks are read when the ring fills. */
static bool start_reader(void) {
    pthread_t thread;
    return start_thread(&thread, reader) && pthread_detach(thread) == 0;
}

struct clock *clock_open(int gpu, CUcontext context) {
    struct clock *clock = calloc(1, sizeof *clock);
    if (!clock) {
        journal_note(NOTE_CLOCK_FAILED, gpu, CUDA_ERROR_OUT_OF_MEMORY, "calloc");
        return NULL;
    }
    clock->gpu = gpu;
    clock->context = context;
    pthread_mutex_lock(&read_lock);
    clocks[gpu] = clock;
    reader_running = reader_running || start_reader();
    pthread_mutex_unlock(&read_lock);
    return clock;
}

/* A finished event is moved forward in the ring for reuse, so that few are ever created. */
static bool provide_event(struct clock *clock, struct tick *tick) {
    if (!tick->event && clock->recycled + 1 < clock->read) {
        struct tick *done = tick_at(clock, clock->recycled++);
        tick->event = done->event;
        done->event = NULL;
    }
    if (tick->event || !check(clock, driver.CtxPushCurrent(clock->context), "cuCtxPushCurrent"))
        return tick->event;
    check(clock, driver.EventCreate(&tick->event, CU_EVENT_DEFAULT), "cuEventCreate");
    driver.CtxPopCurrent(&(CUcontext){NULL});
    return tick->event;
}

void clock_time_launch(struct clock *clock, int64_t not_before, _Atomic int64_t *duration) {
    clock->launch = (struct launch){not_before, duration};
}

void clock_journal_cut(struct clock *clock, uint32_t region) {
    clock->cut = (struct cut){true, region};
}

void clock_tick(struct clock *clock, struct span_record span) {
    const struct launch launch = clock->launch;
    const struct cut cut = clock->cut;
    clock->launch = (struct launch){0};
    clock->cut = (struct cut){0};
    if (clock->failed)
        return;
    const size_t index = clock->written;
    if (index - clock->read >= RING - 1 && !read_one(clock) && index - clock->read >= RING - 1) {
        clock->skipped = true; /* waiting could hang: the GPU may be waiting for the program */
        return;
    }
    struct tick *tick = tick_at(clock, index);
    if (tick->event) /* still here from one lap ago */
        clock->recycled++;
    if (!provide_event(clock, tick))
        return;
    tick->not_before = tick->recorded_at = now_ns();
    tick->stale_since = 0;
    tick->span = span;
    tick->launch = launch;
    tick->cut = cut;
    tick->span.flags |= clock->skipped ? SPAN_LOST : 0;
    clock->skipped = false;
    if (check(clock, driver.CtxRecordEvent(clock->context, tick->event), "cuCtxRecordEvent"))
        clock->written = index + 1;
    clock->ticked_at = now_ns();
}

bool clock_share_tick(struct clock *clock, struct span_record span) {
    if (clock->failed || now_ns() - clock->ticked_at > SHORTEST_LAUNCH)
        return false;
    span.end = clock->ticked_at;
    span.flags |= SPAN_SHARED;
    if (span.kind)
        journal_write(&span);
    return true;
}

CUevent clock_last_event(struct clock *clock) {
    return clock->written && !clock->failed ? tick_at(clock, clock->written - 1)->event : NULL;
}

CUresult clock_hold_work(struct clock *clock) {
    const CUevent last = clock_last_event(clock);
    return last ? driver.CtxWaitEvent(clock->context, last) : CUDA_SUCCESS;
}

int64_t clock_ticked_at(const struct clock *clock) {
    return clock->ticked_at;
}

size_t clock_ticks(const struct clock *clock) {
    return clock->written;
}

bool clock_reaches(struct clock *clock, size_t ticks, int64_t timeout) {
    int64_t deadline = now_ns() + timeout;
    for (size_t seen = clock->read; seen < ticks && !clock->failed;) {
        const bool late = now_ns() > deadline;
        read_one(clock);
        if (clock->read != seen) {
            seen = clock->read;
            deadline = now_ns() + timeout;
        } else if (late) {
            return false;
        } else {
            sleep_ns(MILLISECOND / 10);
        }
    }
    return clock->read >= ticks;
}

bool clock_settle(struct clock *clock) {
    if (!clock_reaches(clock, clock->written, TIMEOUT))
        check(clock, CUDA_ERROR_NOT_READY, "cuEventElapsedTime");
    return !clock->failed;
}

void clock_close(struct clock *clock) {
    pthread_mutex_lock(&read_lock);
    clocks[clock->gpu] = NULL;
    pthread_mutex_unlock(&read_lock);
    for (size_t i = 0; i < RING; i++)
        if (clock->ring[i].event)
            driver.EventDestroy(clock->ring[i].event);
    free(clock);
}

void clocks_forget(void) {
    pthread_mutex_init(&read_lock, NULL);
    memset(clocks, 0, sizeof clocks);
    reader_running = false;
}
