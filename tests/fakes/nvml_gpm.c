/* The fake NVML's GPU performance monitoring.
 *
 *   FAKE_GPM_CYCLES  GPM has a count of cycles, summed over that many units. No card has checked it
 */
#include "nvml.h"

#define GPM_LAG 0.068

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

static _Atomic long none[64];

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
