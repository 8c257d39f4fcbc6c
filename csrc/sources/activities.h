/* Journals the kernel trace's records of kernels and copies. Any thread may call these. */
#pragma once

#include "cuda/vendor.h"

/* `offset` is the trace's clock less the journal's. */
void activities_journal_kernel(const CUpti_ActivityKernel9 *kernel, uint32_t symbol,
                               int64_t offset);

/* False for work that has no time, or whose time is on a clock that another tool has set. */
bool activities_are_on_our_clock(uint64_t start, int64_t offset);

void activities_journal_copy(const CUpti_Activity *record, int64_t offset);

void activities_clear(void);

/* In the child of a fork. */
void activities_forget(void);
