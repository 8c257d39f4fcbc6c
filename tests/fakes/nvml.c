/* A fake libnvidia-ml. Power is that of the fake driver's kernels, in any process, or idle power.
 * NVML numbers the GPUs in the reverse of CUDA's order.
 *
 *   FAKE_GRAPHICS  how many processes only draw. The first one that computes draws too
 *   FAKE_TRUE_DRAM DRAM's utilisation follows the bytes of the work, and its peak is told
 *   FAKE_GPM_CYCLES  GPM has a count of cycles, summed over that many units. No card has checked it
 *   FAKE_MEMORY    a file whose size is the memory in use, beside that of a context
 *   FAKE_BLACKWELL the card is of that architecture */
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/stat.h>

#include "fake.h"

#define IDLE 100.0
#define PERIOD 0.02
#define LIMIT 700
#define LAG 0.003
#define MEMORY 0.013
#define GPM_LAG 0.068
#define SMS 100
#define SM_MHZ 1980
#define THROTTLED_MHZ 1500
#define MEMORY_MHZ 2619
#define BUS_BITS 5120
#define LATE 0.003
#define HELD 120
#define MOST_SWITCHES 256
#define DEVICE(handle) ((int)(intptr_t)(handle) - 1)

enum {
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    TIMEOUT = 10,
    FUNCTION_NOT_FOUND = 13
};

struct sample {
    unsigned long long microseconds;
    union {
        double room;
        unsigned milliwatts;
    };
};

struct field {
    unsigned id, scope;
    long long time, latency;
    int type, status;
    unsigned long long value;
};

struct snapshot {
    int device;
    double time;
};

struct metrics {
    unsigned version, count;
    struct snapshot *older, *newer;
    struct {
        unsigned id;
        int status;
        double value;
        char *names[3];
    } metrics[];
};

static double now(void) {
    return seconds_on(CLOCK_MONOTONIC);
}

static bool offers(const char *sensor) {
    const char *const order = "samples counter instant none", *best = getenv("FAKE_SENSOR");
    return !best || strstr(order, best) <= strstr(order, sensor);
}

/* The counter, instant power and performance monitoring all update on this beat. */
static double last_tick(void) {
    return floor(now() * 10) / 10;
}

/* Work at the start of the log that is `past` is never read again, by any thread, so that a call
 * stays as quick as NVML's. `skipped` counts that work. */
#define EACH_LOGGED(work, device, skipped, past)                                                   \
    long at = skipped[device];                                                                     \
    for (FILE *file = shared_file("load", device, "r"); file; fclose(file), file = NULL)           \
        for (struct logged work = {.pid = fseek(file, at * sizeof work, SEEK_SET)};                \
             fread(&work, sizeof work, 1, file); at++, skip(&skipped[device], at, past))

static void skip(_Atomic long *skipped, long read, bool past) {
    if (past && *skipped == read - 1)
        *skipped = read;
}

static _Atomic long unpowered[64], ended[64], none[64];

static struct load running_at(int device, double time) {
    struct load found = {.watts = IDLE};
    EACH_LOGGED(work, device, unpowered, !work.load.watts) {
        if (work.load.watts && work.start <= time && time < work.end)
            found = work.load;
    }
    return found;
}

/* The stretches in which the sampler was enabled. A process that dies leaves it disabled. */
static int sampler_on(int device, struct logged stretches[MOST_SWITCHES]) {
    struct switched last = {0}, next;
    int count = 0;
    FILE *file = shared_file("enabled", device, "r");
    for (; file && count < MOST_SWITCHES && fread(&next, sizeof next, 1, file); last = next) {
        if (last.pid)
            stretches[count - 1].end = next.time;
        if (next.pid)
            stretches[count++] = (struct logged){next.time, INFINITY};
    }
    if (file)
        fclose(file);
    if (last.pid && kill(last.pid, 0))
        log_switch(device, 0);
    return count;
}

/* Calls `add` with each stretch of time and the watts that it adds to the idle power. The sampler
 * adds a fifth less under load, and none at the limit. */
static void each_draw(int device, void (*add)(struct logged, double, void *), void *sum) {
    struct logged on[MOST_SWITCHES];
    const int count = sampler_on(device, on);
    for (int i = 0; i < count; i++)
        add(on[i], SAMPLER_WATTS, sum);
    EACH_LOGGED(work, device, unpowered, !work.load.watts) {
        if (work.load.watts)
            add(work, work.load.watts - IDLE, sum);
        for (int i = 0; work.load.watts >= 2 * IDLE && i < count; i++)
            if (overlap(&work, on[i].start, on[i].end))
                add((struct logged){fmax(work.start, on[i].start), fmin(work.end, on[i].end)},
                    -SAMPLER_WATTS * (work.load.watts >= LIMIT ? 1 : 0.2), sum);
    }
}

struct counted {
    double tick, joules;
};

static void add_to_counter(struct logged stretch, double watts, void *sum) {
    struct counted *const counted = sum;
    counted->joules += watts * overlap(&stretch, 0, counted->tick);
}

struct held {
    long first;
    double watts[HELD];
};

static void add_to_samples(struct logged stretch, double watts, void *sum) {
    struct held *const held = sum;
    if (stretch.end + 20 * MEMORY < held->first * PERIOD - LAG)
        return;
    for (int i = 0; i < HELD; i++) {
        const double seen = (held->first + i) * PERIOD - LAG;
        if (seen > stretch.start && seen < stretch.end + 20 * MEMORY)
            held->watts[i] += watts * (exp((fmin(stretch.end, seen) - seen) / MEMORY) -
                                       exp((stretch.start - seen) / MEMORY));
    }
}

int nvmlInitWithFlags(unsigned flags) {
    MAY_FAIL;
    return 0;
}

int nvmlShutdown(void) {
    return 0;
}

const char *nvmlErrorString(int code) {
    return "Fake Error";
}

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    MAY_FAIL;
    snprintf(version, size, "580.0");
    return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    MAY_FAIL;
    *count = setting("FAKE_GPUS", 1);
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **handle) {
    MAY_FAIL;
    *handle = (void *)(intptr_t)(setting("FAKE_GPUS", 1) - index);
    return 0;
}

int nvmlDeviceGetUUID(void *handle, char *uuid, unsigned size) {
    MAY_FAIL;
    const unsigned x = (0xa0 + DEVICE(handle)) * 0x101;
    snprintf(uuid, size, "GPU-%x%x-%x-%x-%x-%x%x%x", x, x, x, x, x, x, x, x);
    return 0;
}

int nvmlDeviceGetEnforcedPowerLimit(void *handle, unsigned *milliwatts) {
    MAY_FAIL;
    *milliwatts = LIMIT * 1000;
    return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void *handle, unsigned long long *millijoules) {
    MAY_FAIL;
    if (!offers("counter"))
        return NOT_SUPPORTED;
    const double tick = last_tick();
    struct counted counted = {tick, IDLE * tick};
    each_draw(DEVICE(handle), add_to_counter, &counted);
    *millijoules = counted.joules * 10 * setting("FAKE_COUNTER_PERCENT", 100);
    return 0;
}

/* The sensor is a low-pass filter read on a steady beat. Every fifth timestamp is late, and each
 * drain stamps a sample a little differently, so the next may return it again. */
int nvmlDeviceGetSamples(void *handle, int kind, unsigned long long after, int *type,
                         unsigned *count, struct sample *samples) {
    MAY_FAIL;
    static int drains;
    *type = 1;
    if (!offers("samples"))
        return NOT_SUPPORTED;
    if (!samples)
        return *count = HELD, 0;
    const double offset = unix_offset() + ++drains % 100 * 1e-5;
    const long first = (now() - LATE) / PERIOD - HELD + 1;
    struct held held = {first};
    each_draw(DEVICE(handle), add_to_samples, &held);
    *count = 0;
    for (int i = 0; i < HELD; i++) {
        const unsigned long long stamp =
            ((first + i) * PERIOD + LATE * ((first + i) % 5 == 0) + offset) * 1e6;
        if (stamp > after)
            samples[(*count)++] =
                (struct sample){stamp, .milliwatts = (IDLE + held.watts[i]) * 1000 + 0.5};
    }
    return *count ? 0 : NOT_FOUND;
}

int nvmlDeviceGetFieldValues(void *handle, int count, struct field *field) {
    MAY_FAIL;
    field->status = field->id == 186 && offers("instant") ? 0 : NOT_SUPPORTED;
    field->value = running_at(DEVICE(handle), last_tick()).watts * 1000;
    return 0;
}

/* Work that draws the limit is throttled. */
static bool throttled(void *handle) {
    return running_at(DEVICE(handle), now()).watts >= LIMIT;
}

int nvmlDeviceGetClockInfo(void *handle, int clock, unsigned *megahertz) {
    MAY_FAIL;
    *megahertz = clock == 2 ? MEMORY_MHZ : throttled(handle) ? THROTTLED_MHZ : SM_MHZ;
    return 0;
}

int nvmlDeviceGetMaxClockInfo(void *handle, int clock, unsigned *megahertz) {
    /* Only --counting utilization asks, and its tests make this fail. */
    MAY_FAIL;
    return *megahertz = clock == 2 ? MEMORY_MHZ : SM_MHZ, 0;
}

int nvmlDeviceGetMemoryBusWidth(void *handle, unsigned *bits) {
    /* Only --counting utilization asks, and its tests make this fail. */
    MAY_FAIL;
    return *bits = BUS_BITS, getenv("FAKE_TRUE_DRAM") ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetNumGpuCores(void *handle, unsigned *cores) {
    /* Only --counting utilization asks, and its tests make this fail. */
    MAY_FAIL;
    return *cores = 128 * SMS, 0;
}

int nvmlDeviceGetArchitecture(void *handle, unsigned *architecture) {
    /* Only --counting utilization asks, and its tests make this fail. */
    MAY_FAIL;
    return *architecture = 9 + setting("FAKE_BLACKWELL", 0), 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(void *handle, unsigned long long *reasons) {
    MAY_FAIL;
    *reasons = throttled(handle) ? 4 : 0;
    return 0;
}

/* Its struct has a version, the sensor and the degrees. Drivers before 565 lack it. */
int nvmlDeviceGetTemperatureV(void *handle, unsigned *asked) {
    MAY_FAIL;
    REQUIRE(asked[0] == (1 << 24 | 12));
    asked[2] = 45;
    return setting("FAKE_CUDA", 13000) < 12070 ? FUNCTION_NOT_FOUND : 0;
}

/* Deprecated in 13.0, to be removed in 14.0. */
int nvmlDeviceGetTemperature(void *handle, int sensor, unsigned *degrees) {
    *degrees = 45;
    return setting("FAKE_CUDA", 13000) >= 14000 ? FUNCTION_NOT_FOUND : 0;
}

int nvmlDeviceGetUtilizationRates(void *handle, unsigned *percent) {
    MAY_FAIL;
    const double time = now();
    percent[0] = percent[1] = 0;
    EACH_LOGGED(work, DEVICE(handle), ended, work.end < time - 0.2) {
        percent[0] |= overlap(&work, time - 0.2, time) > 0;
    }
    return 0;
}

/* Its struct has a version, and then the total, reserved, free and used bytes. */
int nvmlDeviceGetMemoryInfo_v2(void *handle, unsigned long long *memory) {
    /* Only FOOTPRINT asks, and its tests make this fail. */
    MAY_FAIL;
    REQUIRE((unsigned)memory[0] == (2 << 24 | 40));
    struct stat file = {0};
    if (getenv("FAKE_MEMORY"))
        stat(getenv("FAKE_MEMORY"), &file);
    memory[4] = 500000000 + file.st_size;
    return 0;
}

struct process {
    unsigned pid;
    unsigned long long memory;
    unsigned instances[2];
};

static int list_processes(unsigned others, unsigned first_pid, unsigned *count,
                          struct process *processes) {
    *count = 1 + others;
    for (unsigned i = 0; processes && i < *count; i++)
        processes[i].pid = i ? first_pid + i : 1;
    return processes ? 0 : INSUFFICIENT_SIZE;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *handle, unsigned *count, void *processes) {
    MAY_FAIL;
    return list_processes(setting("FAKE_OTHERS", 0), 100, count, processes);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *handle, unsigned *count, void *processes) {
    MAY_FAIL;
    return list_processes(setting("FAKE_GRAPHICS", 0), 200, count, processes);
}

struct events {
    int device;
    long seen;
};

int nvmlEventSetCreate(struct events **events) {
    MAY_FAIL;
    *events = calloc(1, sizeof **events);
    return 0;
}

int nvmlDeviceRegisterEvents(void *handle, unsigned long long types, struct events *events) {
    MAY_FAIL;
    *events = (struct events){DEVICE(handle), faults_of(DEVICE(handle))};
    return 0;
}

int nvmlEventSetWait_v2(struct events *events, void *event, unsigned milliseconds) {
    MAY_FAIL;
    return events->seen < faults_of(events->device) ? events->seen++, 0 : TIMEOUT;
}

int nvmlDeviceGetMigMode(void *handle, unsigned *current, unsigned *pending) {
    MAY_FAIL;
    *current = *pending = setting("FAKE_MIG", 0);
    return 0;
}

int nvmlDeviceGetMaxMigDeviceCount(void *handle, unsigned *count) {
    MAY_FAIL;
    return *count = 1, 0;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *handle, unsigned index, void **instance) {
    MAY_FAIL;
    return *instance = handle, 0;
}

int nvmlGpmQueryDeviceSupport(void *handle, unsigned *support) {
    MAY_FAIL;
    support[1] = !getenv("FAKE_NO_GPM");
    return 0;
}

int nvmlGpmSampleAlloc(struct snapshot **sample) {
    MAY_FAIL;
    *sample = calloc(1, sizeof **sample);
    return 0;
}

int nvmlGpmSampleFree(struct snapshot *sample) {
    MAY_FAIL;
    free(sample);
    return 0;
}

int nvmlGpmSampleGet(void *handle, struct snapshot *sample) {
    MAY_FAIL;
    static double asked[64];
    REQUIRE(now() > asked[DEVICE(handle)] + 0.1); /* as nvml.h demands */
    asked[DEVICE(handle)] = now();
    *sample = (struct snapshot){DEVICE(handle), last_tick() - GPM_LAG};
    return 0;
}

/* An SM's cycles in that time. Products, but for FP64's, dip the clock below NVML's. */
static double cycles(int device, double from, double to) {
    double throttled = 0, products = 0;
    EACH_LOGGED(work, device, none, false) {
        const double seconds = overlap(&work, from, to);
        const double own = (work.load.hgmma + work.load.hmma * 1.5) / 1024 / (4 * SMS);
        throttled += work.load.watts >= LIMIT ? seconds : 0;
        products += seconds ? own * seconds / (work.end - work.start) : 0;
    }
    return 1e6 * (SM_MHZ * (to - from - throttled) + THROTTLED_MHZ * throttled) - 0.15 * products;
}

/* Logged work fills the SMs, and half the DRAM bandwidth if it reads. Between two samples of one
 * update, DRAM is NaN and the rest 0. */
int nvmlGpmMetricsGet(struct metrics *get) {
    MAY_FAIL;
    const double from = get->older->time, to = get->newer->time;
    const int device = get->newer->device, units = setting("FAKE_GPM_CYCLES", 0);
    double busy = 0, reading = 0, fp64 = 0, tensor = 0;
    EACH_LOGGED(work, device, none, false) {
        const struct load *const l = &work.load;
        const double seconds = overlap(&work, from, to);
        const double share = seconds ? seconds / (work.end - work.start) : 0;
        busy += seconds;
        reading += getenv("FAKE_TRUE_DRAM")
                       ? share * (l->read + l->written) / (MEMORY_MHZ * 2e6 * BUS_BITS / 8)
                       : 0.5 * seconds * (l->read != 0);
        fp64 += share * 2 * (warp_instructions(l, DFMA) + warp_instructions(l, DADD));
        tensor += share * (l->hgmma / 1024 + l->hmma * 1.5 / 1024 + l->tensor / 64);
    }
    const double pipes = fp64 || tensor ? 4 * SMS * cycles(device, from, to) : 1;
    for (unsigned i = 0; i < get->count; i++) {
        const unsigned id = get->metrics[i].id;
        if (id == 248 && !units)
            return INVALID_ARGUMENT;
        get->metrics[i].value = getenv("FAKE_NAN") ? NAN
                                : id == 248        ? units * cycles(device, 0, to)
                                : id == 10         ? 100 * reading / (to - from)
                                : id == 11         ? 100 * fp64 / pipes
                                : id == 5          ? 100 * tensor / pipes
                                : id == 2 && busy  ? 100 * busy / (to - from)
                                                   : 0;
    }
    return 0;
}
