/* What the parts of the fake driver share. */
#pragma once

#include <cupti.h>
#include <pthread.h>

#include "fake.h"

#pragma GCC visibility push(hidden)
extern pthread_mutex_t lock;
extern _Thread_local CUcontext stack[8];
extern _Thread_local int depth;
extern _Atomic(CUstream) capturing;
extern _Atomic int finalizations;             /* of CUPTI */
extern _Thread_local struct launched current; /* what the call under way launches */

CUresult notify(int id, const char *name, int site, const void *params, CUresult result);
void notify_resource(int id, CUcontext context, const struct launched *kernel);
#pragma GCC visibility pop

#define BENCHMARK ((CUfunction)4095)
#define CURRENT stack[depth]
#define NOW seconds_on(CLOCK_MONOTONIC)
#define ENTER(name, params) notify(CUPTI_DRIVER_TRACE_CBID_##name, #name, 0, params, 0)
#define LEAVE(name, params, result) notify(CUPTI_DRIVER_TRACE_CBID_##name, #name, 1, params, result)
