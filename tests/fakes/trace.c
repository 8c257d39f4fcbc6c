/* The fake CUPTI's kernel trace. A flush hands over the kernels that have ended. */
#include <pthread.h>

#include "profiler.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_BuffersCallbackRequestFunc provide;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_ActivityKernel10 *records;
static size_t count;
_Atomic bool tracing;

void trace_kernel(const struct launched *kernel, double start, double end) {
    if (!tracing || !kernel->symbol)
        return;
    const double offset = seconds_on(CLOCK_REALTIME) - seconds_on(CLOCK_MONOTONIC);
    pthread_mutex_lock(&lock);
    records = realloc(records, (count + 1) * sizeof *records);
    records[count++] = (CUpti_ActivityKernel10){.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                                .start = unix_ns(start, offset),
                                                .end = unix_ns(end, offset),
                                                .correlationId = kernel->correlation,
                                                .name = kernel->symbol};
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc done) {
    MAY_FAIL;
    provide = request;
    complete = done;
    return 0;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    REQUIRE(provide);
    tracing = true;
    return 0;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    MAY_FAIL;
    tracing = false;
    return 0;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    MAY_FAIL;
    const uint64_t now = seconds_on(CLOCK_REALTIME) * 1e9 + 1000;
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
