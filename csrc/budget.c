#include "budget.h"

#include <math.h>

#include "util.h"

/* Counting may spend this before the budget has earned anything, so short runs get samples. */
#define ALLOWANCE (60 * MILLISECOND)
/* Past this, basic samples count in full against the budget. */
#define SMALL_TOTAL (250 * MILLISECOND)
#define CHEAP_BASICS (400 * MILLISECOND)
#define MOST_BASICS (3 * SECOND)
/* The shares of the budget for extra samples, and for all. Markers and callbacks need the rest, as
 * does a card at its power limit, which runs slower while the counters are held. */
#define SAMPLING_SHARE 0.35
#define COUNTING_SHARE 0.65

static double earned(const struct budget *b, int64_t now) {
    return (now - b->began) * 1e-6 * b->ppm;
}

/* Cheap basic samples take at most half of the share, so that late calls are sampled too. */
bool budget_affords(const struct budget *b, int64_t cost, bool scarce, int64_t now) {
    const double share = earned(b, now) * SAMPLING_SHARE, spent = b->extras + cost;
    const double allowance = scarce ? ALLOWANCE : ALLOWANCE / 2;
    return b->ppm && spent + fmin(b->basics, share / 2) <= share + allowance &&
           spent + b->basics <= fmax(earned(b, now) * COUNTING_SHARE, SMALL_TOTAL);
}

bool budget_basics_cheap(const struct budget *b) {
    return b->basics < CHEAP_BASICS;
}

bool budget_basics_exhausted(const struct budget *b, int64_t now) {
    return b->basics > MOST_BASICS + earned(b, now);
}
