/* Follows which PyTorch operator and module each thread is in. These need no lock.
 *
 * PyTorch's NVTX ranges have names such as "aten::mm, seq = 7, op_id = 31". The sequence number of
 * a backward function is that of its forward operator, and so tells its module. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The length of the operator's name in a range's, or 0 if the range is not an operator's. */
size_t operators_name_length(const char *range);

/* These take every push and pop of the default domain, and return whether it was an operator's. */
bool operators_push(const char *range);
bool operators_pop(void);

/* A symbol, or 0 outside all modules. */
void operators_set_module(uint32_t module);

/* If this thread is in an operator or a module. */
void operators_journal(uint32_t correlation);
