/* Notices launches that may run beside work from before the latest marker. A marker's event waits
 * for all earlier work, but does not hold later work on other streams back. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stream_use {
    enum { NO_STREAM, ONE_STREAM, SEVERAL_STREAMS } count;
    const void *stream;
};

/* Those that have had launches since the host last waited for the GPU. */
struct streams {
    struct stream_use so_far, before_marker;
    uint64_t segment;
};

/* Returns whether that launch may. */
bool streams_launch(struct streams *streams, const void *stream, uint64_t segment);
