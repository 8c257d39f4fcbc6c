/* A fake libnvidia-ml. This part has what it says of the cards, their processes and their faults.
 * NVML numbers the GPUs in the reverse of CUDA's order.
 *
 *   FAKE_GRAPHICS  how many processes only draw. The first one that computes draws too
 *   FAKE_TRUE_DRAM DRAM's utilisation follows the bytes of the work, and its peak is told
 *   FAKE_MEMORY    a file whose size is the memory in use, beside that of a context
 *   FAKE_BLACKWELL the card is of that architecture */
#include "nvml.h"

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
    static _Atomic long ended[64];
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
