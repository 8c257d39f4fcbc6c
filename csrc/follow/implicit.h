/* The regions that no marker names: the whole run, and each listed launch that the trace cannot
 * serve. All of these run under the session lock. */
#pragma once

#include <stdbool.h>

/* CUDA has started. The whole run stays open to the end, or until the program hits a marker. */
void implicit_begin_run(void);

/* Whether that ended the whole run. */
bool implicit_marker_hit(void);

/* Whether launches are listed by kernel, and whether the one that is beginning is. */
bool implicit_wants_launches(void);
bool implicit_lists_launch(void);

/* This thread enters and leaves a launch. Another thread's launch ends its region too. */
void implicit_begin_launch(const char *symbol, int gpu);
void implicit_end_launch(void);

/* Whether the current segment is that of this thread's launch. */
bool implicit_in_launch(void);

void implicit_forget(void);
