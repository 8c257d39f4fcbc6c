#include "draws.h"

#include <math.h>

#include "base/util.h"

/* First samples are outside the budget, up to this much in all. */
#define FIRST_SAMPLES_LIMIT (3 * SECOND)
/* Until they have cost this much, some 25 changes of pass, each gets its pass at once. */
#define EAGER_LIMIT (400 * MILLISECOND)
/* They are renewed when a stratum's launches have grown so many times, until they cost this much.
 */
#define RENEWAL_GROWTH 4
#define RENEWAL_LIMIT SECOND
/* A window around hardware counters takes 0.97 ms on an H100. */
#define LEAST_COST MILLISECOND

struct stratum *draws_stratum(struct draws *d, uint64_t key) {
    if (d->strata.count == TABLE_LIMIT)
        table_clear(&d->strata);
    return table_get(&d->strata, key, sizeof(struct stratum));
}

static double earned(const struct draws *d, const struct stratum *s, int64_t now) {
    return d->share * (now - s->first_seen);
}

double draws_odds(const struct draws *d, const struct stratum *s, int64_t now) {
    const double budget = d->share ? d->allowance + earned(d, s, now) : 0;
    const double cost = fmax(fmax(s->cost, s->tried ? 0 : d->latest_cost), LEAST_COST);
    return fmin(1, budget / (cost * fmax(d->strata.count, 1) * s->launches));
}

static void note_launch(struct draws *d, struct stratum *s, int64_t now) {
    d->launches++;
    if (!s->launches++)
        s->first_seen = now;
    else if (d->launches - s->last_launch > d->period)
        d->period = d->launches - s->last_launch;
    s->last_launch = d->launches;
}

/* A change of pass is slow, so a pass lasts until every stratum of a loop has had its turn. */
static bool pass_may_end(const struct draws *d) {
    return d->spent_on_first < EAGER_LIMIT || d->launches - d->pass_began >= d->period;
}

static void renew(const struct draws *d, struct stratum *s, uint64_t allowed) {
    if (!(allowed & ~s->this_round)) {
        s->round_ended = s->launches;
        s->this_round = 0;
    }
    if (s->round_ended && s->launches >= RENEWAL_GROWTH * s->round_ended &&
        d->spent_on_first + s->cost <= RENEWAL_LIMIT)
        s->sampled &= s->this_round;
}

static int first_sample_pass(const struct draws *d, const struct stratum *s, uint64_t allowed,
                             int pass, int64_t now) {
    const uint64_t untried = allowed & ~s->sampled & ~s->tried;
    const uint64_t lacking = untried ? untried : allowed & ~s->sampled;
    if (!lacking || d->spent_on_first + s->cost > FIRST_SAMPLES_LIMIT + earned(d, s, now))
        return -1;
    /* Work that runs only once should get the first pass, which has the flops. */
    if (lacking >> pass & 1 && (s->launches > 1 || d->spent_on_first >= EAGER_LIMIT))
        return pass;
    return pass_may_end(d) ? __builtin_ctzll(lacking) : -1;
}

/* The passes take turns, each until its windows have cost as much as a change. */
static int random_sample_pass(const struct draws *d, uint64_t allowed, int pass) {
    const uint64_t later = allowed >> pass >> 1;
    if (pass_may_end(d) && d->spent_in_pass >= d->change_cost)
        return later ? pass + 1 + __builtin_ctzll(later) : __builtin_ctzll(allowed);
    return allowed >> pass & 1 ? pass : -1;
}

struct draw draws_next(struct draws *d, struct stratum *s, uint64_t barred, int pass, int64_t now) {
    const uint64_t allowed = (d->passes ? UINT64_MAX >> (64 - d->passes) : UINT64_MAX) & ~barred;
    note_launch(d, s, now);
    if (s->launches == d->timed_launch || !allowed)
        return (struct draw){.pass = -1, .timed = allowed};
    if (d->renews)
        renew(d, s, allowed);
    struct draw draw = {.pass = first_sample_pass(d, s, allowed, pass, now), .odds = 1};
    if (draw.pass < 0) {
        s->launches += d->unseen;
        draw.odds = d->resting ? 0 : fmin(draws_odds(d, s, now), 1.0 / (1 + d->unseen));
        if (uniform(mix(d->random++, 0)) < draw.odds * (1 + d->unseen))
            draw.pass = random_sample_pass(d, allowed, pass);
    }
    return draw;
}

void draws_charge(struct draws *d, struct stratum *s, int pass, int64_t cost, int64_t change_cost) {
    if (!(s->sampled >> pass & 1))
        d->spent_on_first += cost + change_cost;
    s->tried |= UINT64_C(1) << pass;
    if (s->launches > 1 || !d->first_is_warm_up) {
        s->sampled |= UINT64_C(1) << pass;
        s->this_round |= UINT64_C(1) << pass;
        s->cost = cost;
    }
    if (change_cost) {
        d->change_cost = change_cost;
        d->spent_in_pass = 0;
        d->pass_began = d->launches;
        d->period /= 2;
    }
    d->spent_in_pass += cost;
    d->latest_cost = cost;
}
