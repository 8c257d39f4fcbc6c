/* What libperfctr_mpi.so needs of the recording. They do nothing unless one is under way. */
#pragma once

#include "journal/records.h"
#include "perfctr.h"

/* MPI has started. `version` is its own description. */
PERFCTR_API void perfctr_recording_mpi(const char *version, int recognised);

/* The number of a name in the journal, or 0. */
PERFCTR_API uint32_t perfctr_recording_symbol(const char *name);

PERFCTR_API void perfctr_recording_write(const void *record);
