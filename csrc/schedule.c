#include "schedule.h"

#include <math.h>

#include "util.h"

/* A visit is cut if patching all of it would take longer. */
#define DEAR_VISIT (100 * MILLISECOND)
/* From here on, a window adds under 1% to the time of a launch inside it. */
#define LONG_LAUNCH (5 * MILLISECOND)
/* Values inside CUPTI die with the process. Later samples can wait, as earlier ones stand in. */
#define LONGEST_UNSAVED (700 * MILLISECOND)
#define USUAL_CYCLE (15 * MILLISECOND)
enum { EARLY_SAVES = 3, ROUNDS_APART = 20 };
/* Taking the counters again costs as much as holding them for that long may. */
#define TAKING_HOLD (300 * MILLISECOND)
#define WORTH_A_RELEASE (30 * SECOND)
#define QUIET_TIME (500 * MILLISECOND)
enum { QUIET_OFFERS = 32 };

enum { MAX_RETRIES = 2 };
enum { MAX_PATIENCE = 16, TIMINGS_PER_SAMPLE = 2, WHOLE_LAUNCHES = 5000, PATCHED_SLOWDOWN = 20 };

void schedule_init(struct schedule *s, int64_t budget_ppm, uint64_t seed, int64_t now) {
    *s = (struct schedule){.budget = {budget_ppm, now}, .patience = 1, .random = seed};
}

struct kind *schedule_kind(struct schedule *s, uint64_t key) {
    struct kind *kind = table_get(&s->kinds, key, sizeof *kind);
    return kind ? kind : &s->overflow;
}

/* A launch is a unit by itself, so only its grid can tell it from its kernel's others. */
struct kind *schedule_sized_kind(struct schedule *s, uint64_t key, uint32_t size) {
    struct kind *kind = schedule_kind(s, key);
    for (int i = 0; i < MAX_VARIANTS; i++) {
        if (!kind->variants[i])
            kind->variants[i] = size;
        if (kind->variants[i] == size)
            return schedule_kind(s, mix(key, size));
    }
    return kind;
}

static bool affordable(const struct schedule *s, const struct kind *kind, int64_t extra,
                       int64_t now) {
    const int64_t cost = kind->cost + extra + s->release.lasts * TAKING_HOLD;
    return budget_affords(&s->budget, cost, kind->samples < 4u * s->passes, now);
}

/* That pass, or the first that the kind is not barred from. */
static int allowed(const struct kind *kind, int pass) {
    return kind->barred >> pass & 1 ? __builtin_ctzll(~kind->barred) : pass;
}

static bool patches(const struct schedule *s, int pass) {
    return pass >= 0 && s->patching >> pass & 1;
}

static double patched_launch_time(const struct kind *kind) {
    return kind->launch_time * (kind->was_patched ? 1 : PATCHED_SLOWDOWN);
}

static bool is_new_size(struct kind *kind, uint32_t size) {
    if (kind->seen > MAX_SIZES)
        return false;
    kind->sizes[kind->seen - 1] = size;
    for (uint64_t i = 0; i + 1 < kind->seen; i++)
        if (kind->sizes[i] == size)
            return false;
    return true;
}

/* The passes in which a kind needs no first sample, as bits. */
static uint64_t settled(const struct kind *kind) {
    return kind->barred | kind->warm_up | kind->sampled;
}

/* The first pass from `pass` on that is not in `have`, or -1. */
static int lacking(const struct schedule *s, uint64_t have, int pass) {
    for (int step = 0; step < s->passes; step++)
        if (!(have >> (pass + step) % s->passes & 1))
            return (pass + step) % s->passes;
    return -1;
}

/* Every kind needs each pass once. It needs it again after what may have been a warm-up, unless
 * that is dear and first samples have cost much already. */
static int wanted_pass(const struct schedule *s, const struct kind *kind, int pass) {
    const uint64_t others = s->visit.pinned ? ~(UINT64_C(1) << pass) : 0;
    const int unseen = lacking(s, others | settled(kind), pass);
    const int again = lacking(s, others | kind->barred | kind->sampled, pass);
    const bool cheap = again == pass && !patches(s, pass) && !s->release.lasts;
    return unseen >= 0 ? unseen : cheap || budget_basics_cheap(&s->budget) ? again : -1;
}

/* Other kinds may still need this pass. In a visit, the next one's opening would change it for all,
 * so wait longer if there are many kinds, if visits recur, and after each round of the passes. */
static bool waited_enough(struct schedule *s, struct offer offer) {
    if (offer.single)
        return s->offers_since_basic >= s->patience * s->kinds.count;
    return ++offer.kind->waited >= s->patience * s->visit.looping * (s->visit.returning ? 4 : 1);
}

/* A kind's second unit is left alone, so that two calls are enough for a rate. A call's opening
 * gets the pass that it wants, and so does a single launch until that has become dear. */
static int choose_basic(struct schedule *s, struct offer offer, int pass, int64_t now) {
    struct kind *kind = offer.kind;
    const bool leads = offer.opening && (!offer.single || budget_basics_cheap(&s->budget));
    if (kind->seen == 2 || (!leads && budget_basics_exhausted(&s->budget, now)))
        return -1;
    if (kind->seen == 1)
        return allowed(kind, leads ? 0 : pass);
    const int wanted = wanted_pass(s, kind, pass);
    if (wanted < 0 || wanted == pass || leads)
        return wanted;
    if (!waited_enough(s, offer))
        return -1;
    if (wanted < pass && s->basics_in_pass > 1 && s->patience < MAX_PATIENCE)
        s->patience *= 2;
    return wanted;
}

/* Each unit is an independent draw, so no period in the program lines up with the choice. Odds
 * fall as a kind is seen more often, which leaves the budget to rare kinds and to late calls. */
static int choose_extra(struct schedule *s, struct offer offer, int pass, int64_t now) {
    const struct kind *kind = offer.kind;
    const double odds = fmin(0.7, s->budget.ppm * 1e-4 / sqrt(kind->seen));
    if (kind->seen <= 2 || kind->owed || uniform(mix(s->random++, 0)) > odds)
        return -1;
    const bool change =
        s->passes > 1 && !s->visit.pinned && (offer.due || 4 * s->spent_in_pass > s->cycle_cost);
    const int passes = s->passes ? s->passes : 1, next = allowed(kind, (pass + change) % passes);
    const bool slower = patches(s, next) && !kind->was_patched;
    const int64_t extra =
        (next - pass + passes) % passes * s->cycle_cost + slower * patched_launch_time(kind);
    return affordable(s, kind, extra, now) ? next : -1;
}

/* The first few times, samples are saved as soon as a region has all that it needs, as the program
 * may go idle and be killed before it launches again. */
static bool should_save(const struct schedule *s, struct offer offer, int pass, int64_t now) {
    const struct kind *kind = offer.kind;
    return s->unsaved_since &&
           (now - s->unsaved_since > LONGEST_UNSAVED ||
            (s->saves < EARLY_SAVES && offer.opening && !offer.single && kind->seen > 2 &&
             (!kind->owed || kind->launch_time >= LONG_LAUNCH) && wanted_pass(s, kind, pass) < 0));
}

/* Saving takes a change of pass. To stay in this one, that is a whole round, which waits longer. */
static bool can_save_before(const struct schedule *s, int next, int pass, int64_t now) {
    const double round = s->passes * fmax(s->cycle_cost, USUAL_CYCLE);
    return next != pass || s->passes == 1 || now - s->unsaved_since >= ROUNDS_APART * round;
}

/* Counters that are held draw power even while stopped, which slows a card at its limit. So they
 * are released when first samples have spent the budget far ahead. New work would take them again,
 * so each release waits four times as long as the last. */
static bool should_release(const struct schedule *s, int64_t now) {
    return s->release.since && s->offers_since_basic > QUIET_OFFERS &&
           (now - s->release.since) >> 2 * s->release.count > QUIET_TIME &&
           !budget_affords(&s->budget, 0, true, now + WORTH_A_RELEASE);
}

static enum rest choose_rest(const struct schedule *s, struct offer offer, bool saves,
                             int64_t now) {
    if (offer.kind->seen <= 2 || s->visit.pinned)
        return REST_NONE;
    return should_release(s, now) ? REST_RELEASE : saves ? REST_STOP : REST_NONE;
}

static void note_appearance(struct schedule *s, struct offer offer) {
    struct kind *kind = offer.kind;
    const struct habit *habit = &kind->habit;
    if (offer.opening) {
        const bool steady = habit->streak >> 2 * habit->misses && habit->launches <= WHOLE_LAUNCHES;
        s->visit = (__typeof__(s->visit)){.number = s->visit.number + 1,
                                          .whole_up_to = steady ? habit->launches : 0,
                                          .returning = kind->seen};
    }
    if (!kind->seen++)
        kind->first_visit = kind->last_visit = s->visit.number;
    const bool new_here = kind->last_visit != s->visit.number;
    if (new_here && kind->last_visit == kind->first_visit) {
        kind->warm_up |= kind->sampled;
        kind->sampled = 0;
    }
    s->visit.looping += !offer.opening && (kind->seen == 2 || (kind->seen > 2 && new_here));
    kind->last_visit = s->visit.number;
}

static void cut_if_dear(struct schedule *s, const struct kind *kind, int pass) {
    if (patches(s, pass) && patched_launch_time(kind) * s->visit.whole_up_to > DEAR_VISIT) {
        s->visit.whole_up_to = 0;
        s->visit.pinned = true;
    }
}

struct choice schedule_choose(struct schedule *s, struct offer offer, int pass, int64_t now) {
    struct kind *kind = offer.kind;
    note_appearance(s, offer);
    s->offers_since_basic++;
    /* Neither a long launch nor one with no like needs an uncounted one for its time. */
    const bool self_timed = is_new_size(kind, offer.size) || kind->launch_time >= LONG_LAUNCH;
    const bool saves = should_save(s, offer, pass, now);
    if (s->harmless && self_timed && affordable(s, kind, 0, now))
        return (struct choice){.pass = 0, .saves = saves};
    struct choice choice = {.pass = choose_basic(s, offer, pass, now), .basic = true};
    choice.saves = saves && choice.pass >= 0 && can_save_before(s, choice.pass, pass, now);
    if (s->release.since && lacking(s, settled(kind), 0) >= 0)
        s->release.since = now;
    const enum rest rest = choice.pass < 0 ? choose_rest(s, offer, saves, now) : REST_NONE;
    if (rest)
        return (struct choice){.pass = -1, .timed = true, .rest = rest};
    if (choice.pass < 0)
        choice = (struct choice){.pass = choose_extra(s, offer, pass, now)};
    if (choice.pass < 0) {
        choice.timed = offer.cold || kind->owed || kind->seen <= 2;
        kind->owed -= kind->owed && !offer.cold;
    }
    if (offer.opening)
        cut_if_dear(s, kind, choice.pass);
    return choice;
}

/* A stop ends the pass and journals its samples. */
static void note_stop(struct schedule *s) {
    s->spent_in_pass = s->basics_in_pass = s->unsaved_since = 0;
}

void schedule_charge(struct schedule *s, struct kind *kind, struct choice choice,
                     struct bill bill) {
    const bool first = !((kind->warm_up | kind->sampled) >> choice.pass & 1);
    *(kind->seen == 1 ? &kind->warm_up : &kind->sampled) |= UINT64_C(1) << choice.pass;
    kind->samples++;
    s->saves += choice.saves;
    kind->waited = 0;
    kind->owed = TIMINGS_PER_SAMPLE;
    kind->launch_time = bill.launch_time;
    kind->was_patched = patches(s, choice.pass);
    /* A window that also pays for loading and patching kernels foretells nothing. */
    const bool patched_anew = kind->was_patched && kind->patched_after != s->release.count;
    kind->cost = kind->seen == 1 || patched_anew ? 0 : bill.window;
    if (patched_anew)
        kind->patched_after = s->release.count;
    if (bill.changes) {
        s->cycle_cost = bill.cycles / bill.changes;
        note_stop(s);
    }
    s->release.since = choice.basic ? bill.closed_at : 0;
    s->release.lasts = false;
    if (first && !s->unsaved_since)
        s->unsaved_since = bill.closed_at;
    s->basics_in_pass += choice.basic && kind->seen > 1;
    s->spent_in_pass += bill.window;
    if (choice.basic)
        s->offers_since_basic = 0;
    *(choice.basic ? &s->budget.basics : &s->budget.extras) +=
        bill.window + bill.cycles + bill.taking_hold;
}

void schedule_rested(struct schedule *s, enum rest rest, struct bill bill) {
    s->saves += s->unsaved_since != 0;
    note_stop(s);
    s->budget.extras += bill.cycles;
    if (rest == REST_RELEASE)
        s->release = (__typeof__(s->release)){.count = s->release.count + 1, .lasts = true};
}

/* A kind's first unit may have been cut short, as by a library setting itself up. */
void schedule_ran(struct schedule *s, struct kind *kind, uint64_t shape) {
    if (kind->seen == 1) {
        kind->shape = shape;
    } else if (shape != kind->shape && shape == kind->last_shape &&
               kind->reshapes++ < MAX_RETRIES) {
        kind->shape = shape;
        kind->warm_up = kind->sampled = 0;
    }
    kind->last_shape = shape;
    s->visit.unpatched |= kind->seen > 2 && s->patching & ~settled(kind);
}

void schedule_strayed(struct kind *kind, struct choice choice) {
    if (choice.pass < 0 || !choice.basic || kind->strays++ >= MAX_RETRIES)
        return;
    *(kind->seen == 1 ? &kind->warm_up : &kind->sampled) &= ~(UINT64_C(1) << choice.pass);
}

/* A visit that is left whole and then differs has no like, so each miss asks for a longer streak.
 */
void schedule_visited(struct schedule *s, struct kind *kind, uint64_t launches, bool cut) {
    struct habit *habit = &kind->habit;
    const bool same = launches == habit->launches;
    habit->misses += !same && s->visit.whole_up_to && habit->misses < 15;
    habit->streak = same ? habit->streak + 1 : 0;
    habit->launches = launches;
    /* So far its samples were of a first unit, not of a whole visit. */
    if (habit->streak == 1u << 2 * habit->misses && cut)
        kind->sampled &= s->patching;
    if (s->visit.unpatched && s->visit.returning && habit->returns++ < MAX_RETRIES) {
        kind->warm_up &= ~s->patching;
        kind->sampled &= ~s->patching;
    }
}
