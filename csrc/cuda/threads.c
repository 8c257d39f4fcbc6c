#include "threads.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

enum { MOST_THREADS = 256 };
#define NEW_FOR (2 * SECOND)

static struct thread {
    _Alignas(64) _Atomic pid_t id; /* 0 if the place is free */
    atomic_bool inside, has_worked;
    clockid_t clock; /* of its CPU time, once it has worked */
} threads[MOST_THREADS];
static struct thread others; /* all for which there was no room */
static _Thread_local struct thread *own;
enum { OPEN, ASKING, CLOSED };
static atomic_int door;
static _Thread_local bool asking;
static atomic_uint workers;         /* so far, with those that have ended */
static _Atomic int64_t newcomer_at; /* when the latest but the first began to work */

static struct thread *own_place(void) {
    for (size_t i = 0; !own && i < MOST_THREADS; i++)
        if (!threads[i].id &&
            atomic_compare_exchange_strong(&threads[i].id, &(pid_t){0}, syscall(SYS_gettid)))
            own = &threads[i];
    if (!own)
        (own = &others)->id = -1;
    return own;
}

bool threads_enter(void) {
    own_place()->inside = true;
    int seen = door;
    if (seen == ASKING && !asking)
        atomic_compare_exchange_strong(&door, &seen, OPEN);
    if (seen == CLOSED)
        own->inside = false;
    return seen != CLOSED;
}

void threads_leave(bool in_call) {
    atomic_store_explicit(&own->inside, in_call, memory_order_release);
}

void threads_work(void) {
    if (own->has_worked || pthread_getcpuclockid(pthread_self(), &own->clock))
        return;
    own->has_worked = true;
    if (workers++)
        newcomer_at = now_ns();
}

bool threads_has_worked(void) {
    return own && own->has_worked;
}

bool threads_keep_coming(void) {
    return newcomer_at && now_ns() < newcomer_at + NEW_FOR;
}

int64_t threads_time_of_workers(void) {
    int64_t sum = 0;
    struct timespec used;
    for (const struct thread *each = threads; each < threads + MOST_THREADS; each++)
        if (each->has_worked && each != own && !clock_gettime(each->clock, &used))
            sum += used.tv_sec * SECOND + used.tv_nsec;
    return sum;
}

bool threads_in_callback(void) {
    return own_place()->inside;
}

void threads_ask(void) {
    asking = true;
    door = ASKING;
}

/* A thread that could run may have been preempted on its way into a callback, or out of one. */
static bool is_asleep(pid_t id) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", (int)id);
    const int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    const ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    text[length > 0 ? length : 0] = 0;
    const char *const after_name = strrchr(text, ')');
    return after_name && !strncmp(after_name, ") S", 3);
}

static bool is_out_of_the_way(struct thread *thread) {
    if (thread->id && syscall(SYS_tgkill, getpid(), thread->id, 0) && errno == ESRCH) {
        thread->inside = thread->has_worked = false;
        thread->id = 0;
    }
    return !thread->id || thread == own_place() || (!thread->inside && is_asleep(thread->id));
}

bool threads_all_asleep(void) {
    DIR *const tasks = opendir("/proc/self/task");
    bool asleep = tasks;
    for (const struct dirent *task; asleep && (task = readdir(tasks));) {
        const pid_t id = atoi(task->d_name);
        asleep = !id || id == syscall(SYS_gettid) || is_asleep(id);
    }
    if (tasks)
        closedir(tasks);
    return asleep;
}

static bool all_out_of_the_way(void) {
    for (size_t i = 0; i < MOST_THREADS; i++)
        if (!is_out_of_the_way(&threads[i]))
            return false;
    return true;
}

bool threads_agree(void) {
    return !others.id && all_out_of_the_way() &&
           atomic_compare_exchange_strong(&door, &(int){ASKING}, CLOSED);
}

void threads_resume(void) {
    asking = false;
    door = OPEN;
}

void threads_forget(void) {
    memset(threads, 0, sizeof threads);
    memset(&others, 0, sizeof others);
    own = NULL;
    newcomer_at = 0;
    workers = 0;
    door = OPEN;
}
