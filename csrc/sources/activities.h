/* Journals the kernel trace's records of kernels and copies. Any thread may call these. */
#pragma once

#include "cuda/vendor.h"

/* `unix_offset` is the trace's clock less the journal's. */
void activities_journal(const CUpti_Activity *record, int64_t unix_offset);

void activities_clear(void);

/* In the child of a fork. */
void activities_forget(void);
