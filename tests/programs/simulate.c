/* Runs the real scheduler over a program's calls on a simulated clock, with an H100's costs. */
#include "schedule.h"

enum { WINDOW = 1000000, CYCLE = 18000000, TAKING_HOLD = 200000000, SLOWDOWN = 10 };

/* How often the last run released the counters, and took them again. */
int releases, retakes;

/* Sets the pass that counted each call, or -1, and returns the nanoseconds added. With `patching`,
 * the first pass patches kernels. Several `kinds` are listed kernels that take turns. */
int64_t simulate(int calls, const int64_t *durations, int passes, int64_t budget_ppm, uint64_t seed,
                 int patching, int kinds, int *counted_in) {
    struct schedule schedule;
    schedule_init(&schedule, budget_ppm, seed, 0);
    schedule.passes = passes;
    schedule.patching = patching;
    schedule.harmless = passes == 1;
    int64_t now = 0, added = 0;
    int pass = retakes = 0;
    for (int call = 0; call < calls; call++) {
        struct kind *kind = schedule_kind(&schedule, 1 + call % kinds);
        const struct offer offer = {kind, .opening = true, .single = kinds > 1,
                                    .cold = call && counted_in[call - 1] >= 0};
        const struct choice choice = schedule_choose(&schedule, offer, pass, now + added);
        counted_in[call] = choice.pass;
        now += durations[call];
        if (choice.rest) {
            schedule_rested(&schedule, choice.rest, (struct bill){.cycles = CYCLE});
            pass = choice.rest == REST_RELEASE ? 0 : (pass + 1) % passes;
            added += CYCLE;
        }
        if (choice.pass < 0)
            continue;
        const bool patched = patching && choice.pass == 0;
        const int changes = (choice.pass - pass + passes) % passes;
        const struct bill bill = {.window = patched ? SLOWDOWN * durations[call] : WINDOW,
                                  .cycles = changes * CYCLE,
                                  .changes = changes ? changes : choice.saves,
                                  .taking_hold = schedule.release.lasts * TAKING_HOLD,
                                  .closed_at = now + added,
                                  .launch_time = durations[call]};
        retakes += schedule.release.lasts;
        schedule_charge(&schedule, kind, choice, bill);
        pass = choice.pass;
        added += bill.window + bill.cycles + bill.taking_hold;
    }
    releases = schedule.release.count;
    table_clear(&schedule.kinds);
    return added;
}
