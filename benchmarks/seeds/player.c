/* Carries out the schedule of the generated program in the folder that it is given.
 *
 * Under perfctr it marks the regions. Otherwise it times them and their kernels, and prints a line
 * "NAME SECONDS" for each call and "#STOPWATCH SECONDS" for each stopwatch. It links to neither
 * perfctr nor the driver, so it can be built on one machine and run on another.
 *
 * Each line of a schedule is a verb and its operands:
 *   setup                the arrays' and the pinned memory's bytes, the stopwatches, and the keys
 *   launch, copy         the fields of Launch and Copy in program.py
 *   load, unload N       the module in N.cubin
 *   find N KERNEL        loads it, which its first launch would otherwise do in a timed region
 *   start, stop NAME     a region
 *   capture              launches go into a graph from now on,
 *   instantiate N        which this ends and numbers,
 *   graph N              and this launches
 *   put WORD             sets the data that arguments.h describes
 *   fork, join           the other streams wait for the first, or the first for the others
 *   idle MICROSECONDS    waits for the GPU, and then for that long */
#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "arguments.h"

enum { STREAMS = 3, MOST_MODULES = 8, MOST_GRAPHS = 64, MOST_MARKERS = 40000, DEEPEST = 4 };
enum { NAME_SIZE = 32 };

static FILE *schedule;
static void *driver;
static int (*marker_start)(const char *), (*marker_stop)(const char *);

static CUstream streams[STREAMS];
static CUevent reached[STREAMS];
static CUmodule modules[MOST_MODULES];
static CUgraphExec graphs[MOST_GRAPHS];
static CUdeviceptr source, destination, stopwatches;
static void *pinned;
static int stopwatch_count;

struct words {
    unsigned keys[KEYS], data, no_data, sink;
};
static CUdeviceptr words;
#define WORD(name) (words + offsetof(struct words, name))

static struct {
    CUevent event;
    char name[NAME_SIZE]; /* empty for a start */
} markers[MOST_MARKERS];
static int marker_count;

static void require(bool condition, const char *problem) {
    if (condition)
        return;
    fprintf(stderr, "player: %s\n", problem);
    exit(1);
}

static void *symbol(void *library, const char *name) {
    void *const found = dlsym(library, name);
    require(found, name);
    return found;
}

static void check(CUresult result, const char *function) {
    if (result)
        fprintf(stderr, "player: %s returned %d\n", function, result), exit(1);
}

/* cuda.h renames functions to their current versions, so their names are expanded first. */
#define TEXT(name) #name
#define CUDA(function, ...)                                                                        \
    do {                                                                                           \
        static __typeof__(function) *found;                                                        \
        found = found ? found : (__typeof__(found))symbol(driver, TEXT(function));                 \
        check(found(__VA_ARGS__), #function);                                                      \
    } while (0)

static long long number(void) {
    long long read;
    require(fscanf(schedule, "%lld", &read) == 1, "the schedule lacks a number");
    return read;
}

static int index_below(int limit) {
    const long long read = number();
    require(read >= 0 && read < limit, "the schedule has a number that is out of range");
    return read;
}

static bool word(char text[NAME_SIZE]) {
    return fscanf(schedule, "%31s", text) == 1;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void open_gpu(void) {
    const char *const library = getenv("PERFCTR_LIBRARY"), *const path = getenv("PERFCTR_LIBCUDA");
    if (library) {
        void *const perfctr = dlopen(library, RTLD_NOW);
        require(perfctr, "cannot open PERFCTR_LIBRARY");
        marker_start = symbol(perfctr, "perfctr_marker_start");
        marker_stop = symbol(perfctr, "perfctr_marker_stop");
    }
    driver = dlopen(path ? path : "libcuda.so.1", RTLD_NOW);
    require(driver, "there is no NVIDIA driver");
    CUdevice device;
    CUcontext context;
    CUDA(cuInit, 0);
    CUDA(cuDeviceGet, &device, 0);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
    for (int i = 0; i < STREAMS; i++) {
        CUDA(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
        CUDA(cuEventCreate, &reached[i], CU_EVENT_DISABLE_TIMING);
    }
    for (int i = 0; i < MOST_MARKERS && !marker_start; i++)
        CUDA(cuEventCreate, &markers[i].event, CU_EVENT_DEFAULT);
}

static CUdeviceptr zeros(size_t bytes) {
    CUdeviceptr memory;
    CUDA(cuMemAlloc, &memory, bytes);
    CUDA(cuMemsetD32Async, memory, 0, bytes / 4, streams[0]);
    return memory;
}

/* The source is cleared first, so that none of it stays in the cache. */
static void setup(void) {
    const size_t array_bytes = number(), pinned_bytes = number();
    stopwatch_count = number();
    struct words first = {0};
    for (int i = 0; i < KEYS; i++)
        first.keys[i] = number();
    source = zeros(array_bytes);
    destination = zeros(array_bytes);
    stopwatches = zeros((stopwatch_count + 1) * sizeof(struct stopwatch));
    words = zeros(sizeof first);
    CUDA(cuMemHostAlloc, &pinned, pinned_bytes, 0);
    memcpy(pinned, &first, sizeof first);
    CUDA(cuMemcpyHtoDAsync, words, pinned, sizeof first, streams[0]);
    CUDA(cuStreamSynchronize, streams[0]);
}

static CUfunction find(void) {
    char name[NAME_SIZE];
    CUfunction kernel;
    const CUmodule module = modules[index_below(MOST_MODULES)];
    word(name);
    CUDA(cuModuleGetFunction, &kernel, module, name);
    return kernel;
}

static void launch(void) {
    const CUfunction kernel = find();
    const CUstream stream = streams[index_below(STREAMS)];
    const unsigned blocks = number();
    struct arguments a = {.keys = (unsigned *)WORD(keys), .sink = (unsigned *)WORD(sink)};
    a.steps = number();
    a.vectors = number();
    const size_t offset = number() * MEBIBYTE;
    a.source = (char *)source + offset;
    a.destination = (char *)destination + offset;
    a.level = number();
    a.data = (unsigned *)(number() ? WORD(data) : WORD(no_data));
    const int stopwatch = number();
    if (stopwatch >= 0) /* under perfctr too, as it takes a little time */
        a.stopwatch = (struct stopwatch *)stopwatches + stopwatch;
    void *parameters[] = {&a};
    CUDA(cuLaunchKernel, kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, parameters, NULL);
}

static void copy(void) {
    char direction[NAME_SIZE];
    word(direction);
    const CUstream stream = streams[index_below(STREAMS)];
    const size_t bytes = number(), offset = number() * MEBIBYTE;
    if (!strcmp(direction, "within"))
        CUDA(cuMemcpyDtoDAsync, destination + offset, source + offset, bytes, stream);
    else if (!strcmp(direction, "to_device"))
        CUDA(cuMemcpyHtoDAsync, destination + offset, pinned, bytes, stream);
    else
        CUDA(cuMemcpyDtoHAsync, pinned, source + offset, bytes, stream);
}

static void mark(bool start) {
    char name[NAME_SIZE];
    word(name);
    if (marker_start) {
        (start ? marker_start : marker_stop)(name);
        return;
    }
    require(marker_count < MOST_MARKERS, "the schedule has too many markers");
    strcpy(markers[marker_count].name, start ? "" : name);
    CUDA(cuEventRecord, markers[marker_count++].event, streams[0]);
}

static void have_wait(int waiting, int awaited) {
    CUDA(cuEventRecord, reached[awaited], streams[awaited]);
    CUDA(cuStreamWaitEvent, streams[waiting], reached[awaited], 0);
}

/* Those with one operand, which is a number. */
static void act(const char *verb, unsigned operand) {
    if (!strcmp(verb, "load") && operand < MOST_MODULES) {
        char path[NAME_SIZE];
        snprintf(path, sizeof path, "./%u.cubin", operand);
        CUDA(cuModuleLoad, &modules[operand], path);
    } else if (!strcmp(verb, "unload") && operand < MOST_MODULES) {
        CUDA(cuModuleUnload, modules[operand]);
    } else if (!strcmp(verb, "capture")) {
        CUDA(cuStreamBeginCapture, streams[0], CU_STREAM_CAPTURE_MODE_GLOBAL);
    } else if (!strcmp(verb, "instantiate") && operand < MOST_GRAPHS) {
        CUgraph graph;
        CUDA(cuStreamEndCapture, streams[0], &graph);
        CUDA(cuGraphInstantiateWithFlags, &graphs[operand], graph, 0);
    } else if (!strcmp(verb, "graph") && operand < MOST_GRAPHS) {
        CUDA(cuGraphLaunch, graphs[operand], streams[0]);
    } else if (!strcmp(verb, "put")) {
        CUDA(cuMemsetD32Async, WORD(data), operand, 1, streams[0]);
    } else if (!strcmp(verb, "fork") || !strcmp(verb, "join")) {
        for (int other = 1; other < STREAMS; other++)
            *verb == 'f' ? have_wait(other, 0) : have_wait(0, other);
    } else {
        require(!strcmp(verb, "idle"), "the schedule has a line that makes no sense");
        CUDA(cuStreamSynchronize, streams[0]);
        for (const double until = now() + operand * 1e-6; now() < until;)
            ; /* sleeping would be less exact */
    }
}

static void print_times(void) {
    CUevent open[DEEPEST];
    for (int i = 0, depth = 0; i < marker_count; i++) {
        const bool start = !*markers[i].name;
        require(start ? depth < DEEPEST : depth > 0, "the schedule's regions do not nest");
        if (start) {
            open[depth++] = markers[i].event;
            continue;
        }
        float milliseconds;
        CUDA(cuEventElapsedTime, &milliseconds, open[--depth], markers[i].event);
        printf("%s %.9f\n", markers[i].name, milliseconds * 1e-3);
    }
    const struct stopwatch *const read = pinned;
    CUDA(cuMemcpyDtoHAsync, pinned, stopwatches, (stopwatch_count + 1) * sizeof *read, streams[0]);
    CUDA(cuStreamSynchronize, streams[0]);
    for (int i = 0; i < stopwatch_count; i++)
        printf("#%d %.9f\n", i, read[i].nanoseconds * 1e-9);
}

int main(int count, char **arguments) {
    require(count == 2 && !chdir(arguments[1]) && (schedule = fopen("schedule.txt", "r")),
            "name the folder of a generated program");
    open_gpu();
    for (char verb[NAME_SIZE]; word(verb);) {
        if (!strcmp(verb, "setup"))
            setup();
        else if (!strcmp(verb, "find"))
            find();
        else if (!strcmp(verb, "launch"))
            launch();
        else if (!strcmp(verb, "copy"))
            copy();
        else if (!strcmp(verb, "start") || !strcmp(verb, "stop"))
            mark(!strcmp(verb, "start"));
        else
            act(verb, number());
    }
    CUDA(cuStreamSynchronize, streams[0]);
    if (!marker_start)
        print_times();
}
