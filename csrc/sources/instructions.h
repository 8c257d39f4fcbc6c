/* Counts how often each instruction of one launch runs, through CUPTI's SASS metrics. That patches
 * the kernel and uses no hardware counter, so it works while the PM sampler has those. */
#pragma once

#include <stdint.h>

#include "cuda/vendor.h"
#include "journal/fault.h"

struct instructions {
    struct fault *fault;
    CUcontext context;
    uint64_t thread_metric;
    bool ready;
    unsigned finalizations; /* of CUPTI, when it was set up */
};

bool instructions_open(struct instructions *counts, struct fault *fault, CUcontext context);

/* Before the range profiler or the PC sampler starts. No instructions can be counted after it. */
void instructions_give_way(int gpu);
void instructions_context_ending(CUcontext context);

/* No callback will tell of a context's end from now on, so it gives way on all GPUs. */
void instructions_recording_ends(void);

/* Only in the first context that they were set up in, and until they have given way. */
bool instructions_can_be_counted(int gpu, CUcontext context);

/* Kernels are patched from a begin to its end. A graph must not be launched in between. */
bool instructions_begin(struct instructions *counts);

/* Journals the counts as those of that launch. The GPU must have finished it. */
bool instructions_end(struct instructions *counts, uint32_t launch);
