/* The fake CUPTI's kernel trace. A flush hands over the work that has ended. */
#include <pthread.h>

#include "profiler.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc provide;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct record {
    union {
        CUpti_ActivityKernel10 kernel;
        CUpti_ActivityMemcpy6 copy;
    };
    uint64_t end;
} *records;
static _Atomic bool copies;
static size_t count;
static double offset; /* one for all records, so that kernels which touch do not overlap */
_Atomic bool tracing;
static const char *_Atomic latest_name, *_Atomic stale_name;

/* As torch.profiler does with a timestamp callback, which holds until CUPTI is finalized. */
static _Atomic bool has_foreign_clock;
void fake_set_foreign_clock(void) {
    has_foreign_clock = true;
}

static clockid_t own_clock(void) {
    if (has_foreign_clock)
        return CLOCK_PROCESS_CPUTIME_ID;
    return getenv("FAKE_WSL") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp) {
    MAY_FAIL;
    *timestamp = seconds_on(own_clock()) * 1e9;
    return 0;
}

/* Later kernels get the name of the last one that was unloaded. */
void trace_unloading(void) {
    stale_name = fake_release_number() < 130401 ? latest_name : NULL;
}

void trace_kernel(const struct launched *kernel, double start, double end) {
    if (!(kernel->symbol ? tracing : copies && kernel->bytes) || getenv("FAKE_UNTRACED"))
        return;
    struct record record = {.end = unix_ns(end, offset)};
#define WORK                                                                                       \
    .start = unix_ns(start, offset), .end = record.end, .correlationId = kernel->correlation,      \
    .streamId = kernel->stream
    latest_name = kernel->symbol ?: latest_name;
    if (kernel->symbol)
        record.kernel = (CUpti_ActivityKernel10){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                 WORK,
                                                 .name = stale_name ?: kernel->symbol,
                                                 .gridX = kernel->shape.grid,
                                                 .gridY = 1,
                                                 .gridZ = 1,
                                                 .blockX = kernel->shape.block,
                                                 .blockY = 1,
                                                 .blockZ = 1,
                                                 .dynamicSharedMemory = kernel->shape.shared,
                                                 .registersPerThread = kernel->shape.registers};
    else
        record.copy =
            (CUpti_ActivityMemcpy6){CUPTI_ACTIVITY_KIND_MEMCPY, WORK, .bytes = kernel->bytes,
                                    .srcKind = kernel->from, .dstKind = kernel->to};
    pthread_mutex_lock(&lock);
    records = realloc(records, (count + 1) * sizeof *records);
    records[count++] = record;
    pthread_mutex_unlock(&lock);
    pass_time(setting("FAKE_LAUNCH_US", 0) * 1e-6);
}

/* On an H200 a traced triad of 2^19 blocks takes 8 us longer. */
double tracing_cost(const struct launched *kernel) {
    return tracing * kernel->shape.grid * 15e-12;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc done) {
    MAY_FAIL;
    offset = -INFINITY;
    for (int i = 0; i < 5; i++) {
        const double own = seconds_on(own_clock());
        offset = fmax(offset, own - seconds_on(CLOCK_MONOTONIC));
    }
    provide = request;
    complete = done;
    return 0;
}

static void set_kind(CUpti_ActivityKind kind, bool on) {
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
        tracing = on;
    else if (kind == CUPTI_ACTIVITY_KIND_MEMCPY)
        copies = on;
}

/* Records that were not flushed are lost. */
void trace_finalize(void) {
    pthread_mutex_lock(&lock);
    tracing = copies = has_foreign_clock = false;
    count = 0;
    provide = NULL;
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    REQUIRE(provide);
    set_kind(kind, true);
    return 0;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    REQUIRE(fake_release_number() != 130000); /* it can deadlock */
    set_kind(kind, false);
    return 0;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    MAY_FAIL;
    REQUIRE(fake_release_number() != 130000); /* it can crash */
    REQUIRE(fake_release_number() < 130400 || !in_resource_callback);
    const uint64_t now = seconds_on(own_clock()) * 1e9 + 1000;
    pthread_mutex_lock(&lock);
    size_t given = 0;
    while (given < count && records[given].end <= now) {
        uint8_t *buffer;
        size_t size, most, used = 0;
        provide(&buffer, &size, &most);
        for (; given < count && records[given].end <= now && used + sizeof *records <= size;
             used += sizeof *records)
            memcpy(buffer + used, &records[given++], sizeof *records);
        complete(NULL, 0, buffer, size, used);
    }
    if (given)
        memmove(records, records + given, (count -= given) * sizeof *records);
    pthread_mutex_unlock(&lock);
    return 0;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    MAY_FAIL;
    uint8_t *const next = *record ? (uint8_t *)*record + sizeof *records : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + used ? 0 : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
