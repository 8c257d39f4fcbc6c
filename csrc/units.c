#include "units.h"

#include "hooks.h"
#include "implicit.h"
#include "journal.h"
#include "plan.h"
#include "regions.h"
#include "util.h"

static struct record span(const struct units *u, uint16_t flags, bool of_unit) {
    return (struct record){.kind = regions.open ? RECORD_SPAN : 0,
                           .gpu = u->window.gpu,
                           .flags = flags,
                           .id = of_unit ? u->serial : 0,
                           .a = regions.marks};
}

/* Opens the unit's window, or stops the profiler. Either waits for the GPU. */
static void interrupt(struct units *u) {
    if (!peers_finished(&u->peers, u->clock, u->window.gpu)) {
        u->unit.choice = (struct choice){.pass = -1, .timed = true};
        return;
    }
    if (u->unit.choice.rest) {
        window_rest(&u->window, u->clock, u->unit.choice.rest);
        schedule_rested(&u->schedule, u->unit.choice.rest, u->window.bill);
        u->unit.flags |= UNIT_REST | UNIT_COLD;
    } else if (window_open(&u->window, u->clock, u->unit.choice, u->serial)) {
        u->unit.flags |= UNIT_COUNTED;
        u->schedule.passes = counters_passes(u->window.counters);
        u->schedule.patching = counters_patching(u->window.counters);
        u->schedule.harmless = u->schedule.passes == 1 && !plan.patching && !plan.sampling_power;
    }
    clock_tick(u->clock, span(u, SPAN_PAUSE, true));
}

static void stop_counting(struct units *u, uint16_t flags) {
    struct unit *unit = &u->unit;
    hooks_await_launches();
    unit->idle += now_ns() - u->host_since;
    clock_tick(u->clock, span(u, 0, true));
    window_close(&u->window, u->clock, unit->launches);
    clock_tick(u->clock, span(u, flags | SPAN_PAUSE, true));
    u->host_since = now_ns();
    if (unit->kind)
        schedule_charge(&u->schedule, unit->kind, unit->choice, u->window.bill);
}

/* Ends the open unit, if any. With `tick`, also the span, which gets `flags`. */
static void end_unit(struct units *u, bool tick, uint16_t flags) {
    const struct unit *unit = &u->unit;
    if (unit->flags & UNIT_COUNTED)
        stop_counting(u, flags);
    else if (tick)
        clock_tick(u->clock, span(u, flags, unit->launches));
    if (!unit->launches)
        return;
    journal_write((struct record){.kind = RECORD_UNIT,
                                  .gpu = u->window.gpu,
                                  .flags = unit->flags,
                                  .id = unit->launches,
                                  .a = regions.marks,
                                  .b = unit->signature << 32 | (uint32_t)unit->shape,
                                  .c = u->visit.signature << 32 | (uint32_t)(unit->idle / 1000)});
    if (unit->kind && u->visit.cut) {
        schedule_ran(&u->schedule, unit->kind, unit->shape);
        if (rhythm_surprised(unit->forecast, unit->shape))
            schedule_strayed(unit->kind, unit->choice);
    }
    u->cold = unit->flags & UNIT_COUNTED;
    u->visit.last_shape = unit->shape;
    u->unit = (struct unit){0};
}

/* Patched kernels do not run from a graph, and launching one in such a window breaks CUPTI. */
static uint64_t barred_passes(uint16_t flags) {
    return flags & UNIT_PEER                     ? UINT64_MAX
           : flags & UNIT_GRAPH && plan.patching ? ~plan.graph_passes
                                                 : 0;
}

static struct unit choose_unit(struct units *u, const struct work *work) {
    const uint64_t barred = barred_passes(work->flags);
    if (!plan.counting || u->window.refused || barred == UINT64_MAX)
        return (struct unit){.choice = {.pass = -1, .timed = !u->window.refused}};
    if (plan.everything)
        return (struct unit){.choice = {.pass = 0}};
    const uint64_t before = u->unit.launches ? u->unit.shape : u->visit.last_shape;
    const uint64_t key = mix(mix(regions.set, before), work->function);
    const bool single = implicit_in_launch();
    struct kind *kind = single ? schedule_sized_kind(&u->schedule, key, work->geometry)
                               : schedule_kind(&u->schedule, key);
    const struct forecast forecast = rhythm_next(&kind->rhythm);
    if (forecast.trusted)
        kind = schedule_kind(&u->schedule, mix(key, forecast.shape));
    const struct offer offer = {.kind = kind,
                                .size = work->geometry,
                                .opening = !u->visit.launches,
                                .single = single,
                                .due = window_due(&u->window),
                                .cold = u->cold && !u->unit.launches};
    kind->barred = barred;
    return (struct unit){
        .kind = kind,
        .forecast = forecast,
        .choice = schedule_choose(&u->schedule, offer, window_pass(&u->window), now_ns())};
}

static void begin_unit(struct units *u, const struct work *work) {
    /* The choice must know the cost of the window before, so that one is closed first. */
    if (u->unit.flags & UNIT_COUNTED)
        end_unit(u, true, 0);
    const struct unit next = choose_unit(u, work);
    const bool waits = next.choice.pass >= 0 || next.choice.rest, opening = !u->visit.launches;
    if (waits)
        hooks_await_launches();
    if (u->unit.launches)
        end_unit(u, waits || next.choice.timed || u->unit.choice.timed, 0);
    if (opening) {
        u->visit.kind = next.kind;
        u->visit.choice = next.choice;
        u->visit.forecast = next.forecast;
    }
    u->visit.cut = !opening;

    u->serial++;
    u->unit = next;
    u->unit.flags = u->cold ? UNIT_COLD : 0;
    if (waits && opening)
        clock_tick(u->clock, span(u, SPAN_LEAD, true));
    if (waits)
        interrupt(u);
}

static bool repeats(const struct units *u, uint64_t function) {
    for (uint32_t i = 0; i < u->unit.distinct; i++)
        if (u->functions[i] == function)
            return true;
    return u->unit.distinct == MAX_DISTINCT;
}

void units_work(struct units *u, const struct work *work) {
    struct unit *unit = &u->unit;
    const bool may_cut =
        !plan.everything && (!u->visit.kind || u->visit.launches >= u->schedule.visit.whole_up_to);
    const bool again = repeats(u, work->function);
    if (!unit->launches || (may_cut && again) || barred_passes(unit->flags | work->flags))
        begin_unit(u, work);
    if (!unit->launches || !again)
        u->functions[unit->distinct++] = work->function;
    const uint64_t launch = mix(work->function, work->geometry);
    unit->launches++;
    unit->flags |= work->flags;
    unit->shape = mix(unit->shape, work->function);
    unit->signature = mix(unit->signature, launch);
    u->visit.launches++;
    u->visit.shape = mix(u->visit.shape, work->function);
    u->visit.signature = mix(u->visit.signature, launch);
}

void units_host_enters(struct units *u, const struct work *work) {
    u->visit.waited |= !work || !work->flags; /* a copy may block */
    const bool counting = u->unit.flags & UNIT_COUNTED;
    if (!counting && !u->window.lead)
        return;
    const int64_t now = now_ns(), gap = now - u->host_since;
    u->host_since = now;
    if (counting)
        u->unit.idle += gap;
    else
        u->schedule.budget.extras += window_lost_overlap(&u->window, gap);
    if (!work) /* the program would have given up its lead here anyway */
        u->window.lead = 0;
}

void units_host_leaves(struct units *u) {
    if (u->unit.flags & UNIT_COUNTED || u->window.lead)
        u->host_since = now_ns();
}

void units_mark(struct units *u, bool capturing, bool may_share) {
    if (capturing || !may_share || u->visit.launches || u->visit.waited ||
        !clock_share_tick(u->clock, span(u, SPAN_LAST, false)))
        end_unit(u, !capturing, SPAN_LAST | (u->visit.waited ? SPAN_WAITED : 0));
    if (capturing && regions.open)
        journal_write(span(u, SPAN_CAPTURE | SPAN_LAST, false));
    if (u->visit.kind)
        schedule_visited(&u->schedule, u->visit.kind, u->visit.launches, u->visit.cut);
    if (rhythm_surprised(u->visit.forecast, u->visit.shape))
        schedule_strayed(u->visit.kind, u->visit.choice);
    u->visit = (struct visit){0};
}

void units_pause(struct units *u, struct pause *pause) {
    pause_gpu(pause, u->window.context, &u->pause_stream, u->clock, span(u, SPAN_PAUSE, false));
}

void units_capture_begins(struct units *u) {
    end_unit(u, true, 0);
}

void units_capture_ended(struct units *u) {
    clock_tick(u->clock, span(u, SPAN_CAPTURE, false));
}

void units_attach(struct units *u, int gpu, CUcontext context) {
    *u = (struct units){.window = {.gpu = gpu, .context = context},
                        .peers.queued = u->peers.queued,
                        .serial = u->serial};
    schedule_init(&u->schedule, plan.budget_ppm, mix(now_ns(), gpu), now_ns());
    u->clock = clock_open(gpu, context);
    if (u->clock)
        clock_tick(u->clock, (struct record){0});
}

bool units_finish_within(struct units *u, int64_t patience) {
    clock_tick(u->clock, span(u, 0, u->unit.launches));
    return clock_reaches(u->clock, clock_ticks(u->clock), patience);
}

/* If the GPU never finishes, the profiler is abandoned: stopping it would hang the program. */
void units_detach(struct units *u, bool capturing) {
    if (!capturing)
        clock_tick(u->clock, span(u, 0, u->unit.launches));
    const bool idle = !capturing && clock_settle(u->clock);
    if (!idle)
        u->unit.flags &= ~UNIT_COUNTED;
    units_mark(u, capturing, false);
    if (idle) {
        clock_settle(u->clock);
        window_shut_down(&u->window);
        if (u->pause_stream)
            driver.StreamDestroy(u->pause_stream);
    }
    clock_close(u->clock);
    table_clear(&u->schedule.kinds);
    u->clock = NULL;
}
