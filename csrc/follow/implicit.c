#include "implicit.h"

#include "base/plan.h"
#include "core/regions.h"
#include "cuda/callbacks.h"
#include "journal/journal.h"

static struct implicit {
    struct region *whole_run, *launch;
    uint64_t listed, launches;
    bool marked, said_limit;
} state;

static _Thread_local uint64_t own_launch;

void implicit_begin_run(void) {
    if (plan.whole_run && !state.marked && !state.whole_run)
        regions_mark(state.whole_run = names_whole_run(), true);
}

static void stop(struct region **region) {
    regions_mark(*region, false);
    *region = NULL;
}

bool implicit_marker_hit(void) {
    state.marked = true;
    if (!state.whole_run)
        return false;
    stop(&state.whole_run);
    return true;
}

bool implicit_wants_launches(void) {
    return (plan.kernels || state.whole_run) && !state.said_limit;
}

bool implicit_lists_launch(void) {
    if (!implicit_wants_launches() || !regions.open)
        return false;
    if (state.listed++ == plan.most_launches)
        journal_note_once(&state.said_limit, NOTE_TOO_MANY_LAUNCHES, plan.most_launches);
    return !state.said_limit;
}

void implicit_begin_launch(const char *symbol, int gpu) {
    if (state.launch) {
        callbacks_await_launches();
        stop(&state.launch);
    }
    if (!regions.open)
        return;
    own_launch = ++state.launches;
    regions_mark(state.launch = names_kernel(symbol, gpu, regions_enclosing()), true);
}

void implicit_end_launch(void) {
    if (implicit_in_launch())
        stop(&state.launch);
}

bool implicit_in_launch(void) {
    return state.launch && own_launch == state.launches;
}

void implicit_forget(void) {
    state = (struct implicit){0};
}
