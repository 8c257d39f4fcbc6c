/* LIKWID's GPU markers, for source that was written for them. docs/likwid.md has the differences.
 * The macros vanish unless PERFCTR or LIKWID_NVMON is defined. */
#ifndef PERFCTR_LIKWID_MARKER_H
#define PERFCTR_LIKWID_MARKER_H

/* A build that asks for LIKWID's CPU or AMD markers gets LIKWID's own header, where there is one,
 * and its GPU markers with it. */
#if defined(LIKWID_PERFMON) || defined(LIKWID_ROCMON)
#if __has_include_next(<likwid-marker.h>)
#define PERFCTR_LEAVES_IT_TO_LIKWID
#pragma GCC system_header
#include_next <likwid-marker.h>
#endif
#endif

#ifndef PERFCTR_LEAVES_IT_TO_LIKWID

#ifdef __cplusplus
extern "C" {
#endif

void nvmon_markerInit(void);
void nvmon_markerClose(void);
void nvmon_markerNextGroup(void);
int nvmon_markerRegisterRegion(const char *tag);
int nvmon_markerStartRegion(const char *tag);
int nvmon_markerStopRegion(const char *tag);
int nvmon_markerResetRegion(const char *tag);
int nvmon_markerWriteFile(const char *path);
void nvmon_markerGetRegion(const char *tag, int *gpus, int *events, double **values, double *time,
                           int *count);

void likwid_gpuMarkerInit(void);
void likwid_gpuMarkerClose(void);
void likwid_gpuMarkerNextGroup(void);
int likwid_gpuMarkerRegisterRegion(const char *tag);
int likwid_gpuMarkerStartRegion(const char *tag);
int likwid_gpuMarkerStopRegion(const char *tag);
int likwid_gpuMarkerResetRegion(const char *tag);
int likwid_gpuMarkerWriteFile(const char *path);
void likwid_gpuMarkerGetRegion(const char *tag, int *gpus, int *events, double **values,
                               double *time, int *count);

#ifdef __cplusplus
}
#endif

#if defined(PERFCTR) || defined(LIKWID_NVMON)
#define PERFCTR_LIKWID(call) call
#else
#define PERFCTR_LIKWID(call) ((void)0)
#endif

#define NVMON_MARKER_INIT PERFCTR_LIKWID(nvmon_markerInit())
#define NVMON_MARKER_THREADINIT ((void)0)
#define NVMON_MARKER_SWITCH PERFCTR_LIKWID(nvmon_markerNextGroup())
#define NVMON_MARKER_CLOSE PERFCTR_LIKWID(nvmon_markerClose())
#define NVMON_MARKER_REGISTER(tag) PERFCTR_LIKWID(nvmon_markerRegisterRegion(tag))
#define NVMON_MARKER_START(tag) PERFCTR_LIKWID(nvmon_markerStartRegion(tag))
#define NVMON_MARKER_STOP(tag) PERFCTR_LIKWID(nvmon_markerStopRegion(tag))
#define NVMON_MARKER_RESET(tag) PERFCTR_LIKWID(nvmon_markerResetRegion(tag))
#define NVMON_MARKER_WRITE_FILE(path) PERFCTR_LIKWID(nvmon_markerWriteFile(path))
#define NVMON_MARKER_GET(tag, gpus, events, values, time, count)                                   \
    PERFCTR_LIKWID(nvmon_markerGetRegion(tag, gpus, events, values, time, count))

#define LIKWID_NVMARKER_INIT NVMON_MARKER_INIT
#define LIKWID_NVMARKER_THREADINIT NVMON_MARKER_THREADINIT
#define LIKWID_NVMARKER_SWITCH NVMON_MARKER_SWITCH
#define LIKWID_NVMARKER_CLOSE NVMON_MARKER_CLOSE
#define LIKWID_NVMARKER_REGISTER NVMON_MARKER_REGISTER
#define LIKWID_NVMARKER_START NVMON_MARKER_START
#define LIKWID_NVMARKER_STOP NVMON_MARKER_STOP
#define LIKWID_NVMARKER_RESET NVMON_MARKER_RESET
#define LIKWID_NVMARKER_WRITE_FILE NVMON_MARKER_WRITE_FILE
#define LIKWID_NVMARKER_GET NVMON_MARKER_GET

#define LIKWID_GPUMARKER_INIT NVMON_MARKER_INIT
#define LIKWID_GPUMARKER_THREADINIT NVMON_MARKER_THREADINIT
#define LIKWID_GPUMARKER_SWITCH NVMON_MARKER_SWITCH
#define LIKWID_GPUMARKER_CLOSE NVMON_MARKER_CLOSE
#define LIKWID_GPUMARKER_REGISTER NVMON_MARKER_REGISTER
#define LIKWID_GPUMARKER_START NVMON_MARKER_START
#define LIKWID_GPUMARKER_STOP NVMON_MARKER_STOP
#define LIKWID_GPUMARKER_RESET NVMON_MARKER_RESET
#define LIKWID_GPUMARKER_WRITE_FILE NVMON_MARKER_WRITE_FILE
#define LIKWID_GPUMARKER_GET NVMON_MARKER_GET

/* CPU and AMD markers measure nothing. */
#define LIKWID_MARKER_INIT ((void)0)
#define LIKWID_MARKER_THREADINIT ((void)0)
#define LIKWID_MARKER_SWITCH ((void)0)
#define LIKWID_MARKER_CLOSE ((void)0)
#define LIKWID_MARKER_REGISTER(...) ((void)0)
#define LIKWID_MARKER_START(...) ((void)0)
#define LIKWID_MARKER_STOP(...) ((void)0)
#define LIKWID_MARKER_RESET(...) ((void)0)
#define LIKWID_MARKER_WRITE_FILE(...) ((void)0)
#define LIKWID_MARKER_GET(...) ((void)0)
#define ROCMON_MARKER_INIT ((void)0)
#define ROCMON_MARKER_THREADINIT ((void)0)
#define ROCMON_MARKER_SWITCH ((void)0)
#define ROCMON_MARKER_CLOSE ((void)0)
#define ROCMON_MARKER_REGISTER(...) ((void)0)
#define ROCMON_MARKER_START(...) ((void)0)
#define ROCMON_MARKER_STOP(...) ((void)0)
#define ROCMON_MARKER_RESET(...) ((void)0)
#define ROCMON_MARKER_WRITE_FILE(...) ((void)0)
#define ROCMON_MARKER_GET(...) ((void)0)

#endif
#endif
