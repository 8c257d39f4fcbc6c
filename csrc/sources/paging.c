#include "paging.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/plan.h"
#include "base/util.h"
#include "cuda/vendor.h"
#include "journal/journal.h"

/* The interface of that device, as NVIDIA's open kernel modules have it from release 515 to 595. */
#define TOOLS "/dev/nvidia-uvm-tools"
enum { CREATE_TRACKER = 56, ENABLE_COUNTERS = 60, COUNTERS = 10 };
static const int counter_of[] = {[PAGING_FAULTS] = 9, [PAGING_TO_GPU] = 0, [PAGING_TO_HOST] = 1};
struct tracker_request {
    uint64_t queue, queue_length; /* 0, for counters in place of events */
    uint64_t counters;            /* the address of a page, in which the driver counts */
    CUuuid gpu;
    uint32_t all_gpus, uvm_file;
    uint32_t rest[4]; /* a status, and in 550 to 560 a version, in an order that differs */
};
struct enable_request {
    uint64_t counters; /* as bits */
    uint32_t status;
};

#define EACH_ROLE(role) for (int role = PAGING_FAULTS; role <= PAGING_TO_HOST; role++)

static struct state {
    struct tracker {
        int file;
        _Atomic uint64_t *_Atomic counts; /* NULL unless it runs */
        uint64_t journaled[COUNTERS];
    } gpus[MAX_GPUS];
    atomic_bool polling;
    pthread_t poller;
    bool allocated;
} state;

/* What has been counted since the last reading, which began at that time. */
static void journal_news(int gpu, int64_t since) {
    struct tracker *const tracker = &state.gpus[gpu];
    EACH_ROLE(role) {
        uint64_t *const before = &tracker->journaled[counter_of[role]];
        const uint64_t amount = tracker->counts[counter_of[role]] - *before;
        *before += amount;
        if (amount)
            journal_write(&(struct paging_record){.kind = RECORD_PAGING,
                                                  .gpu = gpu,
                                                  .role = role,
                                                  .amount = amount,
                                                  .start = since,
                                                  .end = now_ns()});
    }
}

static void *keep_polling(void *unused) {
    for (int64_t since = now_ns(), last = false; !last;) {
        sleep_ns(PAGING_PERIOD);
        last = !state.polling;
        const int64_t now = now_ns();
        for (int gpu = 0; gpu < MAX_GPUS; gpu++)
            if (state.gpus[gpu].counts)
                journal_news(gpu, since);
        since = now;
    }
    return unused;
}

/* Only one of the process's files stands for its managed memory, and the driver refuses the others.
 * Enabling fails unless there is a tracker, so that tells in every release. */
static bool track(int tools, struct tracker_request request) {
    struct enable_request enable = {.status = 1};
    EACH_ROLE(role) {
        enable.counters |= 1 << counter_of[role];
    }
    DIR *const files = opendir("/proc/self/fd");
    for (const struct dirent *file; enable.status && files && (file = readdir(files));) {
        request.uvm_file = atoi(file->d_name);
        request.rest[0] = request.rest[1] = 1;
        if (!ioctl(tools, CREATE_TRACKER, &request))
            ioctl(tools, ENABLE_COUNTERS, &enable);
    }
    if (files)
        closedir(files);
    return !enable.status;
}

static void close_tracker(int file, void *page) {
    close(file);
    if (page != MAP_FAILED)
        munmap(page, COUNTERS * sizeof(uint64_t));
}

void paging_begin(int gpu) {
    if (!plan.paging || state.gpus[gpu].counts)
        return;
    const int tools = open(TOOLS, O_RDWR | O_CLOEXEC);
    if (tools < 0) {
        journal_note(NOTE_PAGING_FAILED, gpu, NO_UVM_TOOLS, "");
        return;
    }
    void *const page = mmap(NULL, COUNTERS * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct tracker_request request = {.counters = (uintptr_t)page};
    if (!state.polling) {
        state.polling = true;
        state.polling = start_thread(&state.poller, keep_polling);
    }
    if (state.polling && page != MAP_FAILED && !driver.DeviceGetUuid(&request.gpu, gpu) &&
        track(tools, request)) {
        state.gpus[gpu].file = tools;
        state.gpus[gpu].counts = page;
        return;
    }
    journal_note(NOTE_PAGING_FAILED, gpu, UVM_REFUSED, "");
    close_tracker(tools, page);
}

void paging_see_allocation(const char *call) {
    if (strstr(call, "AllocManaged"))
        journal_note_once(&state.allocated, NOTE_MANAGED_MEMORY, 0);
}

void paging_end(void) {
    if (atomic_exchange(&state.polling, false))
        pthread_join(state.poller, NULL);
    paging_forget();
}

void paging_forget(void) {
    for (int gpu = 0; gpu < MAX_GPUS; gpu++)
        if (state.gpus[gpu].counts)
            close_tracker(state.gpus[gpu].file, state.gpus[gpu].counts);
    state = (struct state){0};
}
