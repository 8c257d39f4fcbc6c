/* What counting has cost, against what it may. Basic samples are those without which some work
 * would have no value. They are not refused, but extra samples wait until they are paid off. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct budget {
    int64_t ppm, began;
    int64_t extras, basics; /* nanoseconds spent on each */
};

/* Whether an extra sample fits. One that is `scarce` may go further into the allowance. */
bool budget_affords(const struct budget *budget, int64_t cost, bool scarce, int64_t now);

/* Whether basic samples have cost so little that more can be taken without a thought. */
bool budget_basics_cheap(const struct budget *budget);

/* Whether they have cost so much that only those that open a call are still taken. */
bool budget_basics_exhausted(const struct budget *budget, int64_t now);
