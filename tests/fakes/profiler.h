/* What the fake CUPTI's range profiler and sampler share. */
#pragma once

#include <cupti.h>
#include <sys/file.h>

#include "fake.h"

/* The kinds of counter. Each ConfigAddMetrics call adds a pass for each kind among its names,
 * and tensor types need one each. */
enum { PLAIN = 1, PATCHED = 2, LINK = 4 };

struct range {
    char name[64];
    struct load sum;
    double launches, start, end;
    int pass;
};

struct image {
    size_t capacity, count;
    int kind, pass;
    struct range ranges[];
};

/* A larger struct is refused, and a later release writes past the stated size. */
#define CHECK(type)                                                                                \
    MAY_FAIL;                                                                                      \
    if (p->structSize != CUpti_##type##_Params_STRUCT_SIZE)                                        \
        return CUPTI_ERROR_INVALID_PARAMETER;                                                      \
    memset((char *)p + p->structSize, 0xee, 64)

static inline size_t image_size(size_t ranges) {
    return sizeof(struct image) + ranges * sizeof(struct range);
}
