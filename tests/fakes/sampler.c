/* The fake CUPTI's PM sampling, which sees every process's work. As on the card, the first sample
 * has a false start, those that do not fit the image are lost, and stopping drops the one under
 * way. An image ends with part of a sample. Patched kernels run more instructions, and a change of
 * process is a context switch.
 *
 * Samples wait in a hardware buffer. Once that has overflowed, decoding fails until the sampler is
 * disabled, unless it keeps the latest samples. The first of those then begins where the last one
 * before the loss ended.
 *
 * After a fault it sees none of the SMs, and if it starts before the next context, half of them.
 *
 *   FAKE_LAG_US  how long after its end a sample can be decoded
 *   FAKE_MOST_COUNTS  a sample's counts of the self-test's kernels stop at so many millions */
#include <cupti_pmsampling.h>

#include "profiler.h"

/* Samples come this late, by when the driver has logged their work. A card's take about 1 ms. */
#define LAG (setting("FAKE_LAG_US", 10000) * 1e-6)
#define PATCHED_INSTRUCTIONS 8
#define SAMPLE_BYTES 11000

struct CUpti_PmSampling_Object {
    int device, kind, last_pid;
    double interval, next, offset;
    double lost_since; /* where the next sample will seem to begin, or 0 */
    long taken, with_work, read_to, known_read_to, capacity;
    size_t image_size; /* that it was last asked about */
    bool keeps_latest, started, overflowed, half_blind;
    long faults; /* before it started */
    struct range rest;
    FILE *claim;
    size_t count;
    struct pending {
        struct logged work;
        double done; /* the share that is in earlier samples */
    } *pending;
    struct known *known;
    size_t known_count;
};

CUptiResult cuptiPmSamplingEnable(CUpti_PmSampling_Enable_Params *p) {
    CHECK(PmSampling_Enable);
    p->pPmSamplingObject = calloc(1, sizeof *p->pPmSamplingObject);
    p->pPmSamplingObject->device = fake_card_of(p->deviceIndex);
    return 0;
}

CUptiResult cuptiPmSamplingDisable(CUpti_PmSampling_Disable_Params *p) {
    CHECK(PmSampling_Disable);
    if (p->pPmSamplingObject->started)
        log_switch(p->pPmSamplingObject->device, 0);
    if (p->pPmSamplingObject->claim)
        fclose(p->pPmSamplingObject->claim);
    free(p->pPmSamplingObject->pending);
    free(p->pPmSamplingObject->known);
    free(p->pPmSamplingObject);
    return 0;
}

CUptiResult
cuptiPmSamplingGetCounterAvailability(CUpti_PmSampling_GetCounterAvailability_Params *p) {
    CHECK(PmSampling_GetCounterAvailability);
    const char *const restricted = getenv("FAKE_RESTRICTED") ? getenv("FAKE_RESTRICTED") : "none";
    if (p->pCounterAvailabilityImage) {
        REQUIRE(p->counterAvailabilityImageSize > strlen(restricted));
        strcpy((char *)p->pCounterAvailabilityImage, restricted);
    }
    p->counterAvailabilityImageSize = strlen(restricted) + 1;
    return 0;
}

CUptiResult cuptiPmSamplingSetConfig(CUpti_PmSampling_SetConfig_Params *p) {
    MAY_FAIL;
    if (p->structSize != offsetof(CUpti_PmSampling_SetConfig_Params, hwBufferAppendMode) &&
        getenv("FAKE_CUPTI_12_6"))
        return CUPTI_ERROR_INVALID_PARAMETER;
    const bool turing = getenv("FAKE_CHIP") && strncmp(getenv("FAKE_CHIP"), "TU", 2) == 0;
    const bool keeps_latest =
        p->structSize > offsetof(CUpti_PmSampling_SetConfig_Params, hwBufferAppendMode) &&
        p->hwBufferAppendMode == CUPTI_PM_SAMPLING_HARDWARE_BUFFER_APPEND_MODE_KEEP_LATEST;
    if (turing &&
        (keeps_latest || p->triggerMode == CUPTI_PM_SAMPLING_TRIGGER_MODE_GPU_TIME_INTERVAL))
        return CUPTI_ERROR_INVALID_PARAMETER;
    CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    if (sampler->interval) /* a new period is accepted, and the old one kept */
        return sampler->overflowed ? CUPTI_ERROR_UNKNOWN : 0;
    sampler->interval = p->samplingInterval / (p->triggerMode ? 1e9 : 1.66e9);
    sampler->kind = p->pConfig[0];
    sampler->capacity = p->hardwareBufferSize / SAMPLE_BYTES;
    sampler->keeps_latest = keeps_latest;
    return 0;
}

CUptiResult cuptiPmSamplingGetCounterDataSize(CUpti_PmSampling_GetCounterDataSize_Params *p) {
    CHECK(PmSampling_GetCounterDataSize);
    p->counterDataSize = p->pPmSamplingObject->image_size = image_size(p->maxSamples);
    return 0;
}

CUptiResult
cuptiPmSamplingCounterDataImageInitialize(CUpti_PmSampling_CounterDataImage_Initialize_Params *p) {
    CHECK(PmSampling_CounterDataImage_Initialize);
    if (p->counterDataSize != p->pPmSamplingObject->image_size)
        return p->pPmSamplingObject->image_size ? CUPTI_ERROR_UNKNOWN
                                                : CUPTI_ERROR_INVALID_OPERATION;
    memset(p->pCounterData, 0, p->counterDataSize);
    return 0;
}

CUptiResult cuptiPmSamplingStart(CUpti_PmSampling_Start_Params *p) {
    CHECK(PmSampling_Start);
    CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    sampler->claim = shared_file("counters", sampler->device, "we");
    sampler->next = seconds_on(CLOCK_MONOTONIC);
    static int starts;
    starts++;
    const bool late = setting("FAKE_LATE_START", starts) == starts;
    sampler->offset = unix_offset() + late * setting("FAKE_LATE_US", 0) * 1e-6;
    if (flock(fileno(sampler->claim), LOCK_EX | LOCK_NB))
        return CUPTI_ERROR_HARDWARE_BUSY;
    fclose(shared_file("sampling", sampler->device, "w"));
    log_switch(sampler->device, getpid());
    sampler->started = true;
    sampler->faults = faults_of(sampler->device);
    sampler->half_blind = !access(shared_path((char[4096]){0}, "reset", sampler->device), F_OK);
    return 0;
}

CUptiResult cuptiPmSamplingStop(CUpti_PmSampling_Stop_Params *p) {
    CHECK(PmSampling_Stop);
    return 0;
}

static void read_log(CUpti_PmSampling_Object *s) {
    FILE *file = shared_file("load", s->device, "r");
    if (!file)
        return;
    fseek(file, s->read_to, SEEK_SET);
    for (struct logged work; fread(&work, sizeof work, 1, file); s->read_to += sizeof work) {
        if (work.end < s->next - 10 * LAG)
            continue;
        const double seen = work.faults > s->faults ? 0 : s->half_blind ? 0.5 : 1;
        work.kernel &= seen > 0;
        work.load.dfma *= seen, work.load.dadd *= seen, work.load.ffma *= seen;
        s->pending = realloc(s->pending, (s->count + 1) * sizeof *s->pending);
        s->pending[s->count++] = (struct pending){work};
    }
    fclose(file);
}

static void read_known(CUpti_PmSampling_Object *s) {
    FILE *file = getenv("FAKE_CARD") ? shared_file("known", s->device, "r") : NULL;
    if (!file)
        return;
    fseek(file, s->known_read_to, SEEK_SET);
    for (struct known work; fread(&work, sizeof work, 1, file); s->known_read_to += sizeof work) {
        s->known = realloc(s->known, (s->known_count + 1) * sizeof work);
        s->known[s->known_count++] = work;
    }
    fclose(file);
}

static void add_known(const CUpti_PmSampling_Object *s, struct range *range) {
    for (const struct known *work = s->known; work < s->known + s->known_count; work++) {
        const double seconds = fmin(work->end, range->end) - fmax(work->start, s->next);
        for (int i = 0; seconds > 0 && i < KNOWN_COUNTS; i++)
            range->known[i] += work->counts[i] * seconds / (work->end - work->start);
    }
    for (int i = 0; getenv("FAKE_MOST_COUNTS") && i < KNOWN_COUNTS; i++)
        range->known[i] = fmin(range->known[i], setting("FAKE_MOST_COUNTS", 0) * 1e6);
}

static struct range take_sample(CUpti_PmSampling_Object *s) {
    struct range range = {.start = s->next - !s->taken++, .end = s->next + s->interval};
    size_t kept = 0;
    for (size_t i = 0; i < s->count; i++) {
        struct pending *const p = &s->pending[i];
        const struct logged *const work = &p->work;
        if (work->start < range.end) {
            const double done = fmin((range.end - work->start) / (work->end - work->start), 1);
            struct load added = {.ffma = work->patched * PATCHED_INSTRUCTIONS * work->load.ffma};
            add_work(&range, &work->load, work->kernel, done - p->done);
            if (added.ffma)
                add_work(&range, &added, true, done - p->done);
            range.switches += s->last_pid && s->last_pid != work->pid;
            s->last_pid = work->pid;
            p->done = done;
        }
        if (p->done < 1)
            s->pending[kept++] = *p;
    }
    s->count = kept;
    add_known(s, &range);
    return range;
}

static bool is_lost(CUpti_PmSampling_Object *s, const struct range *range) {
    long first = 0, count = 0;
    if (getenv("FAKE_LOSE"))
        sscanf(getenv("FAKE_LOSE"), "%ld:%ld", &first, &count);
    s->with_work += range->launches > 0;
    return s->with_work >= first && s->with_work < first + count;
}

/* The instruction counts stay in this image, and all the others come in the next. */
static void leave_last_unfinished(CUpti_PmSampling_Object *s, struct image *image, size_t before) {
    image->begun = image->count;
    s->rest = (struct range){0};
    if (image->count < before + 2)
        return;
    struct range *const early = &image->ranges[--image->count];
    s->rest = *early;
    *early = (struct range){.start = early->start, .end = early->end};
    memcpy(early->warps, s->rest.warps, sizeof early->warps);
    memset(s->rest.warps, 0, sizeof early->warps);
}

/* A program on the virtual clock of clock.c may not have got as far as the real one. */
static double time_of_program(void) {
    int64_t virtual = INT64_MAX;
    FILE *const file = shared_file("virtual", 0, "r");
    if (file) {
        if (!fread(&virtual, sizeof virtual, 1, file))
            virtual = INT64_MAX;
        fclose(file);
    }
    return fmin(seconds_on(CLOCK_MONOTONIC), virtual * 1e-9);
}

CUptiResult cuptiPmSamplingDecodeData(CUpti_PmSampling_DecodeData_Params *p) {
    MAY_FAIL;
    CUpti_PmSampling_Object *sampler = p->pPmSamplingObject;
    struct image *image = (struct image *)p->pCounterDataImage;
    const double now = time_of_program() - LAG;
    const size_t before = image->count;
    image->kind = sampler->kind;
    p->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_END_OF_RECORDS;
    read_log(sampler);
    read_known(sampler);
    const double oldest = now - sampler->capacity * sampler->interval;
    sampler->overflowed |= sampler->next < oldest && !sampler->keeps_latest;
    if (sampler->overflowed)
        return CUPTI_ERROR_OUT_OF_MEMORY;
    if (image->begun > image->count) /* the same image again, where that sample is completed */
        memcpy(sampler->rest.warps, image->ranges[image->count].warps, sizeof sampler->rest.warps);
    if (sampler->rest.end)
        image->ranges[image->count++] = sampler->rest;
    for (; sampler->next + sampler->interval < now; sampler->next += sampler->interval) {
        struct range range = take_sample(sampler);
        if (sampler->next < oldest) {
            sampler->lost_since = sampler->lost_since ? sampler->lost_since : sampler->next;
            continue;
        }
        range.start = sampler->lost_since ? sampler->lost_since : range.start;
        sampler->lost_since = 0;
        if (image_size(image->count + 1) > p->counterDataImageSize)
            p->decodeStopReason = CUPTI_PM_SAMPLING_DECODE_STOP_REASON_COUNTER_DATA_FULL;
        else if (!is_lost(sampler, &range))
            image->ranges[image->count++] = range;
    }
    leave_last_unfinished(sampler, image, before);
    return 0;
}

CUptiResult cuptiPmSamplingGetCounterDataInfo(CUpti_PmSampling_GetCounterDataInfo_Params *p) {
    CHECK(PmSampling_GetCounterDataInfo);
    p->numPopulatedSamples = ((const struct image *)p->pCounterDataImage)->begun;
    p->numCompletedSamples = ((const struct image *)p->pCounterDataImage)->count;
    return 0;
}

CUptiResult
cuptiPmSamplingCounterDataGetSampleInfo(CUpti_PmSampling_CounterData_GetSampleInfo_Params *p) {
    CHECK(PmSampling_CounterData_GetSampleInfo);
    const struct range *range =
        &((const struct image *)p->pCounterDataImage)->ranges[p->sampleIndex];
    pass_time(setting("FAKE_SAMPLE_US", 0) * 1e-6);
    const double offset = p->pPmSamplingObject->offset;
    p->startTimestamp = unix_ns(range->start, offset);
    p->endTimestamp = unix_ns(range->end, offset);
    return 0;
}
