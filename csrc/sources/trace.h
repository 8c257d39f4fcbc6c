/* CUPTI's kernel trace, which gives each kernel's times, inside graphs too. It serves the whole
 * process. All of these but trace_running and trace_forget run under the session lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each GPU may want the trace on, and each may hold it off, which outranks that. */
enum trace_use { FOR_BURST, FOR_SLICE, FOR_CUBIN, FOR_WARM_UP };
void trace_want(int gpu, enum trace_use use, bool on);
void trace_hold_off(int gpu, bool held);
bool trace_running(void);

/* False for a while after it has failed, once another tool has taken it over, and where a bug of
 * this release makes it unsafe or wrong. */
bool trace_usable(void);

/* Says where the kernels of the launch with that correlation ID belong. */
void trace_launch(uint32_t correlation, int gpu, uint16_t burst);

/* These serve the releases whose records can have a wrong ID or name. A launch is checked before
 * the trace is switched for it, and noted or named after that. */
void trace_check_graph(uint32_t correlation);
void trace_note_graph(uint32_t correlation);
void trace_name_kernel(uint32_t correlation, const char *symbol);
void trace_module_unloading(void);

/* Journals what CUPTI still holds, and leaves it alone until it is wanted again. Asking
 * could hang unless the GPU is `idle`. */
void trace_finish(bool idle);

/* Some releases must not be flushed from a resource callback. Finishing is then postponed to the
 * end of the call that caused the callback. */
void trace_in_resource_callback(bool inside);
void trace_finish_if_postponed(void);

/* Turns it off and finishes, whoever wants it. All GPUs must be idle. False if it is still on. */
bool trace_let_go(void);

void trace_forget(void);
