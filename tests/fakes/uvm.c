/* The fake /dev/nvidia-uvm-tools, preloaded into a program. The driver counts as the work goes on,
 * and this does so whenever the program reads the clock. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "fake.h"

enum { MOST_FILES = 1024, MOST_WORK = 4096, FAULT_BYTES = 1 << 16, FAULTS = 9 };

static struct tracker {
    bool open;
    uint64_t *counts, enabled;
    unsigned char gpu; /* each byte of its UUID */
} trackers[MOST_FILES];
static struct work {
    unsigned char gpu;
    int counter;
    double start, end;
    uint64_t amount, counted;
} works[MOST_WORK];
static _Atomic int first, count;
static atomic_flag counting = ATOMIC_FLAG_INIT;
static int uvm_file = -1;

static bool is(const char *state) {
    return getenv("FAKE_UVM") && !strcmp(getenv("FAKE_UVM"), state);
}

__attribute__((constructor)) static void open_as_cuda_does(void) {
    uvm_file = syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDONLY | O_CLOEXEC);
}

void fake_uvm_page(unsigned char gpu, struct paged paged, double start, double end) {
    const uint64_t amounts[] = {
        paged.to_gpu, paged.to_host, [FAULTS] = paged.faulting ? paged.to_gpu / FAULT_BYTES : 0};
    end = paged.faulting ? start + paged.faulting : end;
    for (int counter = 0; counter <= FAULTS && count < MOST_WORK; counter++)
        if (amounts[counter]) {
            works[count] = (struct work){gpu, counter, start, end, amounts[counter]};
            count++;
        }
}

static void count_until(double now) {
    for (struct work *work = works + first; work < works + count; work++) {
        const double done = fmin(fmax((now - work->start) / (work->end - work->start), 0), 1);
        const uint64_t more = fmax(floor(work->amount * done) - work->counted, 0);
        work->counted += more;
        for (struct tracker *own = trackers; more && own < trackers + MOST_FILES; own++)
            if (own->enabled >> work->counter & 1 && own->gpu == work->gpu)
                own->counts[work->counter] += more;
    }
    while (first < count && works[first].counted == works[first].amount)
        first++;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static __typeof__(clock_gettime) *real;
    real = real ?: dlsym(RTLD_NEXT, "clock_gettime");
    const int result = real(clock, time);
    if (clock == CLOCK_MONOTONIC && first < count) {
        while (atomic_flag_test_and_set(&counting))
            ;
        count_until(time->tv_sec + time->tv_nsec * 1e-9);
        atomic_flag_clear(&counting);
    }
    return result;
}

int open(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    const int mode = va_arg(more, int);
    va_end(more);
    const bool tools = !strcmp(path, "/dev/nvidia-uvm-tools");
    if (tools && is("missing"))
        return -1;
    const int file = syscall(SYS_openat, AT_FDCWD, tools ? "/dev/null" : path, flags, mode);
    if (tools)
        trackers[file] = (struct tracker){true};
    return file;
}

int close(int file) {
    if (file >= 0 && file < MOST_FILES)
        trackers[file] = (struct tracker){0};
    return syscall(SYS_close, file);
}

/* Requests are read as 32-bit words. Drivers 550 and 560 want a version, each in its own place. */
int ioctl(int file, unsigned long request, ...) {
    va_list more;
    va_start(more, request);
    uint32_t *const words = va_arg(more, uint32_t *);
    va_end(more);
    if (file < 0 || file >= MOST_FILES || !trackers[file].open)
        return syscall(SYS_ioctl, file, request, words);
    struct tracker *const own = &trackers[file];
    if (request == 56) {
        const bool version = is("560") ? words[12] == 1 : !is("550") || words[13] == 1;
        const bool right = version && !words[2] && (int)words[11] == uvm_file && !is("refusing");
        if (right)
            *own = (struct tracker){true, *(uint64_t **)(words + 4), 0, words[6]};
        words[12 + is("560")] = !right;
    } else if (request == 60) {
        own->enabled = own->counts ? words[0] : 0;
        words[2] = !own->counts;
    }
    return 0;
}
