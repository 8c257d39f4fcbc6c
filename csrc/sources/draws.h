/* The sampling rule: which launches get a counter window, and in which pass.
 *
 * Launches are sorted into strata. A stratum's first samples, one in each pass, are certain. They
 * can be renewed, so that a few early launches do not speak for far more late ones. Every other
 * launch is an independent draw, whose odds go into the journal. The odds give each stratum
 * an equal part of the budget, so that n launches in a time t are expected to cost at most
 * share * t + allowance * ln(n). This calls nothing and reads no clock, so it can be simulated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/table.h"

struct stratum {
    uint64_t launches;
    uint64_t last_launch; /* its number among all strata's */
    uint64_t sampled;     /* the passes that need no first sample, as bits */
    uint64_t tried;       /* those that have had a window, if only of a warm-up */
    uint64_t this_round;  /* those that have had one since `round_ended` */
    uint64_t round_ended; /* its launches when each pass had last had a window, or 0 */
    int64_t first_seen;
    int64_t cost; /* of a window: the last one's, or a forecast */
};

struct draws {
    double share;          /* of the run's time */
    int64_t allowance;     /* lets a short run have samples */
    int passes;            /* 0 until the profiler runs */
    bool first_is_warm_up; /* so that it does not count as a first sample */
    bool renews;           /* first samples, where the draws have given no later ones */
    uint64_t timed_launch; /* this launch of each stratum is timed, and never counted; or 0 */
    uint64_t random;       /* the seed, at first */
    bool resting;          /* between probes, only first samples are taken */
    uint32_t unseen;       /* in a probe, a launch stands for this many more */
    struct table strata;
    uint64_t launches;
    uint64_t period;        /* the most launches in which a stratum has lately recurred */
    uint64_t pass_began;    /* at this launch */
    int64_t spent_on_first; /* samples */
    int64_t spent_in_pass, change_cost;
    /* Of a window. Patching takes 12 ms in PyTorch, however short the kernel is. */
    int64_t latest_cost;
};

struct draw {
    int pass;    /* -1: no window */
    double odds; /* with which it was to get one */
    bool timed;
};

/* Valid until the next call, as a full table starts afresh. NULL if memory has run out. */
struct stratum *draws_stratum(struct draws *draws, uint64_t key);

/* The odds of a launch of that stratum, once it has its first samples. */
double draws_odds(const struct draws *draws, const struct stratum *stratum, int64_t now);

/* Draws for a launch. `pass` is the profiler's, and `barred` has those that cannot count it. */
struct draw draws_next(struct draws *draws, struct stratum *stratum, uint64_t barred, int pass,
                       int64_t now);

/* Reports a window that took `cost`, after changes of pass that took `change_cost`. */
void draws_charge(struct draws *draws, struct stratum *stratum, int pass, int64_t cost,
                  int64_t change_cost);
