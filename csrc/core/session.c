#include "session.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

atomic_bool session_active;

static void (*drain_gpus)(void);
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local struct {
    bool inside;
    int error, cancel_state;
} thread;

void session_lock(void) {
    thread.inside = true;
    thread.error = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &thread.cancel_state);
    pthread_mutex_lock(&lock);
}

void session_leave(void) {
    pthread_mutex_unlock(&lock);
    pthread_setcancelstate(thread.cancel_state, NULL);
    errno = thread.error;
    thread.inside = false;
}

bool session_enter(void) {
    if (thread.inside)
        return false;
    session_lock();
    if (session_active)
        return true;
    session_leave();
    return false;
}

void session_hide_thread(void) {
    thread.inside = true;
}

void session_on_exit(void (*drain)(void)) {
    drain_gpus = drain;
}

void session_drain_at_exit(void) {
    atexit(drain_gpus);
}

void session_forget(void) {
    pthread_mutex_init(&lock, NULL);
}

void *session_first_copy(const char *function) {
    void *const first = dlopen("libperfctr.so", RTLD_LAZY | RTLD_NOLOAD);
    return first ? dlsym(first, function) : NULL;
}
