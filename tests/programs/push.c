/* NVTX's ranges for ctypes, pushed as PyTorch pushes them. */
#include <nvtx3/nvToolsExt.h>

void push(const char *name) {
    nvtxRangePushA(name);
}

void pop(void) {
    nvtxRangePop();
}
