#include "clock.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/plan.h"
#include "base/util.h"
#include "core/session.h"
#include "journal/fault.h"

enum { RING = 8192 }; /* more than the driver queues before a launch blocks */
enum { TRIES = 2 };   /* to record or to read a tick */
#define READ_PERIOD (5 * MILLISECOND)
#define CONFIRM_PERIOD SECOND
#define SHORTEST_LAUNCH 1500
#define STALE_TIME (100 * MILLISECOND) /* a process's turn on a shared card is about 2 ms */
#define IDLE_LATENCY 20000 /* an idle GPU reaches an event sooner after it is recorded */
#define TIMEOUT (10 * SECOND)

struct launch {
    int64_t not_before;
    uint64_t size;
    struct timing *longest;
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
    int failures; /* to read it */
};

/* Ticks [read, written) wait for the GPU. The next span starts at tick `base`, which is the one
 * before those, unless that could not be read. */
struct clock {
    int gpu;
    CUcontext context;
    atomic_size_t written, read, base;
    struct fault recording, reading; /* under the session lock, and under the read lock */
    atomic_bool unreadable;          /* the latest tick that was tried */
    size_t recycled;                 /* ticks before this one have given up their events */
    atomic_bool skipped;             /* the latest tick has no event */
    bool stale;                      /* the next span lacks its start */
    struct launch launch;            /* these two are for the next tick */
    struct cut cut;
    int64_t ticked_at, confirmed_at;
    int64_t reached; /* host time at which the GPU reached the base */
    struct tick ring[RING];
};

static pthread_mutex_t read_lock = PTHREAD_MUTEX_INITIALIZER; /* also guards the next two */
static struct clock *clocks[MAX_GPUS];
static bool reader_running;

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
    struct timing *const longest = tick->launch.longest;
    if (span->duration >= longest->duration) {
        longest->duration = span->duration + 1;
        longest->size = tick->launch.size;
    }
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

/* The next span then includes this one. If the tick before was lost too, the base may be at fault.
 */
static void lose_tick(struct clock *clock, size_t index) {
    if (index > clock->base + 1)
        clock->base = index;
    clock->stale = true;
    clock->read = index + 1;
}

/* Elapsed times are 32-bit floats, so each is taken from the tick just before. They place a tick on
 * the host clock too, within the times at which it was seen pending and seen done. */
static bool read_tick(struct clock *clock) {
    const size_t index = clock->read;
    if (index == clock->written)
        return false;
    struct tick *tick = tick_at(clock, index);
    const int64_t asked = now_ns();
    float milliseconds = 0;
    const CUresult result =
        index ? driver.EventElapsedTime(&milliseconds, tick_at(clock, clock->base)->event,
                                        tick->event)
              : driver.EventQuery(tick->event);
    if (result == CUDA_ERROR_NOT_READY) {
        tick->not_before = asked;
        return false;
    }
    clock->unreadable = !fault_check(&clock->reading,
                                     result || isfinite(milliseconds) ? result : CUDA_ERROR_UNKNOWN,
                                     index ? "cuEventElapsedTime" : "cuEventQuery");
    if (clock->unreadable && ++tick->failures == TRIES)
        lose_tick(clock, index);
    if (clock->unreadable)
        return true;
    fault_clear(&clock->reading);
    if (awaits_its_time(tick, index, milliseconds, asked))
        return false;
    tick->span.flags |= clock->stale || milliseconds < 0 ? SPAN_LOST : 0;
    clock->stale = milliseconds < 0;
    const int64_t elapsed = milliseconds > 0 ? (int64_t)(milliseconds * 1e6 + 0.5) : 0;
    const int64_t before = clock->reached, reached = before + elapsed, seen = now_ns();
    clock->reached = reached < tick->not_before ? tick->not_before
                     : reached < seen           ? reached
                                                : seen;
    if (tick->span.kind) {
        tick->span.duration = tick->span.flags & SPAN_LOST ? clock->reached - before : elapsed;
        tick->span.end = clock->reached;
        tick->span.flags |= clock->reached - tick->recorded_at < IDLE_LATENCY ? SPAN_STARVED : 0;
        if (tick->launch.longest)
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
    clock->base = index;
    clock->read = index + 1;
    return true;
}

static bool read_one(struct clock *clock) {
    pthread_mutex_lock(&read_lock);
    const bool progress = read_tick(clock);
    pthread_mutex_unlock(&read_lock);
    return progress;
}

/* Tells the analysis that no span is missing up to then, though this thread has written none. */
static void confirm(struct clock *clock, int64_t time) {
    if (time - clock->confirmed_at < CONFIRM_PERIOD || clock->stale || clock->skipped)
        return;
    clock->confirmed_at = time;
    journal_write(&(struct heading_record){
        .kind = RECORD_NOTE, .gpu = clock->gpu, .flags = NOTE_CAUGHT_UP, .time = time});
}

static void read_finished(struct clock *clock) {
    const int64_t began = now_ns();
    int count = 0;
    if (clock->read < clock->written) {
        if (driver.CtxPushCurrent(clock->context) != CUDA_SUCCESS)
            return;
        while (count < RING && read_tick(clock))
            count++;
        driver.CtxPopCurrent(&(CUcontext){NULL});
    }
    if (count)
        clock->confirmed_at = began;
    else
        confirm(clock, began);
}

static void *reader(void *unused) {
    session_hide_thread();
    /* In the default mode, a query from this thread would invalidate another's stream capture. */
    CUresult relaxed = CUDA_ERROR_NOT_READY;
    for (bool running = true; running;) {
        sleep_ns(READ_PERIOD);
        if (relaxed != CUDA_SUCCESS)
            relaxed = driver.ThreadExchangeStreamCaptureMode(
                &(CUstreamCaptureMode){CU_STREAM_CAPTURE_MODE_RELAXED});
        pthread_mutex_lock(&read_lock);
        running = false;
        for (int gpu = 0; gpu < MAX_GPUS; gpu++) {
            running |= clocks[gpu] != NULL;
            if (clocks[gpu] &&
                fault_check(&clocks[gpu]->reading, relaxed, "cuThreadExchangeStreamCaptureMode"))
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
    clock->confirmed_at = now_ns();
    clock->recording = clock->reading = (struct fault){NOTE_CLOCK_FAILED, gpu, MILLISECOND, 0, 0};
    pthread_mutex_lock(&read_lock);
    clocks[gpu] = clock;
    reader_running = reader_running || start_reader();
    pthread_mutex_unlock(&read_lock);
    return clock;
}

/* A finished event is moved forward in the ring for reuse, so that few are ever created. */
static bool provide_event(struct clock *clock, struct tick *tick) {
    if (!tick->event && clock->recycled < clock->base) {
        struct tick *done = tick_at(clock, clock->recycled++);
        tick->event = done->event;
        done->event = NULL;
    }
    struct fault *const fault = &clock->recording;
    if (tick->event ||
        !fault_check(fault, driver.CtxPushCurrent(clock->context), "cuCtxPushCurrent"))
        return tick->event;
    fault_check(fault, driver.EventCreate(&tick->event, CU_EVENT_DEFAULT), "cuEventCreate");
    driver.CtxPopCurrent(&(CUcontext){NULL});
    return tick->event;
}

static bool record_event(struct clock *clock, struct tick *tick) {
    if (!fault_allows(&clock->recording) || !provide_event(clock, tick))
        return false;
    tick->not_before = tick->recorded_at = now_ns();
    return fault_check(&clock->recording, driver.CtxRecordEvent(clock->context, tick->event),
                       "cuCtxRecordEvent");
}

static bool is_full(const struct clock *clock) {
    return clock->written - clock->base >= RING;
}

void clock_time_launch(struct clock *clock, int64_t not_before, uint64_t size,
                       struct timing *longest) {
    clock->launch = (struct launch){not_before, size, longest};
}

void clock_journal_cut(struct clock *clock, uint32_t region) {
    clock->cut = (struct cut){true, region};
}

void clock_tick(struct clock *clock, struct span_record span) {
    const struct launch launch = clock->launch;
    const struct cut cut = clock->cut;
    clock->launch = (struct launch){0};
    clock->cut = (struct cut){0};
    const size_t index = clock->written;
    span.flags |= clock->skipped ? SPAN_LOST : 0;
    clock->skipped = true;
    if (is_full(clock))
        read_one(clock);
    if (is_full(clock))
        return; /* waiting could hang: the GPU may be waiting for the program */
    struct tick *tick = tick_at(clock, index);
    if (index == clock->recycled + RING) /* its event is still here from one lap ago */
        clock->recycled++;
    *tick = (struct tick){.event = tick->event, .span = span, .launch = launch, .cut = cut};
    for (int i = 0; i < TRIES && clock->skipped; i++)
        clock->skipped = !record_event(clock, tick);
    if (!clock->skipped) {
        fault_clear(&clock->recording);
        clock->written = index + 1;
    }
    clock->ticked_at = now_ns();
}

bool clock_failing(const struct clock *clock) {
    return clock->recording.failures || clock->unreadable;
}

bool clock_share_tick(struct clock *clock, struct span_record span) {
    if (clock->skipped || now_ns() - clock->ticked_at > SHORTEST_LAUNCH)
        return false;
    span.end = clock->ticked_at;
    span.flags |= SPAN_SHARED;
    if (span.kind)
        journal_write(&span);
    return true;
}

CUevent clock_last_event(struct clock *clock) {
    return clock->written && !clock->skipped ? tick_at(clock, clock->written - 1)->event : NULL;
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
    for (size_t seen = clock->read; seen < ticks;) {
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
    return !clock_failing(clock);
}

bool clock_settle(struct clock *clock) {
    const bool settled = clock_reaches(clock, clock->written, TIMEOUT);
    if (!settled && !clock_failing(clock))
        journal_note(NOTE_CLOCK_FAILED, clock->gpu, CUDA_ERROR_NOT_READY, "cuEventElapsedTime");
    return settled;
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
