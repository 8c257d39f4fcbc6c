/* What is known of each kernel, graph and kind of copy that the program has launched. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "arguments.h"
#include "cuda/clock.h"

struct kernel;

/* One launch, as the driver's callback describes it. */
struct work {
    uint64_t function; /* which kernel, graph or kind of copy */
    uint64_t size;     /* a kernel's threads or a copy's length; 1 if that is not known */
    uint64_t blocks;   /* a kernel's; 0 for other work */
    uint16_t flags;    /* LAUNCH_KERNEL or LAUNCH_GRAPH, and LAUNCH_PEER */
    bool cooperative;
    bool large_copy;       /* or one of unknown size */
    bool listed;           /* among its region's kernels */
    uint32_t correlation;  /* CUPTI's number for this call of the driver */
    const char *name;      /* the kernel's symbol, or the driver call */
    const void *stream;    /* a kernel's or a graph's */
    void **arguments;      /* a kernel's, or NULL */
    struct kernel *kernel; /* NULL unless the plan follows every launch */
};

struct kernel {
    uint64_t key;
    uint32_t symbol;
    bool waits_for_peer;                   /* by its name */
    bool captured;                         /* by some graph */
    uint64_t largest_timed;                /* the most threads of any timed launch */
    uint64_t patched_size;                 /* the threads of its latest patched launch */
    struct argument_sizes timed_arguments; /* the largest of all its timed launches */
    int64_t longest_before;                /* its longest time before its arguments last grew */
    /* The rest is learnt from its first launch, outside the session lock. */
    _Atomic uint64_t cubin;            /* a hash */
    _Atomic int64_t loaded_at;         /* host time */
    struct timing longest;             /* of its timed launches */
    atomic_bool has_flops, has_tensor; /* instructions of those kinds, by the plan's lists */
};

/* Under the session lock. If memory has run out, the kernel has the symbol 0. */
struct kernel *kernels_find(const struct work *work);

/* The program has unloaded some code, or has got the handle of a kernel. Under the session lock. */
void kernels_unloaded(void);
void kernels_handed_out(const char *name);

void kernels_clear(void);
void kernels_forget(void);
