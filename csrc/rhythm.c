#include "rhythm.h"

enum { TOO_MANY_MISSES = 3, MOST_MISSES = 8 };

struct forecast rhythm_next(struct rhythm *r) {
    struct forecast forecast = {.rhythm = r, .turn = ++r->turns};
    for (const struct rare *rare = r->rare; rare < r->rare + RARE_SHAPES; rare++)
        if (rare->turn + rare->period == r->turns && rare->shape != r->usual)
            forecast.shape = rare->shape;
    forecast.trusted = forecast.shape && r->misses < TOO_MANY_MISSES;
    return forecast;
}

/* A new shape takes the place of the one that has been away longest. */
static void remember(struct rhythm *r, uint64_t shape, uint64_t turn) {
    struct rare *oldest = r->rare;
    for (struct rare *rare = r->rare; rare < r->rare + RARE_SHAPES; rare++) {
        if (rare->shape == shape) {
            *rare = (struct rare){shape, turn, turn - rare->turn};
            return;
        }
        if (rare->turn < oldest->turn)
            oldest = rare;
    }
    *oldest = (struct rare){shape, turn, 0};
}

bool rhythm_surprised(struct forecast forecast, uint64_t shape) {
    struct rhythm *r = forecast.rhythm;
    if (!r)
        return false;
    if (forecast.shape == shape)
        r->misses -= r->misses > 0;
    else if (forecast.shape)
        r->misses += r->misses < MOST_MISSES;
    if (!r->usual || shape == r->latest)
        r->usual = shape;
    r->latest = shape;
    if (shape != r->usual)
        remember(r, shape, forecast.turn);
    return shape != (forecast.trusted ? forecast.shape : r->usual);
}
