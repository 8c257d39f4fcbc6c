/* What the parts of the fake NVML share. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "fake.h"

#define LIMIT 700
#define SMS 100
#define SM_MHZ 1980
#define THROTTLED_MHZ 1500
#define MEMORY_MHZ 2619
#define BUS_BITS 5120
#define DEVICE(handle) ((int)(intptr_t)(handle) - 1)

enum {
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    TIMEOUT = 10,
    FUNCTION_NOT_FOUND = 13
};

static inline double now(void) {
    return seconds_on(CLOCK_MONOTONIC);
}

/* The counter, instant power and performance monitoring all update on this beat. */
static inline double last_tick(void) {
    return floor(now() * 10) / 10;
}

/* Work at the start of the log that is `past` is never read again, by any thread, so that a call
 * stays as quick as NVML's. `skipped` counts that work. */
#define EACH_LOGGED(work, device, skipped, past)                                                   \
    long at = skipped[device];                                                                     \
    for (FILE *file = shared_file("load", device, "r"); file; fclose(file), file = NULL)           \
        for (struct logged work = {.pid = fseek(file, at * sizeof work, SEEK_SET)};                \
             fread(&work, sizeof work, 1, file); at++, skip(&skipped[device], at, past))

static inline void skip(_Atomic long *skipped, long read, bool past) {
    if (past && *skipped == read - 1)
        *skipped = read;
}
