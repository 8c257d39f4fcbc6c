/* The fields that are read have kept their places in every version of these records. */
#include "activities.h"

#include "base/table.h"
#include "base/util.h"
#include "cuda/callbacks.h"
#include "journal/journal.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table shapes;

static uint32_t shape_number(const CUpti_ActivityKernel9 *kernel) {
    struct shape_record shape = {.kind = RECORD_SHAPE,
                                 .registers = kernel->registersPerThread,
                                 .grid_x = kernel->gridX,
                                 .grid_y = kernel->gridY,
                                 .grid_z = kernel->gridZ,
                                 .block_x = kernel->blockX,
                                 .block_y = kernel->blockY,
                                 .block_z = kernel->blockZ,
                                 .shared = kernel->staticSharedMemory + kernel->dynamicSharedMemory,
                                 .carveout = kernel->sharedMemoryExecuted};
    pthread_mutex_lock(&lock);
    uint32_t *number =
        table_get(&shapes, hash_text((const char *)&shape, sizeof shape), sizeof *number);
    if (number && !*number) {
        shape.number = *number = shapes.count;
        journal_write(&shape);
    }
    const uint32_t found = number ? *number : 0;
    pthread_mutex_unlock(&lock);
    return found;
}

bool activities_are_on_our_clock(uint64_t start, int64_t offset) {
    return start && start - offset < (uint64_t)(now_ns() + 60 * SECOND);
}

static bool on_host(uint8_t memory) {
    return memory == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
           memory == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
}

static uint8_t copy_flags(uint8_t from, uint8_t to) {
    const bool pageable =
        from == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || to == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
    return on_host(from) * COPY_FROM_HOST | on_host(to) * COPY_TO_HOST | pageable * COPY_PAGEABLE;
}

#define WORK(kind_, from)                                                                          \
    .kind = kind_, .stream = from->streamId,                                                       \
    .correlation = callbacks_call_number(from->correlationId), .start = from->start - offset,      \
    .end = from->end - offset

void activities_journal_kernel(const CUpti_ActivityKernel9 *kernel, uint32_t symbol,
                               int64_t offset) {
    journal_write(&(struct kernel_record){WORK(RECORD_KERNEL, kernel), .symbol = symbol,
                                          .shape = shape_number(kernel)});
}

void activities_journal_copy(const CUpti_Activity *record, int64_t offset) {
    const CUpti_ActivityMemcpy5 *const copy = (const void *)record;
    const CUpti_ActivityMemcpyPtoP4 *const to_peer = (const void *)record;
    const CUpti_ActivityMemset4 *const fill = (const void *)record;
    if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY &&
        activities_are_on_our_clock(copy->start, offset))
        journal_write(&(struct copy_record){WORK(RECORD_COPY, copy), .bytes = copy->bytes,
                                            .flags = copy_flags(copy->srcKind, copy->dstKind)});
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2 &&
             activities_are_on_our_clock(to_peer->start, offset))
        journal_write(&(struct copy_record){WORK(RECORD_COPY, to_peer), .bytes = to_peer->bytes,
                                            .flags = COPY_TO_PEER});
    else if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET &&
             activities_are_on_our_clock(fill->start, offset))
        journal_write(&(struct copy_record){WORK(RECORD_COPY, fill), .bytes = fill->bytes,
                                            .flags = COPY_FILL});
}

void activities_clear(void) {
    pthread_mutex_lock(&lock);
    table_clear(&shapes);
    pthread_mutex_unlock(&lock);
}

void activities_forget(void) {
    pthread_mutex_init(&lock, NULL);
    shapes = (struct table){0};
}
