/* What the parts of the fake CUPTI share. */
#pragma once

#include <cupti.h>
#include <sys/file.h>

#include "known.h"

/* The kinds of counter. Each ConfigAddMetrics call adds a pass for each kind among its names,
 * and tensor types need one each. */
enum { PLAIN = 1, PATCHED = 2, LINK = 4 };

struct range {
    char name[64];
    struct load sum;
    double warps[INSTRUCTIONS], threads, launches, start, end, switches;
    double known[KNOWN_COUNTS];
    int pass;
    double kernels, kernel_seconds;
};

struct image {
    size_t capacity, count, begun;
    int kind, pass;
    struct range ranges[];
};

/* A larger struct is refused, and a later release writes past the stated size. */
#define CHECK(type)                                                                                \
    MAY_FAIL;                                                                                      \
    if (p->structSize != CUpti_##type##_Params_STRUCT_SIZE)                                        \
        return CUPTI_ERROR_INVALID_PARAMETER;                                                      \
    memset((char *)p + p->structSize, 0xee, 64)

extern _Atomic bool tracing, profiler_initialized;
extern bool met_fatal_error;
void trace_finalize(void);
double tracing_cost(const struct launched *kernel);
void trace_kernel(const struct launched *kernel, double start, double end);

/* The API version, and whether the calling thread is in a resource callback. */
int fake_release_number(void);
extern _Thread_local bool in_resource_callback;
void trace_unloading(void);
void pcs_unloading(void);

void sample_pcs(CUcontext context, const struct launched *kernel);

/* Each returns how much its counting slows the kernel. */
double on_work(CUcontext context, const struct launched *kernel, bool from_graph);
double count_instructions(CUcontext context, const struct launched *kernel, bool from_graph);

static inline uint64_t unix_ns(double monotonic, double offset) {
    return (int64_t)(offset * 1e9) + (uint64_t)(monotonic * 1e9);
}

static inline void add_work(struct range *range, const struct load *load, bool kernel,
                            double share) {
    for (size_t i = 0; i < sizeof *load / sizeof(double); i++)
        ((double *)&range->sum)[i] += share * ((const double *)load)[i];
    for (int i = 0; kernel && i < INSTRUCTIONS; i++) {
        range->warps[i] += share * warp_instructions(load, i);
        range->threads += share * warp_instructions(load, i) * lanes(load);
    }
    range->launches += share;
    range->kernels += share * kernel;
    range->kernel_seconds += share * kernel * (load->seconds + 0.28e-6);
}

static inline size_t image_size(size_t ranges) {
    return sizeof(struct image) + ranges * sizeof(struct range);
}
