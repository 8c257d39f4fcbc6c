/* Managed memory's page faults and migrations, from the counters of the driver's nvidia-uvm module.
 * CUPTI's records of them are of no use, as it silently loses most in a storm of faults. All of
 * these but paging_forget run under the session lock. */
#pragma once

/* If the plan asks for paging. A GPU that is counted already stays so. */
void paging_begin(int gpu);

/* Notes that the program has managed memory, if that driver call allocates some. */
void paging_see_allocation(const char *call);

void paging_end(void);
void paging_forget(void);
