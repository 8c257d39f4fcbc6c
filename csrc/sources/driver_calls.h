/* Journals the driver calls of a time slice. Under the session lock. */
#pragma once

#include "cuda/track.h"

/* This thread enters a call. `flags` are from enum driver_flag. `symbol` is the number of its
 * name, or 0 if that is still to be looked up. */
void driver_call_begins(const struct track *track, enum driver_role role, uint8_t flags,
                        const char *name, uint32_t symbol, uint32_t correlation);

/* Whether that is the call which this thread entered. */
bool driver_call_is_open(uint32_t correlation);

/* A call that failed has queued no work. */
void driver_call_ends(const struct track *track, bool succeeded);
