#include "callbacks.h"

#include <cupti.h>
#include <stdatomic.h>

#include "base/plan.h"
#include "base/util.h"
#include "graphs.h"
#include "journal/journal.h"
#include "release.h"
#include "threads.h"
#include "torch_profiler.h"

enum { MAX_CALLBACKS = 2048, NAMED_BY_EVERY_CUPTI = CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz };

/* Each cuptiFinalize leaks 0.63 MB of GPU memory, so these take under 64 MB. */
enum { MOST_FINALIZATIONS = 100 };

static uint8_t roles[MAX_CALLBACKS];
static CUpti_SubscriberHandle subscriber;
static CUpti_CallbackFunc receiver;
static bool taken;
static atomic_bool resting;
static enum code_shown showing;
static unsigned finalizations, rests;
static _Atomic uint32_t earlier_calls, latest_call; /* each subscription numbers its own from 1 */
static atomic_bool watching;
static _Thread_local bool in_watched_call;

static atomic_int launches_under_way, copies_under_way;
static _Thread_local bool launching, copying;

/* A CUPTI newer than the driver names calls that it then refuses, as the driver lacks them. */
static CUptiResult enable_roles(enum role first, enum role last) {
    CUptiResult result = CUPTI_SUCCESS;
    bool any = false;
    for (CUpti_CallbackId id = 0; id < MAX_CALLBACKS; id++) {
        if (roles[id] < first || roles[id] > last)
            continue;
        result = cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
        if (result && result != CUPTI_ERROR_INVALID_PARAMETER)
            return result;
        any |= !result;
    }
    return any ? CUPTI_SUCCESS : result;
}

/* With a name missing, work would go unseen and count as none. */
static CUptiResult assign_roles(void) {
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++) {
        const char *name = NULL;
        const CUptiResult result = cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name);
        const bool unused = result == CUPTI_ERROR_INVALID_PARAMETER || id > NAMED_BY_EVERY_CUPTI;
        if (result && (!unused || id == CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel))
            return result;
        roles[id] = result || !name ? NONE : role_of(name);
        if (roles[id] == END_CONTEXT && !release.flush_only_in_api_calls)
            roles[id] = NONE;
    }
    return CUPTI_SUCCESS;
}

static CUptiResult enable_resource(CUpti_CallbackId id) {
    return cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
}

/* No call's callback is ever turned off, as CUPTI then fails silently. See docs/vendor.md. Only
 * counters need to see launches at rest, since a new kernel changes what the counts stand for. */
static CUptiResult enable_for_rest(void) {
    cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    CUptiResult result = enable_roles(NONE + 1, plan.watching ? OTHER_KERNEL : KERNEL - 1);
    result = result ?: enable_roles(OTHER_KERNEL + 1, plan.slicing ? ALLOCATION : WAIT);
    if (!result && (plan.lines || plan.matrices || plan.opcodes))
        result = enable_resource(CUPTI_CBID_RESOURCE_MODULE_LOADED);
    result = result ?: enable_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
    return result ?: enable_resource(CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
}

static CUptiResult enable_launches(void) {
    return plan.watching ? CUPTI_SUCCESS : enable_roles(KERNEL, OTHER_KERNEL);
}

static CUptiResult enable_all(void) {
    CUptiResult result = enable_for_rest() ?: enable_launches();
    if (!result && (plan.opcodes || (plan.lines && plan.late)))
        result = enable_resource(CUPTI_CBID_RESOURCE_MODULE_PROFILED);
    return result;
}

/* PyTorch's own threads spin for a while after their work. */
static bool finalize_after_torch_profiler(void) {
    if (!plan.late || !torch_profiler_is_off() || !callbacks_may_let_go())
        return false;
    for (int tries = 0; !threads_all_asleep(); sleep_ns(5 * MILLISECOND))
        if (++tries == 60)
            return false;
    const bool finalized = callbacks_finalize();
    release_identify();
    return finalized;
}

/* torch.profiler leaves its subscription or its clock behind, and only finalizing ends those. */
static CUptiResult subscribe_in_turn(void) {
    if (release.foreign_clock)
        finalize_after_torch_profiler();
    const CUptiResult result = cupti.Subscribe(&subscriber, receiver, NULL);
    const bool refused = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return refused && finalize_after_torch_profiler() ? cupti.Subscribe(&subscriber, receiver, NULL)
                                                      : result;
}

bool callbacks_subscribe(CUpti_CallbackFunc callback) {
    const char *const missing = vendor_load();
    if (missing) {
        journal_note(NOTE_HOOKS_FAILED, 0, 0, missing);
        return false;
    }
    release_identify();
    receiver = callback;
    CUptiResult result = assign_roles();
    if (result) {
        journal_note(NOTE_HOOKS_FAILED, 0, result, "cuptiGetCallbackName");
    } else if ((result = subscribe_in_turn())) {
        taken = plan.captures_told && result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
        journal_note(taken ? NOTE_NO_CALLBACKS : NOTE_HOOKS_FAILED, 0, result, "cuptiSubscribe");
    } else if ((result = enable_all())) {
        journal_note(NOTE_HOOKS_FAILED, 0, result, "cuptiEnableCallback");
        cupti.Unsubscribe(subscriber);
    }
    subscriber = result ? NULL : subscriber;
    watching = !result;
    resting = false;
    showing = ALL_CODE;
    return !result;
}

/* Without callbacks a marker could break a capture, so nothing more is measured. */
static void give_up(CUptiResult result, const char *call) {
    vendor_abandon();
    journal_note(NOTE_HOOKS_FAILED, 0, result, call);
}

bool callbacks_may_let_go(void) {
    static bool has_graphs;
    if (has_graphs || vendor_abandoned() || (finalizations >= MOST_FINALIZATIONS && !plan.restless))
        return false;
    const int made = graphs_made();
    has_graphs = made > 0;
    return !made;
}

bool callbacks_finalize(void) {
    if (cupti.Finalize() != CUPTI_SUCCESS)
        return false;
    finalizations++;
    subscriber = NULL;
    earlier_calls += latest_call + (1 << 16); /* it numbers calls that we do not see, too */
    launches_under_way = copies_under_way = 0;
    latest_call = 0;
    return true;
}

#define TWICE(call) ((call) ? (call) : CUPTI_SUCCESS)

static CUptiResult subscribe_for_rest(void) {
    const CUptiResult result =
        subscriber ? CUPTI_SUCCESS : cupti.Subscribe(&subscriber, receiver, NULL);
    subscriber = result ? NULL : subscriber;
    return result ?: enable_for_rest();
}

/* The marker waits a second for a new subscription, as no event is safe without one. */
bool callbacks_let_go(void) {
    if (!callbacks_finalize())
        return false;
    CUptiResult result = subscribe_for_rest();
    for (int64_t wait = MILLISECOND; result && wait < SECOND; wait *= 2) {
        sleep_ns(wait);
        result = subscribe_for_rest();
    }
    if (result)
        give_up(result, subscriber ? "cuptiEnableCallback" : "cuptiSubscribe");
    rests++;
    showing = NO_CODE;
    resting = !result;
    return !result;
}

bool callbacks_resting(void) {
    return resting;
}

void callbacks_wake(void) {
    if (!resting)
        return;
    resting = false;
    const CUptiResult result = TWICE(enable_launches());
    if (result && !vendor_abandoned())
        give_up(result, "cuptiEnableCallback");
}

void callbacks_show_code(enum code_shown wanted) {
    if (wanted)
        callbacks_wake();
    if (showing == ALL_CODE || showing == wanted || !plan.opcodes)
        return;
    const CUptiResult result =
        TWICE(cupti.EnableCallback(wanted != NO_CODE, subscriber, CUPTI_CB_DOMAIN_RESOURCE,
                                   CUPTI_CBID_RESOURCE_MODULE_PROFILED));
    showing = result ? showing : wanted;
}

unsigned callbacks_finalizations(void) {
    return finalizations;
}

unsigned callbacks_take_rests(void) {
    const unsigned count = rests;
    rests = 0;
    return count;
}

uint32_t callbacks_call_number(uint32_t correlation) {
    if (correlation > latest_call)
        latest_call = correlation;
    return earlier_calls + correlation;
}

bool callbacks_subscribed(void) {
    return subscriber;
}

bool callbacks_taken(void) {
    return taken;
}

enum role callbacks_role(CUpti_CallbackId id) {
    return id < MAX_CALLBACKS ? roles[id] : NONE;
}

void callbacks_watch_work(bool watch) {
    watching = watch;
    if (watch)
        callbacks_wake();
}

/* A copy or a wait can last for all of a slice, so it must be seen even if it begins before one. */
bool callbacks_wanted(enum role role, bool entering) {
    if (role < KERNEL || role > (plan.slicing ? OTHER_KERNEL : WAIT))
        return true;
    if (entering)
        in_watched_call = watching;
    return in_watched_call;
}

void callbacks_launch_begins(void) {
    launching = true;
    launches_under_way++;
}

void callbacks_launch_ended(void) {
    if (launching)
        launches_under_way--;
    if (copying)
        copies_under_way--;
    launching = copying = false;
}

void callbacks_copy_begins(void) {
    copying = true;
    copies_under_way++;
}

bool callbacks_copying(void) {
    return copies_under_way > 0;
}

bool callbacks_launching(void) {
    return launches_under_way > 0;
}

void callbacks_await_launches(void) {
    for (int waited = 0; launches_under_way > 0 && waited < 20000; waited++)
        sleep_ns(MILLISECOND / 20);
}

void callbacks_unsubscribe(void) {
    if (subscriber)
        cupti.Unsubscribe(subscriber);
    subscriber = NULL;
    taken = false;
    resting = false;
    launches_under_way = copies_under_way = 0;
}
