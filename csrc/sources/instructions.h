/* Counts how often each instruction of one launch runs, through CUPTI's SASS metrics. That patches
 * the kernel and uses no hardware counter, so it works while the PM sampler has those.
 * The first failure is journalled, and every later call does nothing. */
#pragma once

#include <stdint.h>

#include "cuda/vendor.h"

struct instructions {
    int gpu;
    CUcontext context;
    uint64_t thread_metric;
    bool configured, failed;
};

bool instructions_open(struct instructions *counts, int gpu, CUcontext context);
void instructions_close(struct instructions *counts);

/* Kernels are patched from a begin to its end. A graph must not be launched in between. */
bool instructions_begin(struct instructions *counts);

/* Journals the counts as those of that launch. The GPU must have finished it. */
void instructions_end(struct instructions *counts, uint32_t launch);
