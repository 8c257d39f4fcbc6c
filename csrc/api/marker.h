/* Markers for the dialects whose stop does not repeat the name. These take the session lock. */
#pragma once

#include <stdint.h>

/* Returns a key for marker_end, or 0. */
uint64_t marker_begin(const char *name);
void marker_end(uint64_t key);

/* Each thread has a stack for each `owner`. Both return the call's depth in it, from 0, and a pop
 * of an empty stack -1. */
int marker_push(const void *owner, const char *name);
int marker_pop(const void *owner);
