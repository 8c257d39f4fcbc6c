/* What each call of the driver means to a measurement. */
#pragma once

/* Those from KERNEL on are watched only while work matters, or if slices are traced, those from
 * KERNEL to OTHER_KERNEL. */
enum role {
    NONE,
    PROFILER_START,
    PROFILER_STOP,
    BEGIN_CAPTURE,
    END_CAPTURE,
    BUILD_GRAPH,
    GREEN_CONTEXT,
    UNLOAD,
    FIND_KERNEL,
    END_CONTEXT,
    KERNEL,
    KERNEL_EX,
    COOPERATIVE_KERNEL,
    GRAPH,
    OTHER_KERNEL,
    LINEAR_COPY,
    COPY,
    GPU_WAIT,
    WAIT,
    ALLOCATION
};

enum role role_of(const char *call);
