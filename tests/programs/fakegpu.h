/* What C test programs call to use the fake driver. */
#include <stddef.h>

int cuInit(int), cuDevicePrimaryCtxRetain(void **, int), cuCtxSetCurrent(void *);
int cuLaunchKernel(void *, int, int, int, int, int, int, int, void *, void **, void **);
int cuCtxSynchronize(void);

static inline void use_gpu(void) {
    void *context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
}

/* A kernel of 10 FMAs that reads 100 bytes. */
static inline void launch(double seconds) {
    double load[10] = {seconds, 10, 0, 100};
    cuLaunchKernel((void *)2, 1, 1, 1, 32, 1, 1, 0, NULL, (void *[]){load}, NULL);
}
