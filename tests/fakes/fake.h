/* What the fake driver shares with the fake CUPTI and NVML. Environment variables steer them:
 *
 *   FAKE_DIR    a folder for what processes share: the log of work and the counter lock
 *   FAKE_GPUS   how many GPUs there are (1)
 *   FAKE_CHIP   their chip (GH100)
 *   FAKE_CUDA   the CUDA version that the driver supports (13000)
 *   FAKE_FAIL   FUNCTION:CODE[:N]  the function fails, from its Nth call in a process on
 *               and leaves the file `failed.0`
 *   FAKE_UPSET  a function fails while there is a file `fail-FUNCTION.0`. Once there is a file
 *               `fail-each.0`, each function fails once. Either leaves `failed-FUNCTION.0`
 *               A kernel that faults adds a byte to `faults.N`, and leaves `reset.N` until the next
 *               context is made
 *   FAKE_NAN, FAKE_NAN_TIME   counters and utilisation, or elapsed times, are NaN
 *   FAKE_STALE_US  a finished event shows its last use's time that long, as on a shared card
 *   FAKE_PREEMPTED  a thread that gets an event's stale time is held up before it sees that
 *   FAKE_DRAM_GBS, FAKE_PEAK_G   the peak rates of DRAM and of other units, in 1e9 a second (1e6)
 *   FAKE_FREE_MB   free device memory (80000)
 *   FAKE_TRACE  kernels are being traced, so that patching silently does nothing
 *   FAKE_UNTRACED  the trace silently misses all work
 *   FAKE_LAUNCH_US  a launch takes the host that long while the trace is on
 *   FAKE_FINALIZE_MS  how long cuptiFinalize takes once it has detached (2)
 *   FAKE_ONE_HANDLE  kernels of one name have one handle, as when one is loaded after another
 *   FAKE_DROPPED  the PC sampler drops samples
 *   FAKE_UVM  the device of uvm.c is `missing` or `refusing`, or that of driver `550` or `560`
 *   FAKE_PEERS_READY  NCCL's kernels end by themselves
 *   FAKE_LOG    all work is logged, even if it draws no power and no sampler runs
 *   FAKE_LOSE   FIRST:COUNT  the sampler loses that many samples from that one with work on
 *   FAKE_LATE_US  the sampler's timestamps are that late, or only after start FAKE_LATE_START
 *   FAKE_SAMPLE_US  the host takes that long to read each of its samples
 *   FAKE_CUPTI_12_6  CUPTI is that release, whose sampler cannot keep the latest samples
 *   FAKE_SENSOR the best power sensor that NVML offers: samples, counter, instant or none
 *   FAKE_OTHERS how many other processes NVML lists
 *   FAKE_NO_GPM, FAKE_MIG   the card lacks performance monitoring, or has MIG on */
#pragma once

#include <cuda.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* A fake kernel's only argument says what it does. `tensor` is FP64 flops on the tensor cores, and
 * `hgmma` and `hmma` are BF16 flops by those instructions. */
struct load {
    double seconds, dfma, tensor, read, written, watts, dadd, ffma, hgmma, hmma;
};

enum instruction { DFMA, DADD, FFMA, DMMA, HGMMA, HMMA, IMAD, INSTRUCTIONS };

/* Threads' instructions, or a matrix product's flops. Every kernel works out an address. */
static inline double amount(const struct load *l, enum instruction which) {
    const double amounts[] = {l->dfma, l->dadd, l->ffma, l->tensor, l->hgmma, l->hmma, 1};
    return which == IMAD && l->ffma ? l->ffma / 4 : amounts[which];
}

/* Warps are full, but a handful of flops is one thread's. */
static inline double lanes(const struct load *l) {
    const double flops = l->dfma + l->dadd + l->ffma;
    return flops > 0 && flops < 1 << 16 ? 1 : 32;
}

static inline double warp_instructions(const struct load *l, enum instruction which) {
    const double each[] = {lanes(l), lanes(l), lanes(l), 1024, 4096, 4096, l->ffma ? lanes(l) : 1};
    return amount(l, which) / each[which];
}

/* A kernel, or with no symbol a copy. Its `code` has a bit for each instruction that it runs. */
struct launched {
    struct load load;
    const char *symbol;
    unsigned code, correlation;
    struct {
        unsigned grid, block, shared, registers;
    } shape;
    size_t stream;
    int from, to; /* a copy's kinds of memory, as CUPTI numbers them */
    size_t bytes;
    struct paged {
        size_t to_gpu, to_host; /* bytes of managed memory that migrate */
        double faulting;        /* the seconds at its start in which faults are served */
    } paged;
};

enum { CUBIN_SIZE = 8192 };
enum { LOOPS = 1 << INSTRUCTIONS, CODE_BITS = INSTRUCTIONS + 1 };
unsigned fake_code_of(const struct load *load, const char *symbol);
int fake_place_of(unsigned code, enum instruction which);
size_t fake_cubin(char cubin[CUBIN_SIZE], const char *symbol, unsigned code);

/* Work on these streams overlaps. Any other waits for all earlier work. */
enum { FIRST_STREAM = 100, STREAMS = 16 };

struct CUctx_st {
    int device, card, captures;  /* its ordinal, and its GPU before CUDA_VISIBLE_DEVICES */
    _Atomic int holds, releases; /* its queue stands still while they differ */
    bool destroyed, capture_broken;
    double busy_until, streams[STREAMS]; /* when all work ends, and that of each stream */
    double worked;                       /* the seconds of all its work, were none slowed */
    void *profiler, *patching;
};

extern struct fake_hooks {
    void (*callback)(int domain, int id, const char *name, int site, CUcontext context,
                     const void *params, CUresult *result, const struct launched *kernel);
    double (*slowdown)(CUcontext context, const struct launched *kernel, bool from_graph);
    double (*tracing_cost)(const struct launched *kernel); /* the GPU's seconds */
    void (*queued)(const struct launched *kernel, double start, double end);
    _Atomic bool *tracing;
} fake_hooks;

void fake_synchronize(CUcontext context);
__attribute__((weak)) void fake_uvm_page(unsigned char gpu, struct paged, double start, double end);

/* Waits for all contexts. Later calls are numbered from 1 again. `finalized.0` gets a line. */
void fake_finalize(void);

/* The GPU of that ordinal, before CUDA_VISIBLE_DEVICES. -1 past the last visible one. */
int fake_card_of(int ordinal);

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The Unix time less the monotonic clock's. Being preempted between the readings lowers it. */
static inline double unix_offset(void) {
    double offset = -INFINITY;
    for (int i = 0; i < 5; i++) {
        const double unix_time = seconds_on(CLOCK_REALTIME);
        offset = fmax(offset, unix_time - seconds_on(CLOCK_MONOTONIC));
    }
    return offset;
}

/* A sleep ends late, so the last stretch is spun. */
static inline void wait_until(double end) {
    for (double left; (left = end - seconds_on(CLOCK_MONOTONIC)) > 0;)
        if (left > 300e-6)
            usleep(fmin(left - 200e-6, 0.5) * 1e6);
}

/* Notes seconds that measuring cost this process. The fake NVML is loaded without the driver. */
__attribute__((weak)) void fake_add_overhead(double seconds);

/* For what a call of the measuring tool costs the host. */
static inline void pass_time(double seconds) {
    if (fake_add_overhead)
        fake_add_overhead(seconds);
    wait_until(seconds_on(CLOCK_MONOTONIC) + seconds);
}

static inline int setting(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

static inline const char *shared_path(char path[4096], const char *name, int device) {
    snprintf(path, 4096, "%s/%s.%d", getenv("FAKE_DIR"), name, device);
    return path;
}

static inline FILE *shared_file(const char *name, int device, const char *mode) {
    char path[4096];
    return fopen(shared_path(path, name, device), mode);
}

/* What the driver logs of each piece of work, for the libraries that see the whole GPU. */
struct logged {
    double start, end;
    struct load load;
    int pid;
    bool kernel, patched;
    short faults; /* of the card, before it */
};

static inline long faults_of(int device) {
    struct stat file;
    return stat(shared_path((char[4096]){0}, "faults", device), &file) ? 0 : file.st_size;
}

/* The card draws more while a process has the sampler enabled. The file `enabled` has these. */
#define SAMPLER_WATTS 30
struct switched {
    double time;
    int pid; /* or 0 for off */
};

static inline void log_switch(int device, int pid) {
    FILE *file = shared_file("enabled", device, "a");
    if (file) {
        fwrite(&(struct switched){seconds_on(CLOCK_MONOTONIC), pid}, sizeof(struct switched), 1,
               file);
        fclose(file);
    }
}

static inline double overlap(const struct logged *work, double from, double to) {
    const double seconds =
        (to < work->end ? to : work->end) - (from > work->start ? from : work->start);
    return seconds > 0 ? seconds : 0;
}

static inline bool is_upset(const char *function) {
    char name[256], path[4096];
    const bool each = !access(shared_path(path, "fail-each", 0), F_OK);
    snprintf(name, sizeof name, "fail-%s", function);
    const bool named = !access(shared_path(path, name, 0), F_OK);
    snprintf(name, sizeof name, "failed-%s", function);
    return ((each || named) && !mknod(shared_path(path, name, 0), S_IFREG | 0600, 0)) || named;
}

static inline int injected(const char *function, int *calls) {
    if (getenv("FAKE_UPSET") && is_upset(function))
        return 999; /* the unknown error of CUDA, CUPTI and NVML alike */
    const char *rule = getenv("FAKE_FAIL");
    int code = 0, first = 1;
    if (!rule || strncmp(rule, function, strlen(function)) != 0 || rule[strlen(function)] != ':')
        return 0;
    sscanf(rule + strlen(function), ":%d:%d", &code, &first);
    const int call = __atomic_add_fetch(calls, 1, __ATOMIC_RELAXED);
    if (call == first)
        fclose(shared_file("failed", 0, "w"));
    return call >= first ? code : 0;
}

#define MAY_FAIL                                                                                   \
    static int calls;                                                                              \
    const int failure = injected(__func__, &calls);                                                \
    if (failure)                                                                                   \
    return failure

/* For what would crash or corrupt memory on a real driver. */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "%s: broke %s\n", __func__, #condition), abort()))
