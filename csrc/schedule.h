/* Chooses which units of work to count, and in which pass, within the overhead budget.
 * It calls nothing and reads no clock, so it can be simulated. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "budget.h"
#include "rhythm.h"
#include "table.h"

enum { MAX_SIZES = 32, MAX_VARIANTS = 16 };

/* What the visits that open with one kind of unit have been like. */
struct habit {
    uint64_t launches; /* in the last */
    uint32_t streak;   /* how many in a row had as many as the one before */
    uint32_t misses;   /* how many were left whole and then turned out different */
    uint32_t returns;  /* to the patching passes, for kinds inside it that missed them */
};

/* Units that are expected to be alike: same open regions, same first kernel, same predecessor. */
struct kind {
    uint64_t seen;
    uint64_t warm_up; /* the passes that counted its first unit or in its first visit, as bits */
    uint64_t sampled; /* the passes that counted a later one */
    uint64_t barred;  /* the passes that cannot count it */
    uint64_t first_visit, last_visit;
    uint64_t shape, last_shape; /* the kernels that its samples stand for, and its last unit's */
    uint32_t samples, waited, reshapes, strays;
    uint32_t patched_after;    /* how many releases came before its kernels were last patched */
    uint32_t owed;             /* undisturbed timings wanted before it is counted again */
    uint32_t sizes[MAX_SIZES]; /* the grids of its first units */
    uint32_t variants[MAX_VARIANTS]; /* the grids that have kinds of their own */
    int64_t cost, launch_time;       /* of its last window */
    bool was_patched;                /* in that window */
    struct habit habit;
    struct rhythm rhythm; /* of its units, or of the visits that it opens */
};

struct schedule {
    int passes;        /* 0 until the profiler runs */
    uint64_t patching; /* the passes that patch kernels, as bits */
    bool harmless;     /* one pass does it all, and work inside a window can still be timed */
    struct budget budget;
    int64_t spent_in_pass, cycle_cost;
    uint32_t patience, basics_in_pass, saves;
    uint64_t offers_since_basic;
    int64_t unsaved_since; /* when the oldest first sample still inside CUPTI was taken, or 0 */
    struct {
        int64_t since; /* when first samples were last taken or wanted; 0 after an extra one or a
                          release */
        uint32_t count;
        bool lasts; /* the counters have not been taken again */
    } release;
    uint64_t random;
    struct {
        uint64_t number;
        uint64_t whole_up_to; /* launches before which it is not cut */
        uint32_t looping;     /* kinds in it that have repeated */
        bool returning;       /* its opening kind has been seen before */
        bool unpatched;       /* a kind in it has missed a patching pass */
        bool pinned;          /* it was cut for the sake of one pass */
    } visit;
    struct table kinds;
    struct kind overflow;
};

/* A unit that is about to begin. */
struct offer {
    struct kind *kind;
    uint32_t size; /* a hash of its first grid */
    bool opening;  /* it is the first since a marker */
    bool single;   /* it is one launch, in a region of its own */
    bool due;      /* the profiler should soon move on to the next pass */
    bool cold;     /* it follows a counted unit */
};

/* Before a unit that is left alone, the profiler may be stopped, which journals its values. A
 * release also lets go of the GPU's counters. */
enum rest { REST_NONE, REST_STOP, REST_RELEASE };

struct choice {
    int pass;   /* -1: leave the unit alone */
    bool basic; /* without it a kind would have no value, so the budget cannot refuse it */
    bool timed; /* a unit left alone should still get a span of its own */
    bool saves; /* the values so far must be journalled before its window */
    enum rest rest;
};

struct bill {
    int64_t window, cycles; /* what the window cost, and the changes of pass before it */
    int changes;            /* how many those were */
    int64_t taking_hold;    /* of the counters, after a release */
    int64_t launch_time;    /* the window's length over its launches */
    int64_t closed_at;
};

void schedule_init(struct schedule *schedule, int64_t budget_ppm, uint64_t seed, int64_t now);
struct kind *schedule_kind(struct schedule *schedule, uint64_t key);
struct kind *schedule_sized_kind(struct schedule *schedule, uint64_t key, uint32_t size);

/* `pass` is the one that the profiler is in. */
struct choice schedule_choose(struct schedule *schedule, struct offer offer, int pass, int64_t now);

/* Reports a counted unit, with the pass that it got. */
void schedule_charge(struct schedule *schedule, struct kind *kind, struct choice choice,
                     struct bill bill);

/* Reports that the profiler was stopped. */
void schedule_rested(struct schedule *schedule, enum rest rest, struct bill bill);

/* Reports the kernels of a unit that was not the first of its visit, after any charge. */
void schedule_ran(struct schedule *schedule, struct kind *kind, uint64_t shape);

/* Reports that a unit, or the visit that it opened, was other work than its kind stands for. */
void schedule_strayed(struct kind *kind, struct choice choice);

/* Reports the end of a visit, by the kind of its first unit. */
void schedule_visited(struct schedule *schedule, struct kind *kind, uint64_t launches, bool cut);
