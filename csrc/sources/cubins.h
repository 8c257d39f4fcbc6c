/* Saves the machine code of the kernels that run, for the analysis to read their opcodes. */
#pragma once

#include <stddef.h>

#include "kernels.h"

/* CUPTI shows a module from inside a launch that uses it. This runs outside the session lock, as
 * the driver may be holding its own. `symbol` is the launched kernel's, or NULL for a graph. */
void cubins_save(struct kernel *kernel, const char *symbol, uint32_t module, const char *cubin,
                 size_t size);

void cubins_clear(void);
void cubins_forget(void);
