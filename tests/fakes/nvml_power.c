/* The fake NVML's power, energy and throttling. Power is that of the fake driver's kernels, in any
 * process, or idle power. */
#include <signal.h>

#include "nvml.h"

#define IDLE 100.0
#define PERIOD 0.02
#define LAG 0.003
#define MEMORY 0.013
#define LATE 0.003
#define HELD 120
#define MOST_SWITCHES 256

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

static bool offers(const char *sensor) {
    const char *const order = "samples counter instant none", *best = getenv("FAKE_SENSOR");
    return !best || strstr(order, best) <= strstr(order, sensor);
}

static _Atomic long unpowered[64];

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
 * adds a fifth less under load, and none at the limit. Its first use adds FAKE_LASTING_WATTS for
 * good, and 1.6 times those under load. */
static void each_draw(int device, void (*add)(struct logged, double, void *), void *sum) {
    struct logged on[MOST_SWITCHES];
    const int count = sampler_on(device, on);
    const double lasting = count ? setting("FAKE_LASTING_WATTS", 0) : 0;
    for (int i = 0; i < count; i++)
        add(on[i], SAMPLER_WATTS, sum);
    if (lasting)
        add((struct logged){on[0].start, INFINITY}, lasting, sum);
    EACH_LOGGED(work, device, unpowered, !work.load.watts) {
        if (work.load.watts)
            add(work, work.load.watts - IDLE, sum);
        if (lasting && work.load.watts >= 2 * IDLE && work.start > on[0].start)
            add(work, 0.6 * lasting, sum);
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

int nvmlDeviceGetCurrentClocksEventReasons(void *handle, unsigned long long *reasons) {
    MAY_FAIL;
    *reasons = throttled(handle) ? 4 : 0;
    return 0;
}
