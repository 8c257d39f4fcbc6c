"""Finds an offset of up to milliseconds between the samples' clock and the events'.

A loop looks much the same under many such offsets, so all are tried. Each is scored by what it
leaves unexplained: activity while nothing ran, calls with no activity, and the differences among
the samples of one label, or of one traced kernel.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from perfctr.analysis.share.counters.alignment import (
    CLEAR_GAIN,
    FEWEST_SAMPLES,
    LEAST_MISFIT,
    align,
    busiest_counters,
    may_be_usual,
    sharpest_near,
)
from perfctr.analysis.share.counters.cells import Pieces
from perfctr.analysis.share.counters.period import is_finest
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.sums import FARTHEST
from perfctr.analysis.state.samples import FINEST, USUAL_OFFSET
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array, union

MOST_PIECES = 1000  # of each sort that are looked at
FAINT = 1e-3  # of the mean rate: a sample with less is about idle, as DRAM never quite is
# Scores are logarithms. An offset with a score higher by CLEAR is ruled out.
CLEAR = float(np.log(CLEAR_GAIN))
SUGGESTIVE = CLEAR / 2
MOST_RIVALS = 4  # each costs a fit
TRACE_WEIGHT = 2  # a kernel's work fills its time, while a call's may lie anywhere in it
# In scraps of recordings of up to 1000 samples, one in twenty suggests an offset that is false.
SCRAP = 2000
BLIPS = 4  # active samples with no launch behind them, as when the driver loads a module


@dataclass
class Placing:
    """An offset, and others that the samples do not rule out."""

    offset: float
    rivals: list[float]
    may_be_usual: bool = False  # in this chunk. The next looks at that afresh

    @property
    def others(self) -> list[float]:
        return self.rivals + [USUAL_OFFSET] * self.may_be_usual


def _so_far(values: Array) -> Array:
    return np.concatenate([np.zeros((1, *values.shape[1:])), np.cumsum(values, axis=0)])


def _some(lengths: Array) -> Array:
    """Drawn at random, the longer ones more often."""
    waits = np.random.default_rng(0).exponential(size=len(lengths)) / lengths.clip(TINY, FARTHEST)
    return np.sort(np.argsort(waits)[:MOST_PIECES])


def _with_pauses(pieces: Pieces) -> Pieces:
    """The edges of the stretches between them get a label of their own."""
    starts, ends = union(pieces.starts, pieces.ends)
    middles = (np.append(-np.inf, ends) + np.append(starts, np.inf)) / 2
    before = np.maximum(starts - FINEST, middles[:-1])
    after = np.minimum(ends + FINEST, middles[1:])
    labels = np.append(pieces.labels + 1, np.zeros(2 * len(starts), np.int64))
    return Pieces(
        np.concatenate([pieces.starts, before, ends]),
        np.concatenate([pieces.ends, starts, after]),
        labels,
    )


class _Evidence:
    """`able` says, for each counter, which pieces could count."""

    def __init__(
        self, samples: Samples, pieces: Pieces, able: list[Array], kernels: Pieces
    ) -> None:
        self._samples, self._pieces, self._kernels = samples, pieces, kernels
        self._edges = np.append(samples.starts[0], samples.ends)
        self._seconds = (samples.ends - samples.starts) * ~samples.lost
        self._rates = np.nan_to_num(samples.values) / np.maximum(self._seconds, TINY)[:, None]
        self._rates /= np.maximum(self._seconds @ self._rates / self._seconds.sum(), TINY)
        self._active = np.minimum(self._rates / FAINT, 1) ** 2
        self._able = able

    def _within(self, so_far: Array, starts: Array, ends: Array) -> Array:
        """The sums over the samples that lie wholly in each stretch."""
        first, last = (
            np.searchsorted(self._samples.starts, starts),
            np.searchsorted(self._samples.ends, ends, "right"),
        )
        sums: Array = np.maximum(so_far[last] - so_far[first], 0)
        return sums

    def _in_sight(self, moments: Array) -> Array:
        """Whether each has samples under any offset."""
        samples = self._samples
        seen = union(samples.starts[~samples.gaps], samples.ends[~samples.gaps])
        at = np.maximum(np.searchsorted(seen[0], moments) - 1, 0)
        return np.asarray((seen[0][at] < moments - FARTHEST) & (moments + FARTHEST < seen[1][at]))

    def _strays(self, offsets: Array) -> Array:
        """The active samples next to the work that lie wholly where nothing could count."""
        samples, strays, alike = self._samples, np.zeros(len(offsets)), dict[bytes, list[int]]()
        for at, able in enumerate(self._able):
            alike.setdefault(able.tobytes(), []).append(at)
        for counters in alike.values():
            able = self._able[counters[0]]
            starts, ends = union(self._pieces.starts[able], self._pieces.ends[able])
            low, high = np.append(-np.inf, ends), np.append(starts, np.inf)
            idle = np.flatnonzero(high - low > samples.period)
            idle = idle[_some((high - low)[idle])]
            low, high = low[idle, None], high[idle, None]
            so_far = _so_far(self._active[:, counters].max(axis=1))
            # What lies deep inside says nothing, nor does an edge that can move out of sight.
            deep = low + 2 * FARTHEST, high - 2 * FARTHEST
            moved = (
                np.where(self._in_sight(edge), edge + offsets, inner)
                for edge, inner in zip((low, high), deep, strict=True)
            )
            strays += (self._within(so_far, *moved) - self._within(so_far, *deep)).sum(axis=0)
        return strays

    def _silence(self, offsets: Array) -> Array:
        """The samples in calls with no activity inside them, of labels that otherwise have some."""
        samples, pieces = self._samples, self._pieces
        active = _so_far(np.maximum(self._active.max(axis=1), samples.lost))
        every, lengths = np.arange(len(active)), pieces.ends - pieces.starts

        def silent(some: Array, offsets: Array) -> Array:
            times = pieces.starts[some, None] + offsets, pieces.ends[some, None] + offsets
            return np.asarray(
                self._within(active, *times) < self._within(every, *times).clip(0, 0.5)
            )

        starts, ends = union(pieces.starts, pieces.ends)
        pauses = np.append(starts, np.inf) - np.append(-np.inf, ends) > FARTHEST
        edges = np.sort(np.append(starts[pauses[:-1]], ends[pauses[1:]]))
        near = np.searchsorted(edges, pieces.starts - FARTHEST) < np.searchsorted(
            edges, pieces.ends + FARTHEST
        )
        others = np.flatnonzero(~near)
        quiet = pieces.labels[others[silent(others, np.zeros(1))[:, 0]]]
        loud = np.isin(pieces.labels, pieces.labels[others]) & ~np.isin(pieces.labels, quiet)
        chosen = np.flatnonzero(near & loud)
        chosen = chosen[_some(lengths[chosen])]
        silence: Array = (
            np.minimum(lengths[chosen], FARTHEST) / samples.period @ silent(chosen, offsets)
        )
        return silence

    def _unexplained(self, pieces: Pieces, offsets: Array) -> Array:
        """The logarithm of the share of the rates' variance that the labels do not explain."""
        pieces = _with_pauses(pieces)
        some = _some(pieces.ends - pieces.starts)
        label = np.unique(pieces.labels[some], return_inverse=True)[1]
        by_label = sparse.csr_array((np.ones(len(some)), (label, np.arange(len(some)))))
        places = np.arange(len(self._edges))
        (first, into_first), (last, into_last) = (
            np.divmod(np.interp(edge[some, None] + offsets, self._edges, places), 1)
            for edge in (pieces.starts, pieces.ends)
        )
        first, last = first.astype(np.int64), last.astype(np.int64)

        def summed(rates: Array | float) -> Array:
            each = np.append(rates * self._seconds, 0)
            so_far = _so_far(each)
            sums: Array = by_label @ (
                so_far[last] - so_far[first] + each[last] * into_last - each[first] * into_first
            )
            return sums

        seconds, shares = np.maximum(summed(1), 1e-9), []
        for rates in self._rates.T[busiest_counters(self._rates)]:
            counts, squares = summed(rates), summed(rates**2).sum(axis=0)
            within = squares - (counts**2 / seconds).sum(axis=0)
            whole = squares - counts.sum(axis=0) ** 2 / seconds.sum(axis=0)
            floor = LEAST_MISFIT * squares.max() + TINY
            shares.append(np.log((np.maximum(within, 0) + floor) / (np.maximum(whole, 0) + floor)))
        return np.asarray(np.mean(shares, axis=0))

    def has_more_strays(self, offset: float, other: float) -> bool:
        """Whether the first leaves more active samples where nothing could count."""
        own, others = self._strays(np.array([offset, other]))
        return bool(own > others + 0.5)

    def scores(self, offsets: Array) -> Array:
        """Lower is better."""
        scores = np.log(BLIPS + self._strays(offsets))
        # A first call may really do nothing, so silence raises a doubt but never rules one out.
        silence = self._silence(offsets)
        scores += (CLEAR + SUGGESTIVE) / 2 * np.minimum(silence - silence.min(), 1)
        scores += self._unexplained(self._pieces, offsets)
        if len(self._kernels.labels) >= FEWEST_SAMPLES:
            scores += TRACE_WEIGHT * self._unexplained(self._kernels, offsets)
        return np.asarray(scores)


def _best_ones(offsets: Array, scores: Array, below: float) -> list[float]:
    """The best of each run of offsets with scores `below` that, the very best first."""
    good = np.flatnonzero(scores < below)
    runs = np.split(good, 1 + np.flatnonzero(np.diff(good) > 1)) if len(good) else []
    bests = sorted((run[np.argmin(scores[run])] for run in runs), key=lambda at: scores[at])
    return [float(offsets[at]) for at in bests]


def _by_kernels(samples: Samples, kernels: Pieces, candidates: list[float]) -> Placing | None:
    """To within microseconds, if they fit clearly near one of the candidates."""
    found = filter(None, (sharpest_near(samples, kernels, each) for each in candidates))
    if not (fits := sorted(found, key=lambda each: each[1])):
        return None
    (best, least), *others = fits
    rivals = (each for each, misfit in others if misfit < least + SUGGESTIVE)
    return Placing(best + USUAL_OFFSET, [each + USUAL_OFFSET for each in rivals])


def _by_scores(evidence: _Evidence, start: float, step: float, others: list[float]) -> Placing:
    """The best offset near `start`. Its first rivals are the ends of those about as good."""
    offsets = start + step / 8 * np.arange(-32, 33)
    scores = evidence.scores(offsets)
    alike = offsets[scores < scores.min() + SUGGESTIVE]
    ends = float(alike[0] - step / 8), float(alike[-1] + step / 8)
    return Placing(float(offsets[np.argmin(scores)]), [*ends, *others][:MOST_RIVALS])


def find_far_offset(
    samples: Samples, pieces: Pieces, able: list[Array], kernels: Pieces, last: Placing, scrap: bool
) -> Placing:
    """The `last` chunk's offset stands unless it is ruled out. `kernels` are traced ones, and
    `able` says which pieces could count on each counter. A `scrap` of a chunk is believed only if
    it leads back to the usual offset."""
    if samples.lost.all() or (scrap and abs(last.offset) < FINEST):
        return last
    evidence, step = _Evidence(samples, pieces, able, kernels), max(samples.period / 4, FINEST / 2)
    grid = USUAL_OFFSET + step * np.arange(-(reach := round(FARTHEST / step)), reach + 1)
    scores = evidence.scores(np.concatenate([grid, [last.offset], last.rivals]))
    scores, (own,), of_rivals = np.split(scores, [len(grid), len(grid) + 1])
    near = np.abs(grid - last.offset) < max(FINEST, step) * 1.1  # which the finer search settles
    own, best = min(own, scores[near].min(initial=np.inf)), scores.min()
    if scores[reach] < min(own - (CLEAR if scrap else SUGGESTIVE), best + SUGGESTIVE):
        return Placing(USUAL_OFFSET, [])
    if scrap:
        return last
    # One sample of dense work can decide the scores, which are best with it outside all work.
    if own - best >= CLEAR and not evidence.has_more_strays(grid[np.argmin(scores)], last.offset):
        found, *others = _best_ones(grid, scores, best + SUGGESTIVE)[:MOST_RIVALS]
        if sharp := _by_kernels(samples, kernels, [found, *others]):
            return sharp
        # Calls that begin or end idle fit a false offset too, so only strays rule the last one out.
        standing = [last.offset] * (not evidence.has_more_strays(last.offset, found))
        if by_calls := sharpest_near(samples, pieces, found):
            return Placing(by_calls[0], standing + [each + by_calls[0] - found for each in others])
        return _by_scores(evidence, found, step, standing + others)

    rivals = np.array(last.rivals)
    close = np.abs(rivals - last.offset) < 2 * FINEST  # so that the offset is only roughly known
    kept = rivals[~close & (of_rivals < own + SUGGESTIVE)].tolist()
    new = _best_ones(grid, scores, own - SUGGESTIVE)
    new = [each for each in new if all(abs(each - rival) > step for rival in kept)][:MOST_RIVALS]
    if (new or close.any()) and (sharp := _by_kernels(samples, kernels, [last.offset, *new])):
        return sharp
    if close.any() and is_finest(samples.period):
        return _by_scores(evidence, last.offset, step, [*kept, *new])
    return Placing(last.offset, [*rivals[close].tolist(), *kept, *new][:MOST_RIVALS])


def refined(samples: Samples, pieces: Pieces, able: list[Array], far: Placing) -> Placing:
    """To within microseconds. That search leans to the usual offset, for which a far one stands."""
    base = (far.offset - USUAL_OFFSET) * (abs(far.offset) > FINEST)
    near = Samples(samples.starts - base, samples.ends - base, samples.values)
    offset = base + align(near, pieces, able, far.offset - base)
    return Placing(offset, far.rivals, not base and may_be_usual(samples, pieces, able, offset))
