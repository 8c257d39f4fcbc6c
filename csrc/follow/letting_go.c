#include "letting_go.h"

#include "base/plan.h"
#include "core/session.h"
#include "cuda/callbacks.h"
#include "cuda/graphs.h"
#include "cuda/threads.h"
#include "rest.h"
#include "sources/trace.h"

/* A GPU with more work queued than this is not waiting for launches, so they cost nothing. */
#define LONGEST_DRAIN (10 * MILLISECOND)
/* Other threads must have made no call for this long. */
#define QUIET_TIME MILLISECOND

/* The captures that began unseen. A thread that is awake may be in the middle of beginning one. */
static int captures_begun(void) {
    const int64_t deadline = now_ns() + LETTING_GO;
    while (!threads_all_asleep() && now_ns() < deadline)
        sleep_ns(QUIET_TIME);
    const int made = graphs_made();
    return made < 0 ? 1 : made; /* if in doubt, markers must record no event */
}

struct unseen let_go_to_rest(struct launches *const gpus[], int count) {
    const int64_t began = now_ns();
    bool idle = true;
    threads_ask();
    for (int i = 0; idle && i < count; i++)
        idle = launches_drain_until(gpus[i], began + LONGEST_DRAIN);
    const int64_t drained = now_ns();
    if (idle && drained < began + QUIET_TIME)
        sleep_ns(began + QUIET_TIME - drained);
    const bool ready = idle && trace_let_go();
    const int64_t worked = threads_time_of_workers();
    const bool agreed = ready && threads_agree(), resting = agreed && callbacks_let_go();
    threads_resume();
    const bool concurrent = agreed && threads_time_of_workers() != worked;
    /* Launches that are not watched do not wait for the session lock. */
    const bool may_have_work = concurrent || (!agreed && !plan.watching);
    const int captures = resting ? captures_begun() : 0;
    for (int i = 0; idle && !captures && i < count; i++)
        launches_held(gpus[i], drained, resting, may_have_work);
    rest_tried(resting);
    if (resting)
        session_drain_at_exit();
    return (struct unseen){concurrent, captures};
}

void let_go_for_good(void) {
    threads_ask();
    sleep_ns(QUIET_TIME);
    if (trace_let_go() && threads_agree())
        callbacks_finalize();
    threads_resume();
}
