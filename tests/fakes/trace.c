/* The fake CUPTI's kernel trace and records of paging. A flush hands over the work that has ended.
 */
#include <pthread.h>

#include "profiler.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc provide;
static CUpti_BuffersCallbackCompleteFunc complete;
static struct record {
    union {
        CUpti_ActivityKernel10 kernel;
        CUpti_ActivityMemcpy6 copy;
        CUpti_ActivityUnifiedMemoryCounter3 paging;
    };
    uint64_t end;
} *records;
static _Atomic bool copies, paging;
static _Atomic unsigned configured; /* the kinds of paging, as bits */
static _Atomic size_t dropped, unfetched;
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

static void queue(struct record record) {
    pthread_mutex_lock(&lock);
    records = realloc(records, (count + 1) * sizeof *records);
    records[count++] = record;
    pthread_mutex_unlock(&lock);
}

static void trace_kernel(const struct launched *kernel, double start, double end) {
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
    queue(record);
    pass_time(setting("FAKE_LAUNCH_US", 0) * 1e-6);
}

static bool paging_comes(const char *how) {
    return getenv("FAKE_PAGING") && !strcmp(getenv("FAKE_PAGING"), how);
}

enum { DRIVER_S_QUEUE = 5600 }; /* records. It silently drops any more, until the next flush */
enum { PAGE = 1 << 16, PIECE = 32 * PAGE, HOST = 1 << 30 };
#define KIND(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name

/* A record for each piece of the bytes, whose value is in that `unit`. */
static void trace_paging(int kind, size_t bytes, size_t unit, int gpu, double start, double end) {
    const bool to_gpu = kind == KIND(BYTES_TRANSFER_HTOD);
    for (size_t done = 0; paging && configured >> kind & 1 && done < bytes; done += PIECE) {
        const size_t size = fmin(bytes - done, PIECE);
        const uint64_t from = unix_ns(start + (end - start) * done / bytes, offset);
        const uint64_t to = unix_ns(start + (end - start) * (done + size) / bytes, offset);
        if (getenv("FAKE_DROPPED") && done / PIECE % 2)
            dropped++;
        else if (!paging_comes("never") && unfetched++ < DRIVER_S_QUEUE)
            queue((struct record){.paging = {CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER, kind,
                                             size / unit, from * !paging_comes("untimed"), to,
                                             .srcId = to_gpu ? HOST : gpu,
                                             .dstId = to_gpu ? gpu : HOST},
                                  .end = to});
    }
}

void trace_work(CUcontext context, const struct launched *work, double start, double end) {
    const struct paged paged = work->paged;
    const double moved = paged.faulting ? start + paged.faulting : end;
    const int gpu = context->device;
    trace_paging(KIND(GPU_PAGE_FAULT), paged.faulting ? paged.to_gpu : 0, PAGE, gpu, start, moved);
    trace_paging(KIND(BYTES_TRANSFER_HTOD), paged.to_gpu, 1, gpu, start, moved);
    trace_paging(KIND(BYTES_TRANSFER_DTOH), paged.to_host, 1, gpu, start, moved);
    trace_kernel(work, start, end);
}

/* It must follow cuInit, and come before the records are enabled. `configured.0` tells of it. */
CUptiResult
cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *config,
                                           uint32_t size) {
    fclose(shared_file("configured", 0, "w"));
    MAY_FAIL;
    if (!fake_is_initialised())
        return CUPTI_ERROR_NOT_INITIALIZED;
    REQUIRE(!paging);
    for (uint32_t i = 0; i < size; i++) {
        if (!config[i].kind || config[i].kind >= KIND(COUNT))
            return CUPTI_ERROR_INVALID_PARAMETER;
        configured = (configured & ~(1u << config[i].kind)) | !!config[i].enable << config[i].kind;
    }
    return 0;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *number) {
    MAY_FAIL;
    REQUIRE(configured); /* no other run asks */
    *number = dropped;
    dropped = 0;
    return 0;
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
    else if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER)
        paging = on;
}

/* Records that were not flushed are lost. */
void trace_finalize(void) {
    pthread_mutex_lock(&lock);
    tracing = copies = paging = has_foreign_clock = false;
    count = configured = 0;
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
    if (paging_comes("late") && !(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED))
        return 0;
    const uint64_t now = seconds_on(own_clock()) * 1e9 + 1000;
    pthread_mutex_lock(&lock);
    size_t given = unfetched = 0;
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
