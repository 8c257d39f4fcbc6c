/* Whether the process has made CUDA graphs, with or without a callback to tell of them.
 *
 * Finalizing CUPTI frees memory that a graph which it has traced may go on to write to, and that
 * graph's next launch then fails. */
#pragma once

/* How many it has made, which includes one for each capture that has begun. Where that cannot be
 * found out, -1. CUPTI must be attached, and the session locked. */
int graphs_made(void);
