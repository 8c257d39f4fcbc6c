/* LIKWID's GPU marker functions, under their names from 5.4 on and from before. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/session.h"
#include "journal/journal.h"
#include "perfctr.h"

/* Counters are worked out after the run, so there are calls and host time but no events. */
static void get_region(const char *tag, int *gpus, int *events, double *time, int *count) {
    long long calls = 0;
    double seconds = 0;
    const bool known = gpus && *gpus > 0 && perfctr_marker_totals(tag, &calls, &seconds) == 0;
    if (gpus)
        *gpus = known;
    if (events)
        *events = 0;
    if (known && time)
        *time = seconds;
    if (known && count)
        *count = calls < INT_MAX ? calls : INT_MAX;
}

/* The launcher writes the file once it has the result. */
static int write_file(const char *path) {
    if (!path || !*path)
        return -1;
    if (!session_enter())
        return 0;
    char full[PATH_MAX], *folder = *path == '/' ? NULL : realpath(".", NULL);
    const bool fits = (folder || *path == '/') &&
                      snprintf(full, sizeof full, "%s/%s", folder ? folder : "", path) < PATH_MAX;
    free(folder);
    if (fits)
        journal_note(NOTE_WRITE_FILE, 0, 0, full + (*path == '/'));
    session_leave();
    return fits ? 0 : -1;
}

#define FUNCTIONS(prefix)                                                                          \
    PERFCTR_API void prefix##Init(void) {                                                          \
    }                                                                                              \
    PERFCTR_API void prefix##Close(void) {                                                         \
    }                                                                                              \
    PERFCTR_API void prefix##NextGroup(void) {                                                     \
    }                                                                                              \
    PERFCTR_API int prefix##RegisterRegion(const char *tag) {                                      \
        return tag && *tag ? 0 : -1;                                                               \
    }                                                                                              \
    PERFCTR_API int prefix##StartRegion(const char *tag) {                                         \
        return perfctr_marker_start(tag);                                                          \
    }                                                                                              \
    PERFCTR_API int prefix##StopRegion(const char *tag) {                                          \
        return perfctr_marker_stop(tag);                                                           \
    }                                                                                              \
    PERFCTR_API int prefix##ResetRegion(const char *tag) {                                         \
        return perfctr_marker_reset(tag);                                                          \
    }                                                                                              \
    PERFCTR_API int prefix##WriteFile(const char *path) {                                          \
        return write_file(path);                                                                   \
    }                                                                                              \
    PERFCTR_API void prefix##GetRegion(const char *tag, int *gpus, int *events, double **values,   \
                                       double *time, int *count) {                                 \
        (void)values;                                                                              \
        get_region(tag, gpus, events, time, count);                                                \
    }

FUNCTIONS(nvmon_marker)
FUNCTIONS(likwid_gpuMarker)
