/* Foretells rare work that begins as commoner work does, such as a model's last layer or every
 * tenth call of a solver. Whether to count must be decided before the kernels show which it is, so
 * rare work is expected after the same number of turns as last time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RARE_SHAPES = 4 };

/* A shape is a hash of the kernels that ran in one turn. */
struct rhythm {
    uint64_t turns;
    uint64_t usual, latest;
    struct rare {
        uint64_t shape, turn, period;
    } rare[RARE_SHAPES];
    int misses; /* wrong forecasts, less the right ones since */
};

struct forecast {
    struct rhythm *rhythm; /* NULL if none was made */
    uint64_t turn;
    uint64_t shape; /* the rare one that is due, or 0 */
    bool trusted;   /* one is due, and forecasts have mostly held */
};

/* Begins a turn. It may do so before the last one is reported. */
struct forecast rhythm_next(struct rhythm *rhythm);

/* Reports what ran. True if that was neither a trusted forecast nor, lacking one, the usual. */
bool rhythm_surprised(struct forecast forecast, uint64_t shape);
