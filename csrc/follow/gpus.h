/* Follows each GPU's context through markers, work and stream capture. All of these run under the
 * session lock. */
#pragma once

#include "core/names.h"
#include "cuda/vendor.h"
#include "launches.h"

/* Both come from resource callbacks. */
void gpus_context_created(CUcontext context);
void gpus_context_ending(CUcontext context);

/* The hooks were installed after CUDA may have started. */
void gpus_join_late(void);

/* A marker is about to change the open regions. */
void gpus_mark(const struct region *region, bool start, bool may_share_event);

/* The program enters the driver to submit work, or with no `work` to wait for it, and leaves it. */
void gpus_enter(CUcontext context, struct work *work);
void gpus_leave(CUcontext context);

/* NULL unless that context is followed, and no capture is under way. */
const struct track *gpus_track(CUcontext context);

/* The program is about to build or upload a graph. */
void gpus_before_graph(void);

/* The program is about to unload a module, or has just done so. */
void gpus_module_unloading(void);

/* From now on, one time slice follows another. False if a GPU is not in one yet. */
bool gpus_trace_everything(void);

/* Stops watching launches if nothing needs them any more. */
void gpus_review_watching(void);

/* A context-wide event would invalidate a stream capture, so none is recorded during one. */
void gpus_capture_begins(void);
void gpus_capture_ended(void);
bool gpus_capturing(void);

/* Waits for the GPUs, journals what is left and lets go of them for the rest of the recording. */
void gpus_finish(void);

/* After that, finalizes CUPTI if that is safe, so that the program goes on at its full speed. */
void gpus_let_go(void);
void gpus_forget(void);
