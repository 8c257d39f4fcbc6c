#include "arguments.h"

#include <string.h>

#include "cuda/vendor.h"

/* Larger words are mostly parts of addresses or of floating-point numbers. */
enum { MOST_BITS_OF_A_COUNT = 24 };

static int bits_of(uint64_t number) {
    return 64 - __builtin_clzll(number | 1);
}

/* A launch takes either kind of handle. */
static bool ask_size(uint64_t function, size_t index, size_t *size) {
    size_t offset;
    const CUresult result = driver.FuncGetParamInfo((CUfunction)function, index, &offset, size);
    return !result || (result == CUDA_ERROR_INVALID_HANDLE &&
                       !driver.KernelGetParamInfo((CUkernel)function, index, &offset, size));
}

struct argument_sizes arguments_measure(uint64_t function, void *const *values) {
    struct argument_sizes sizes = {0};
    uint32_t word;
    for (size_t index = 0, size; values && ask_size(function, index, &size); index++) {
        for (size_t at = 0; values[index] && at + sizeof word <= size; at += sizeof word) {
            memcpy(&word, (const char *)values[index] + at, sizeof word);
            sizes.bits[sizes.count++] = bits_of(word);
            if (sizes.count == MOST_ARGUMENT_WORDS)
                return sizes;
        }
    }
    return sizes;
}

bool arguments_outgrow(struct argument_sizes *largest, const struct argument_sizes *now,
                       uint64_t launches) {
    bool grown = false;
    for (int at = 0; at < largest->count && at < now->count; at++)
        grown |= largest->bits[at] <= MOST_BITS_OF_A_COUNT &&
                 now->bits[at] > largest->bits[at] + 1 && now->bits[at] > bits_of(launches) + 1;
    for (int at = 0; grown && at < now->count; at++)
        if (now->bits[at] > largest->bits[at])
            largest->bits[at] = now->bits[at];
    return grown;
}
