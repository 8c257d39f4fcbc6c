/* Preloaded, this holds a thread up after some readings of the Unix time, never twice in a row. */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static _Thread_local bool held;
    static _Thread_local unsigned seed;
    const int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && (held = !held && rand_r(&seed) % 2))
        usleep(100);
    return result;
}
