/* Kokkos looks these up in the library that KOKKOS_TOOLS_LIBS names. */
#include <stdbool.h>

#include "marker.h"
#include "perfctr.h"

static const char stack_owner;

/* By default Kokkos fences around every loop for a tool. GPU-side times need no fence. */
PERFCTR_API void kokkosp_request_tool_settings(uint32_t count, bool *wants_fences) {
    if (count && wants_fences)
        *wants_fences = false;
}

PERFCTR_API void kokkosp_push_profile_region(const char *name) {
    marker_push(&stack_owner, name);
}

PERFCTR_API void kokkosp_pop_profile_region(void) {
    marker_pop(&stack_owner);
}

#define LOOP(kind)                                                                                 \
    PERFCTR_API void kokkosp_begin_parallel_##kind(const char *name, uint32_t device,              \
                                                   uint64_t *id) {                                 \
        (void)device;                                                                              \
        *id = marker_begin(name);                                                                  \
    }                                                                                              \
    PERFCTR_API void kokkosp_end_parallel_##kind(uint64_t id) {                                    \
        marker_end(id);                                                                            \
    }

LOOP(for)
LOOP(reduce)
LOOP(scan)
