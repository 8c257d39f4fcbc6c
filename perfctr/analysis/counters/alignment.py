"""Finds how far the samples' clock is from that of the events around the work.

Both follow the host's clock, each in its own way, and end up a few microseconds apart. That matters
for calls of tens of microseconds. It is found anew for every chunk, so it may drift.
"""

from functools import cache

import numpy as np

from perfctr.analysis.counters.cells import Pieces
from perfctr.analysis.counters.fit import Fit, Samples

USUAL_OFFSET = 2e-6  # an event completes about this long after the call that records it
STEP, FARTHEST = 2e-6, 2e-3
LEAST_MISFIT = 0.005
FEWEST_SAMPLES, MOST_SAMPLES, MOST_COUNTERS = 200, 1500, 3
# Work that is uneven along its calls is also explained a little better by a false offset. So one
# that is more than NEARBY steps away must be clearly better.
NEARBY, CLEAR_GAIN = 1, 1.5


def find_offset(samples: Samples, pieces: Pieces, start: float) -> float:
    """What to add to the pieces' times: the nearest offset to `start` at which work that is spread
    evenly over each piece explains the samples best."""
    changes = np.sort(pieces.starts[pieces.labels != np.roll(pieces.labels, 1)])
    changing = np.searchsorted(changes, samples.starts) < np.searchsorted(changes, samples.ends)
    shared = np.flatnonzero(changing & ~samples.lost)
    if len(shared) < FEWEST_SAMPLES:
        return start
    middle = shared[max(len(shared) - MOST_SAMPLES, 0) // 2 :][:MOST_SAMPLES]
    some = Samples(samples.starts[middle], samples.ends[middle], samples.values[middle])
    near = (pieces.ends > some.starts[0] - FARTHEST) & (pieces.starts < some.ends[-1] + FARTHEST)
    counters = np.argsort(-np.count_nonzero(some.values, axis=0), kind="stable")[:MOST_COUNTERS]

    @cache
    def misfit(steps: int) -> float:
        offset = start + steps * STEP
        moved = Pieces(
            pieces.starts[near] + offset, pieces.ends[near] + offset, pieces.labels[near]
        )
        fit = Fit(some, moved, with_profiles=False)
        return float(sum(np.log(fit.misfit(some.values[:, at]) + LEAST_MISFIT) for at in counters))

    best, stride = 0, 1
    while stride and abs(best) * STEP < FARTHEST:
        better = min((best - stride, best + stride), key=misfit)
        best, stride = (
            (better, stride * 2) if misfit(better) < misfit(best) else (best, stride // 2)
        )
    if (misfit(0) - misfit(best)) / len(counters) < np.log(CLEAR_GAIN):
        nearby = round((USUAL_OFFSET - start) / STEP) if abs(start) < 4 * STEP else 0
        best = min(range(nearby - NEARBY, nearby + NEARBY + 1), key=misfit)
    before, here, after = misfit(best - 1), misfit(best), misfit(best + 1)
    curvature = before - 2 * here + after
    fraction = np.clip((before - after) / 2 / curvature, -0.5, 0.5) if curvature > 0 else 0
    return float(start + STEP * (best + fraction))
