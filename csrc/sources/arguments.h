/* Whether a launch's arguments may ask for far more work than an earlier launch's did.
 *
 * Their types are not known, so any 32-bit word that was small and has grown may be a count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOST_ARGUMENT_WORDS = 64 };

struct argument_sizes {
    uint8_t count;
    uint8_t bits[MOST_ARGUMENT_WORDS]; /* that each word needs */
};

/* `values` is a launch's array of pointers to them, or NULL. This asks the driver about each. */
struct argument_sizes arguments_measure(uint64_t function, void *const *values);

/* If they do, `largest` grows to hold them. It never shrinks, as words that take turns at being
 * large would then grow for ever. A word up to the kernel's number of `launches` may only number
 * them, and is no sign of growth. */
bool arguments_outgrow(struct argument_sizes *largest, const struct argument_sizes *now,
                       uint64_t launches);
