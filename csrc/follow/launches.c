#include "launches.h"

#include <math.h>

#include "base/plan.h"
#include "base/util.h"
#include "core/process.h"
#include "core/regions.h"
#include "cuda/callbacks.h"
#include "cuda/release.h"
#include "implicit.h"
#include "rest.h"
#include "sources/cubins.h"
#include "sources/sampler.h"
#include "sources/trace.h"

/* Of the budget. Markers, callbacks and the power that running counters draw need the rest. */
#define RANGES_SHARE 0.5
#define MIXES_SHARE 0.1
#define RANGES_ALLOWANCE (10 * MILLISECOND)
#define MIXES_ALLOWANCE MILLISECOND
/* Counting its instructions slows a kernel by how fast it issues them: on an H200, a triad 23
 * times and a dense loop 400 times. Until a kernel has been patched, it is priced as a dense one.
 */
enum { DENSE_SLOWDOWN = 400, LIGHT_SLOWDOWN = 40 };
/* A timed launch takes two events. Only so many are outside the budget, besides kernels' first. */
enum { TIMING_COST = 4000, FREE_TIMINGS = 3000 };
/* The analysis can use samples only up to the end of the latest span. */
#define LONGEST_SPAN (250 * MILLISECOND)

static void end_timing(struct launches *l) {
    struct kernel *const kernel = l->chosen.kernel;
    callbacks_await_launches();
    if (l->track.sampled)
        clock_time_launch(l->track.clock, kernel->loaded_at, l->chosen.size, &kernel->longest);
    track_cut(&l->track, 0);
    l->track.flags &= ~SPAN_TIMED;
}

/* Ends the timing or the window of the chosen launch, if there is one. */
static void end_chosen(struct launches *l, bool firmly) {
    if (l->track.flags & SPAN_TIMED)
        end_timing(l);
    if (!l->window.open || !window_close(&l->window, &l->track, firmly) || !l->chosen.stratum)
        return;
    draws_charge(&l->draws, l->chosen.stratum, l->chosen.pass, l->window.cost,
                 l->window.change_cost);
}

static void begin_timing(struct launches *l) {
    callbacks_await_launches();
    track_cut(&l->track, 0);
    l->track.flags |= SPAN_TIMED;
    l->track.subject = l->track.recorded + 1;
}

/* Carries a draw out, and returns the launch's flags for that. */
static uint16_t begin_chosen(struct launches *l, struct draw draw, const struct work *work,
                             struct stratum *stratum) {
    const bool opens = draw.pass >= 0 && window_drain(&l->window, &l->track) &&
                       window_open(&l->window, &l->track, draw.pass);
    if (!opens && !draw.timed)
        return 0;
    if (opens) {
        work->kernel->patched_size = work->size;
    } else {
        work->kernel->largest_timed = fmax(work->kernel->largest_timed, work->size);
        begin_timing(l);
    }
    l->chosen = (__typeof__(l->chosen)){work->kernel, work->size,     stratum,
                                        draw.pass,    pthread_self(), now_ns()};
    return opens ? LAUNCH_COUNTED | LAUNCH_OPENS : LAUNCH_TIMED;
}

/* Patched kernels do not run from a graph, and launching one in such a window breaks CUPTI. */
static uint64_t barred_passes(uint16_t flags) {
    return flags & LAUNCH_PEER                     ? UINT64_MAX
           : flags & LAUNCH_GRAPH && plan.patching ? ~plan.graph_passes
                                                   : 0;
}

static bool may_count(struct launches *l) {
    if (!window_usable(&l->window, &l->track))
        return false;
    if (l->window.failed)
        table_clear(&l->draws.strata);
    l->window.failed = false;
    return true;
}

/* A stratum is one kernel or kind of copy in one set of open regions, within a factor 2 in size. */
static struct draw draw_range(struct launches *l, const struct work *work,
                              struct stratum **stratum) {
    const uint64_t barred = barred_passes(work->flags);
    if (plan.everything)
        return (struct draw){.pass = barred & 1 ? -1 : 0, .odds = 1};
    window_save(&l->window, &l->track);
    const uint64_t size_class = __builtin_clzll(work->size | 1);
    if (!(*stratum =
              draws_stratum(&l->draws, mix(mix(regions.set, work->kernel->key), size_class))))
        return (struct draw){.pass = -1};
    if (l->window.counters)
        l->draws.passes = counters_passes(l->window.counters);
    return draws_next(&l->draws, *stratum, barred, window_pass(&l->window), now_ns());
}

static void count_in_range(struct launches *l, const struct work *work) {
    struct kernel *const kernel = work->kernel;
    struct stratum *stratum = NULL;
    struct draw draw = {.pass = -1};
    uint16_t flags = l->window.open ? LAUNCH_COUNTED : 0;
    if (may_count(l)) {
        draw = draw_range(l, work, &stratum);
        flags = begin_chosen(l, draw, work, stratum);
    }
    track_record(&l->track, kernel->symbol, work->flags | flags, work->size, draw.odds);
}

/* In a program that numbers or resets its regions, every launch is the first in its regions. */
static bool may_time_again(struct launches *l) {
    const double earned = l->draws.share * (now_ns() - l->attached_at) / TIMING_COST;
    const bool may = l->timed_again < FREE_TIMINGS + earned;
    l->timed_again += may;
    return may;
}

/* A launch whose arguments may ask for far more work than the timed one's has no known price. So it
 * is timed in place of being patched, and then prices the later ones. */
static struct draw unless_grown(struct draw patch, const struct work *work, struct stratum *s) {
    struct kernel *const kernel = work->kernel;
    const struct argument_sizes sizes = arguments_measure(work->function, work->arguments);
    if (!arguments_outgrow(&kernel->timed_arguments, &sizes, s->launches))
        return patch;
    kernel->longest_before = fmax(kernel->longest_before, kernel->longest.duration);
    kernel->longest.duration = 0;
    s->cost = 0;
    return (struct draw){.pass = -1, .timed = true};
}

/* A larger grid has its own price, until its window has shown the true one. */
static int64_t price_of_size(const struct kernel *kernel, const struct stratum *s, double size) {
    const double growth = size / fmax(kernel->longest.size, 1);
    const double unpatched = growth * kernel->longest.duration;
    const double price =
        s->tried ? fmax(s->cost * size / fmax(kernel->patched_size, 1), LIGHT_SLOWDOWN * unpatched)
                 : DENSE_SLOWDOWN * unpatched;
    return fmin(fmax(s->cost, price), 0x1p56);
}

/* A kernel's first launch shows its code and its length, and so whether its mix of instructions
 * matters and what counting them will cost. A matrix product's flops follow from its opcodes.
 * The `novel` launch is always left unpatched, so that its regions can have a true time for it. */
static struct draw draw_mix(struct launches *l, const struct work *work, bool novel,
                            struct stratum **stratum) {
    struct kernel *const kernel = work->kernel;
    const struct draw none = {.pass = -1};
    if (!plan.mixes || !may_count(l) || work->flags != LAUNCH_KERNEL || work->cooperative ||
        (kernel->loaded_at && !kernel->has_flops) ||
        !instructions_can_be_counted(l->track.gpu, l->track.context))
        return none;
    if (!kernel->loaded_at && novel)
        kernel->timed_arguments = arguments_measure(work->function, work->arguments);
    if (novel)
        return (struct draw){.pass = -1, .timed = !kernel->loaded_at || may_time_again(l)};
    if (!kernel->has_flops || !(*stratum = draws_stratum(&l->draws, kernel->key)))
        return none;
    struct stratum *const s = *stratum;
    if (!s->cost) {
        s->sampled |= kernel->has_tensor;
        if (!kernel->longest.duration && (s->sampled || !window_drain(&l->window, &l->track)))
            return none;
        s->cost = DENSE_SLOWDOWN * fmax(kernel->longest.duration, kernel->longest_before);
    }
    const int64_t usual = s->cost;
    s->cost = price_of_size(kernel, s, work->size);
    l->draws.resting = l->slices.probing && !slices_in_probe(&l->slices);
    l->draws.unseen = slices_in_probe(&l->slices) ? l->slices.one_in - 1 : 0;
    const struct draw draw = draws_next(&l->draws, s, 0, 0, now_ns());
    l->window.expected = s->cost;
    s->cost = usual;
    if (draw.pass >= 0)
        return unless_grown(draw, work, s);
    /* The price of a far larger grid is a guess, which a timing replaces. */
    return (struct draw){.pass = -1,
                         .timed = !s->sampled && work->size > 2 * kernel->largest_timed};
}

/* The sampler, or NVML's utilisation, counts everything. */
static bool counted_from_outside(const struct launches *l) {
    return l->track.sampled || (plan.opcodes && !plan.sampling);
}

/* What is left to learn then is which kernels did that work. */
static void describe_to_sampler(struct launches *l, const struct work *work) {
    struct kernel *const kernel = work->kernel;
    if (!plan.opcodes || !(work->flags & (LAUNCH_KERNEL | LAUNCH_GRAPH)))
        return;
    const struct member member = members_add(&l->members, kernel->key);
    const bool novel = member.novel;
    const bool needs_cubin = novel && !kernel->loaded_at;
    if (novel)
        rest_postpone();
    if (needs_cubin)
        cubins_await(kernel, work->flags & LAUNCH_KERNEL ? work->name : NULL);
    if (release.cubins_need_trace)
        trace_want(l->track.gpu, FOR_CUBIN, needs_cubin);
    struct stratum *stratum = NULL;
    const struct draw draw = draw_mix(l, work, novel, &stratum);
    if (draw.pass >= 0 && work->listed && !implicit_in_launch()) /* it will not be traced */
        implicit_begin_launch(work->name, l->track.gpu);
    const uint16_t flags = begin_chosen(l, draw, work, stratum) | needs_cubin * LAUNCH_LOADS;
    if (novel || flags)
        track_record(&l->track, kernel->symbol, work->flags | flags, kernel->cubin, draw.odds);
    if (l->window.open)
        return;
    if (regions.open && (!member.sole || work->flags & LAUNCH_GRAPH))
        bursts_launch(&l->bursts, &l->track, &l->slices, work, novel);
    else
        bursts_skip(&l->track, SPAN_SOLE);
}

static void cut_if_long(struct track *track) {
    if (track_is_full(track) ||
        (track->sampled && track->launches && now_ns() - track->last_cut > LONGEST_SPAN))
        track_cut(track, 0);
}

void launches_enter(struct launches *l, const struct work *work) {
    struct track *const track = &l->track;
    window_host_arrives(&l->window, track, !work);
    cubins_save_backlog();
    track->host_waited |= !work || !work->flags; /* a copy may block */
    if (!work)
        return;
    const bool barred = barred_passes(work->flags) & UINT64_C(1) << window_pass(&l->window);
    track->saw_peer |= work->flags & LAUNCH_PEER;
    if (work->flags & (LAUNCH_KERNEL | LAUNCH_GRAPH))
        window_wait_longer(&l->window, track);
    if (!plan.everything || barred)
        end_chosen(l, work->flags & LAUNCH_GRAPH && track->flags & SPAN_PATCHED);
    cut_if_long(track);
    if (counted_from_outside(l))
        describe_to_sampler(l, work);
    else if (plan.counting && regions.open)
        count_in_range(l, work);
    track->launches++;
    track->has_copy |= work->large_copy;
    if (work->blocks && !(track->flags & SPAN_TIMED))
        rest_admit(track, work);
}

/* Under --replay a window lasts to the next marker. */
void launches_leave(struct launches *l) {
    const bool chosen = l->window.open || l->track.flags & SPAN_TIMED;
    if (chosen && !plan.everything && pthread_equal(l->chosen.thread, pthread_self())) {
        if (l->track.flags & SPAN_PATCHED && l->chosen.called_at) /* the call does the patching */
            window_delayed_host(&l->track, l->chosen.called_at, DELAY_COUNTING);
        l->chosen.called_at = 0;
        end_chosen(l, false);
    }
    window_host_returns(&l->window);
}

/* A cut must not split the span of a chosen launch, or pass a launch on its way to the queue. A
 * random slice has all of a copy or none. */
int64_t launches_advance(struct launches *l, bool in_region, bool always) {
    in_region |= always;
    always |= implicit_wants_launches();
    if (l->window.open || l->track.flags & SPAN_TIMED || callbacks_launching() ||
        (callbacks_copying() && !always))
        return now_ns() + SLICE_LENGTH / 8;
    if (callbacks_resting()) /* launches that pass do not see to it */
        cut_if_long(&l->track);
    const int64_t due = slices_advance(&l->slices, &l->track, in_region && trace_usable(), always);
    if (l->track.in_slice)
        callbacks_watch_work(true);
    return due;
}

bool launches_trace_suffices(const struct launches *l) {
    return l->track.in_slice && trace_running() && (l->track.sampled || !plan.counting);
}

void launches_mark(struct launches *l, bool capturing, bool may_share) {
    struct track *const track = &l->track;
    const uint16_t flags = SPAN_LAST | (track->host_waited ? SPAN_WAITED : 0);
    window_host_arrives(&l->window, track, false);
    cubins_save_backlog();
    track->launches += callbacks_taken(); /* any span may have work */
    if (capturing) {
        if (regions.open)
            track_journal_untimed(track, SPAN_CAPTURE | SPAN_LAST);
    } else {
        end_chosen(l, false);
        if (!may_share || track->launches || track->host_waited ||
            !clock_share_tick(track->clock, track_span(track, SPAN_LAST)))
            track_cut(track, flags);
    }
    track->host_waited = false;
    window_host_returns(&l->window);
}

bool launches_can_rest(const struct launches *l) {
    return (!plan.watching || counted_from_outside(l)) && !l->window.open && !l->track.in_slice &&
           !(l->track.flags & SPAN_TIMED) && !clock_failing(l->track.clock);
}

bool launches_drain_until(struct launches *l, int64_t deadline) {
    const int64_t began = now_ns();
    bool idle = false;
    track_cut(&l->track, 0);
    for (bool late = false; !idle && !late;) {
        late = now_ns() > deadline;
        idle = clock_reaches(l->track.clock, clock_ticks(l->track.clock), 0);
    }
    window_delayed_host(&l->track, began, DELAY_WAITING);
    return idle && clock_last_event(l->track.clock);
}

void launches_held(struct launches *l, int64_t since, bool let_go, bool may_have_work) {
    l->track.flags &= ~SPAN_TRACED;
    l->track.launches += may_have_work;
    track_cut(&l->track, may_have_work ? 0 : SPAN_PAUSE);
    window_delayed_host(&l->track, since, DELAY_COUNTING);
    if (may_have_work)
        window_delayed_host(&l->track, since, DELAY_GPU);
    l->window.lead = 0;
    l->bursts.left = 0;
    l->slices.tracing &= trace_running();
    if (let_go)
        slices_let_go(&l->slices);
}

void launches_pause(struct launches *l, struct pause *pause) {
    pause_gpu(pause, l->track.context, &l->pause_stream, l->track.clock,
              track_span(&l->track, SPAN_PAUSE));
}

void launches_before_graph(struct launches *l) {
    if (l->track.sampled)
        end_chosen(l, true);
}

void launches_capture_begins(struct launches *l) {
    end_chosen(l, true);
    track_cut(&l->track, 0);
    if (counted_from_outside(l))
        bursts_skip(&l->track, 0);
}

void launches_capture_ended(struct launches *l) {
    track_cut(&l->track, SPAN_CAPTURE);
}

/* CUPTI's set-up for counting instructions takes 0.1 s, in which the sampler is starting too. */
static bool await_sampler(struct launches *l, const char *uuid) {
    const int64_t began = now_ns();
    sampler_request(uuid);
    window_init(&l->window, l->track.gpu, true);
    if (plan.mixes && instructions_can_be_counted(l->track.gpu, l->track.context))
        instructions_open(&l->window.instructions, &l->window.fault, l->track.context);
    const bool sampled = sampler_await(uuid);
    journal_note(NOTE_SAMPLED, l->track.gpu, sampled, "");
    window_delayed_host(&l->track, began, DELAY_COUNTING);
    return sampled;
}

static void journal_limits(int gpu) {
    struct limits_record limits = {.kind = RECORD_LIMITS, .gpu = gpu};
    int major = 0;
#define ASK(field, name) driver.DeviceGetAttribute((int *)&field, CU_DEVICE_ATTRIBUTE_##name, gpu)
    const bool failed = ASK(major, COMPUTE_CAPABILITY_MAJOR) ||
                        ASK(limits.sms, MULTIPROCESSOR_COUNT) ||
                        ASK(limits.threads, MAX_THREADS_PER_MULTIPROCESSOR) ||
                        ASK(limits.blocks, MAX_BLOCKS_PER_MULTIPROCESSOR) ||
                        ASK(limits.registers, MAX_REGISTERS_PER_MULTIPROCESSOR) ||
                        ASK(limits.shared, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) ||
                        ASK(limits.reserved, RESERVED_SHARED_MEMORY_PER_BLOCK);
    limits.major = major;
    if (!failed)
        journal_write(&limits);
}

void launches_attach(struct launches *l, int gpu, CUcontext context, const char *uuid) {
    process_introduce();
    *l =
        (struct launches){.track = {.gpu = gpu, .context = context, .recorded = l->track.recorded}};
    const bool sampled = l->track.sampled = plan.sampling && await_sampler(l, uuid);
    if (!sampled)
        window_init(&l->window, gpu, false);
    l->draws =
        (struct draws){.share = plan.budget_ppm * 1e-6 * (sampled ? MIXES_SHARE : RANGES_SHARE),
                       .allowance = sampled ? MIXES_ALLOWANCE : RANGES_ALLOWANCE,
                       .passes = sampled,
                       .first_is_warm_up = !sampled,
                       .renews = !sampled,
                       .timed_launch = !sampled && plan.patching ? 2 : 0,
                       .random = plan_seed(mix(now_ns(), gpu))};
    bursts_begin(&l->bursts);
    slices_begin(&l->slices);
    if (plan.slicing)
        journal_limits(gpu);
    l->track.clock = clock_open(gpu, context);
    if (l->track.clock && plan.lines) {
        const int64_t began = now_ns();
        instructions_give_way(gpu);
        l->pc_samples = pc_samples_open(gpu, context);
        window_delayed_host(&l->track, began, DELAY_COUNTING);
    }
    if (l->track.clock)
        clock_tick(l->track.clock, (struct span_record){0});
    l->attached_at = l->track.last_cut = now_ns();
}

bool launches_finish_within(struct launches *l, int64_t timeout) {
    track_cut(&l->track, 0);
    return clock_reaches(l->track.clock, clock_ticks(l->track.clock), timeout);
}

/* If the GPU never finishes, the profiler is abandoned: stopping it would hang the program. */
bool launches_detach(struct launches *l, bool capturing) {
    struct track *const track = &l->track;
    if (!capturing)
        track_cut(track, 0);
    const bool idle = !capturing && clock_settle(track->clock);
    l->window.open &= idle;
    launches_mark(l, capturing, false);
    trace_want(track->gpu, FOR_BURST, false);
    trace_want(track->gpu, FOR_SLICE, false);
    trace_want(track->gpu, FOR_CUBIN, false);
    if (idle) {
        clock_settle(track->clock);
        window_shut_down(&l->window, track);
        if (l->pause_stream)
            driver.StreamDestroy(l->pause_stream);
    }
    pc_samples_close(l->pc_samples, idle);
    trace_finish(idle);
    clock_close(track->clock);
    table_clear(&l->draws.strata);
    table_clear(&l->members.table);
    track->clock = NULL;
    return idle;
}
