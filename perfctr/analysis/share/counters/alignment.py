"""Finds how far the samples' clock is from that of the events around the work.

Both follow the host's clock, each in its own way, and end up a few microseconds apart. That matters
for calls of tens of microseconds. It is found anew for every chunk, so it may drift.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from perfctr.analysis.share.counters.cells import Pieces
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.state.samples import FINEST, USUAL_OFFSET
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array, union

STEP, REACH = 2e-6, 2e-3  # far_offset.py looks further
SCAN_STRIDE = 5  # steps: half the length of the shortest calls that the fit tells apart
LEAST_MISFIT = 0.005
SLICES = 9  # of the work. A clock that is off shows in most, and work that no span has in few
NOTICEABLE = 5e-4  # the share of the counts that may lie outside all work
FEWEST_SAMPLES, MOST_SAMPLES, MOST_COUNTERS = 200, 1500, 3
# Work that is uneven along its calls is also explained a little better by a false offset. So one
# that is more than NEARBY steps away must be clearly better.
NEARBY, CLEAR_GAIN = 1, 1.5
# With too few samples to find it, the offset may be this far off: a step more than the search
# moves it without a clear gain.
DEFAULT_OFFSET_ERROR = (NEARBY + 1) * STEP


def nearest_possible(samples: Samples, pieces: Pieces, able: list[Array], start: float) -> float:
    """The nearest offset to `start` that leaves no counts in samples where nothing could count.

    `able` says, for each counter, which pieces could.
    """
    values = np.nan_to_num(samples.values)
    shares = values / np.maximum(values.sum(axis=0), TINY)
    so_far = np.cumsum(shares.sum(axis=1))
    slices = np.minimum(SLICES * so_far / max(so_far[-1], TINY), SLICES - 1).astype(np.int64)
    shares = shares.T.copy()
    keys = [own.tobytes() for own in able]  # most counters have the same pieces
    distinct = dict(zip(keys, able, strict=True))
    stretches = {key: union(pieces.starts[own], pieces.ends[own]) for key, own in distinct.items()}

    def stray(offset: float) -> float:
        begins, ends = samples.starts - offset, samples.ends - offset
        outside = {
            key: np.searchsorted(b, begins) >= np.searchsorted(a, ends)
            for key, (a, b) in stretches.items()
        }
        strays = np.zeros(len(slices))
        for own, key in zip(shares, keys, strict=True):
            strays += own * outside[key]
        return float(np.median(np.bincount(slices, strays, SLICES)) * SLICES)

    if (here := stray(start)) < NOTICEABLE:
        return start
    offsets = start + np.outer(np.geomspace(STEP, REACH, 50), [1, -1]).ravel()
    strays = np.array([stray(offset) for offset in offsets])
    if here < CLEAR_GAIN**2 * strays.min() + NOTICEABLE:  # DRAM is never quite idle
        return start
    return float(offsets[np.argmax(strays <= strays.min() + (here - strays.min()) / 100)])


def _samples_with_a_change(samples: Samples, pieces: Pieces, offset: Array | float = 0) -> Array:
    """Only a sample in which the work changes shows the offset."""
    changes = np.sort((pieces.starts + offset)[pieces.labels != np.roll(pieces.labels, 1)])
    changing = np.searchsorted(changes, samples.starts) < np.searchsorted(changes, samples.ends)
    return np.flatnonzero(changing & ~samples.lost)


def busiest_counters(values: Array) -> Array:
    return np.argsort(-np.count_nonzero(values, axis=0), kind="stable")[:MOST_COUNTERS]


def offset_error(samples: Samples, pieces: Pieces) -> float:
    """How far off `find_offset` may be, beyond what the fit's misfit allows for."""
    count = len(_samples_with_a_change(samples, pieces))
    return DEFAULT_OFFSET_ERROR if 0 < count < FEWEST_SAMPLES else 0


def _misfits(
    samples: Samples, pieces: Pieces, start: float, moving: Array | bool = True, rival: int = 0
) -> Callable[[int], float] | None:
    """For so many steps from `start`: the logarithm of what is left unexplained by work that is
    spread evenly over each piece. It is of the samples in which the work changes, at `start` or
    `rival` steps from there, and None if those are too few."""
    shared = _samples_with_a_change(samples, pieces, start * moving)
    if rival:
        at_rival = _samples_with_a_change(samples, pieces, (start + rival * STEP) * moving)
        shared = np.union1d(shared, at_rival)
    if len(shared) < FEWEST_SAMPLES:
        return None
    middle = shared[max(len(shared) - MOST_SAMPLES, 0) // 2 :][:MOST_SAMPLES]
    some = Samples(samples.starts[middle], samples.ends[middle], samples.values[middle])
    near = (pieces.ends > some.starts[0] - REACH) & (pieces.starts < some.ends[-1] + REACH)
    their_work = Pieces(pieces.starts[near], pieces.ends[near], pieces.labels[near])
    their_work.between_events = pieces.between_events
    moves = np.broadcast_to(moving, near.shape)[near]
    counters = busiest_counters(some.values)

    @cache
    def misfit(steps: int) -> float:
        fit = Fit(some, their_work.moved((start + steps * STEP) * moves), for_misfit=True)
        return float(
            np.mean([np.log(fit.misfit(some.values[:, at]) + LEAST_MISFIT) for at in counters])
        )

    return misfit


def sharpest_near(samples: Samples, pieces: Pieces, start: float) -> tuple[float, float] | None:
    """The offset within a sample of `start` that explains the samples clearly better than those
    around it, if there is one, and its misfit."""
    if not (misfit := _misfits(samples, pieces, start)):
        return None
    reach = round(FINEST / STEP)
    steps = range(-reach, reach + 1, SCAN_STRIDE)
    usual, best = np.median([misfit(each) for each in steps]), min(steps, key=misfit)
    best = min(range(best - SCAN_STRIDE // 2, best + SCAN_STRIDE // 2 + 1), key=misfit)
    clear = usual - misfit(best) > np.log(CLEAR_GAIN)
    return (start + best * STEP, misfit(best)) if clear else None


def _clearly_better(misfit: Callable[[int], float], steps: int) -> bool:
    return bool(misfit(0) - misfit(steps) >= np.log(CLEAR_GAIN))


def find_offset(
    samples: Samples,
    pieces: Pieces,
    start: float,
    hint: float | None = None,
    moving: Array | bool = True,
) -> float:
    """What to add to the `moving` pieces' times: the nearest offset to `start` with the least
    misfit. A `hint` that does better replaces `start`."""
    if not (misfit := _misfits(samples, pieces, start, moving)):
        return start
    hinted = 0 if hint is None else round((hint - start) / STEP)
    if hinted and misfit(hinted) < misfit(0):
        return find_offset(samples, pieces, start + hinted * STEP, moving=moving)
    best, stride = 0, 1
    while stride and abs(best) * STEP < REACH:
        better = min((best - stride, best + stride), key=misfit)
        best, stride = (
            (better, stride * 2) if misfit(better) < misfit(best) else (best, stride // 2)
        )
    # An offset also gains by moving the changes out of the samples that are judged, where calls
    # end with other work than they begin with. So it must be better on its own samples too.
    clear = _clearly_better(misfit, best) and _clearly_better(
        _misfits(samples, pieces, start, moving, best) or misfit, best
    )
    if not clear:
        nearby = round((USUAL_OFFSET - start) / STEP) if abs(start) < 4 * STEP else 0
        best = min(range(nearby - NEARBY, nearby + NEARBY + 1), key=misfit)
    before, here, after = misfit(best - 1), misfit(best), misfit(best + 1)
    curvature = before - 2 * here + after
    fraction = np.clip((before - after) / 2 / curvature, -0.5, 0.5) if curvature > 0 else 0
    return float(start + STEP * (best + fraction))


def align(samples: Samples, pieces: Pieces, able: list[Array], start: float) -> float:
    """This chunk's offset, from `start`, which was the last one's.

    Counts where nothing could count prove an offset wrong, while a misfit only suggests it. So the
    misfit chooses among the offsets that are possible.
    """
    start = nearest_possible(samples, pieces, able, start)
    found = find_offset(samples, pieces, start, USUAL_OFFSET)
    nearby = abs(found - start) <= 2 * DEFAULT_OFFSET_ERROR  # which spares the slow check
    return found if nearby or nearest_possible(samples, pieces, able, found) == found else start


def may_be_usual(samples: Samples, pieces: Pieces, able: list[Array], found: float) -> bool:
    """Whether the offset that was `found` is unusual, and only a misfit speaks for it.

    Calls whose work lies unevenly can fit a false offset of up to a sample several times as well.
    """
    unusual = abs(found - USUAL_OFFSET) > 2 * DEFAULT_OFFSET_ERROR
    return unusual and nearest_possible(samples, pieces, able, USUAL_OFFSET) == USUAL_OFFSET
