/* The fake CUPTI's range profiler, which counts the work in a window. */
#include <cupti_range_profiler.h>
#include <pthread.h>

#include "profiler.h"

struct CUpti_RangeProfiler_Object {
    CUcontext context;
    struct image *image, *pending;
    FILE *claim;
    char passes[64];
    int cycles;
    size_t pushes, room;
    bool started, open, saw_graph;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

double on_work(CUcontext context, const struct launched *kernel, bool from_graph) {
    const struct load *const load = &kernel->load;
    sample_pcs(context, kernel);
    pthread_mutex_lock(&lock);
    double slowdown = count_instructions(context, kernel, from_graph);
    CUpti_RangeProfiler_Object *profiler = context->profiler;
    if (profiler && profiler->open && profiler->pushes <= profiler->pending->capacity) {
        struct range *range = &profiler->pending->ranges[profiler->pending->count - 1];
        const bool patched = profiler->pending->kind == PATCHED;
        profiler->saw_graph |= patched && from_graph && load->dfma;
        if (!patched || (!from_graph && kernel->symbol && !tracing && !getenv("FAKE_TRACE"))) {
            add_work(range, load, kernel->symbol, 1);
            slowdown = patched ? 17 : 1;
        }
    }
    pthread_mutex_unlock(&lock);
    return slowdown;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params *p) {
    CHECK(RangeProfiler_Enable);
    REQUIRE(!p->ctx->profiler);
    p->ctx->profiler = p->pRangeProfilerObject = calloc(1, sizeof *p->pRangeProfilerObject);
    p->pRangeProfilerObject->context = p->ctx;
    pass_time(0.05);
    return 0;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params *p) {
    CHECK(RangeProfiler_Disable);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(!profiler->context->destroyed);
    pthread_mutex_lock(&lock);
    profiler->context->profiler = NULL;
    pthread_mutex_unlock(&lock);
    if (profiler->claim)
        fclose(profiler->claim);
    free(profiler->pending);
    free(profiler);
    return 0;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params *p) {
    CHECK(RangeProfiler_GetCounterDataSize);
    p->counterDataSize = p->maxNumOfRanges * p->numMetrics * 22000;
    p->pRangeProfilerObject->room = p->maxNumOfRanges;
    return 0;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params *p) {
    CHECK(RangeProfiler_CounterDataImage_Initialize);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    memset(p->pCounterData, 0, sizeof(struct image));
    if (profiler->pending) /* windows not yet decoded are lost too, with no error */
        profiler->pending->count = 0;
    pass_time(p->counterDataSize * 0.4e-9);
    return 0;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params *p) {
    CHECK(RangeProfiler_SetConfig);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(!profiler->pending && p->maxRangesPerPass <= profiler->room);
    memcpy(profiler->passes, p->pConfig, p->configSize);
    profiler->image = (struct image *)p->pCounterDataImage;
    profiler->pending = calloc(1, image_size(p->maxRangesPerPass));
    profiler->pending->capacity = p->maxRangesPerPass;
    return 0;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params *p) {
    CHECK(RangeProfiler_Start);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    if (!profiler->claim)
        profiler->claim = shared_file("counters", profiler->context->card, "we");
    if (flock(fileno(profiler->claim), LOCK_EX | LOCK_NB) != 0)
        return CUPTI_ERROR_HARDWARE_BUSY;
    profiler->pending->pass = profiler->cycles++ % strlen(profiler->passes);
    profiler->pending->kind = profiler->passes[profiler->pending->pass];
    profiler->pending->count = profiler->pushes = 0;
    profiler->started = true;
    return 0;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params *p) {
    CHECK(RangeProfiler_Stop);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(profiler->pending->kind == PATCHED || profiler->pushes <= profiler->pending->capacity);
    if (!profiler->started || profiler->open || profiler->saw_graph)
        return CUPTI_ERROR_UNKNOWN;
    fake_synchronize(profiler->context);
    pass_time(profiler->pending->kind == PATCHED ? 0.2e-3 : 11e-3);
    profiler->started = false;
    return 0;
}

CUptiResult cuptiRangeProfilerPushRange(CUpti_RangeProfiler_PushRange_Params *p) {
    CHECK(RangeProfiler_PushRange);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    if (!profiler->started || profiler->open || profiler->context->captures)
        return CUPTI_ERROR_UNKNOWN;
    pthread_mutex_lock(&lock);
    if (++profiler->pushes <= profiler->pending->capacity) {
        struct range *range = &profiler->pending->ranges[profiler->pending->count++];
        *range = (struct range){.pass = profiler->pending->pass};
        snprintf(range->name, sizeof range->name, "%s", p->pRangeName);
    }
    profiler->open = true;
    pthread_mutex_unlock(&lock);
    return 0;
}

CUptiResult cuptiRangeProfilerPopRange(CUpti_RangeProfiler_PopRange_Params *p) {
    CHECK(RangeProfiler_PopRange);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    REQUIRE(profiler->open);
    fake_synchronize(profiler->context);
    pass_time(profiler->pending->kind == PATCHED ? 33e-6 : 0.97e-3);
    pthread_mutex_lock(&lock);
    profiler->open = false;
    pthread_mutex_unlock(&lock);
    return 0;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params *p) {
    CHECK(RangeProfiler_DecodeData);
    CUpti_RangeProfiler_Object *profiler = p->pRangeProfilerObject;
    struct image *image = profiler->image, *pending = profiler->pending;
    REQUIRE(!profiler->started && image->count + pending->count <= profiler->room);
    memcpy(image->ranges + image->count, pending->ranges, pending->count * sizeof *image->ranges);
    image->count += pending->count;
    p->numOfRangeDropped = 0;
    return 0;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params *p) {
    CHECK(RangeProfiler_GetCounterDataInfo);
    p->numTotalRanges = ((const struct image *)p->pCounterDataImage)->count;
    return 0;
}

CUptiResult
cuptiRangeProfilerCounterDataGetRangeInfo(CUpti_RangeProfiler_CounterData_GetRangeInfo_Params *p) {
    CHECK(RangeProfiler_CounterData_GetRangeInfo);
    p->rangeName = ((const struct image *)p->pCounterDataImage)->ranges[p->rangeIndex].name;
    return 0;
}
