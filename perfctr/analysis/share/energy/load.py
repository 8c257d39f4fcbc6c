"""How a card's work rises and falls inside each activity, as the counter sampler saw it.

A fit of levels alone takes each activity's power to be even. A dip at the start of one, as where
the GPU waits for the host, is then charged to a short neighbour. In a Llama's training step, that
would cost the optimizer 60% of its energy. In a gap of the counters, a piece is taken to run as the
others of its activity do. With no counters at all, only the power samples can hint at such a dip.
"""

from copy import copy

import numpy as np

from perfctr.analysis.share.energy.activities import MANY, Activities
from perfctr.analysis.share.energy.response import Response
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array

PARTS = 10  # of a period, over each of which the load is taken to be even
END_LENGTHS = 0.3, 1, 2.5  # periods, of the stretches at a piece's ends that may differ
MOST_UNEVEN = 8  # activities whose ends may differ
STEP, STEPS = 2e-3, 25  # a gap is filled in steps of so many seconds, from each end of a piece


def _steps_in_gaps(rows: Array, span: Array) -> Array:
    known = ~np.isnan(rows["counts"][:, 0])
    steps = np.arange(span[0], span[1], STEP) if known.any() else np.empty(0)
    return np.asarray(steps[~np.append(known, False)[np.searchsorted(rows["end"], steps)]])


def _filled(rates: Array, times: Array, activities: Activities) -> Array:
    """Replaces each NaN among the rates between those times. It gets the mean rate of its
    activity at the same distance from a piece's nearer end, or at the deepest one seen."""
    if (known := ~np.isnan(rates[:, 0])).all() or not known.any():
        return rates
    middles, seconds = (times[1:] + times[:-1]) / 2, np.diff(times)
    piece = np.searchsorted(activities.bounds, middles) - 1
    before, after = middles - activities.bounds[piece], activities.bounds[piece + 1] - middles
    step = np.minimum(np.minimum(before, after) / STEP, STEPS - 1).astype(np.int64)
    end = 2 * activities.of_piece[piece].astype(np.int64) + (after < before)
    place, size = (end * STEPS + step)[known], 2 * activities.count * STEPS
    seen = np.bincount(place, seconds[known], size)
    inmost = np.maximum.accumulate((seen > 0).reshape(-1, STEPS) * np.arange(STEPS), axis=1)
    like = end * STEPS + inmost[end, step]
    sums = np.array([np.bincount(place, (rate * seconds)[known], size) for rate in rates.T])
    usual = (sums / np.where(seen > 0, seen, np.nan)).T[like]
    return np.where(known[:, None], rates, usual)


class Load:
    """`rows` are of the type LOAD, and `beats` are when the power sensor took its samples."""

    def __init__(self, rows: Array, activities: Activities, beats: Array) -> None:
        ends, span = rows["end"], beats[[0, -1]]
        times = np.concatenate([span, ends, activities.bounds, _steps_in_gaps(rows, span)])
        self._times = np.unique(times.clip(*span))
        middles, seconds = (self._times[1:] + self._times[:-1]) / 2, np.diff(self._times)
        rates = rows["counts"] / np.diff(ends, prepend=-np.inf)[:, None]
        rates = np.vstack([rates, np.full(rates.shape[1], np.nan)])[np.searchsorted(ends, middles)]
        activity = activities.of_piece[np.searchsorted(activities.bounds, middles) - 1]
        rates[activity >= activities.count - activities.pooled] = np.nan
        known, rates = ~np.isnan(rates[:, 0]), _filled(rates, self._times, activities)
        usable = ~np.isnan(rates[:, 0])

        def sums(values: Array) -> Array:
            return np.bincount(activity, np.where(usable, values * seconds, 0), activities.count)

        seen, whole = sums(known), sums(usable)
        courses = [
            np.where(usable, rate - (own / np.maximum(whole, TINY))[activity], 0)
            * (whole.sum() / total)
            for rate in rates.T
            if (total := (own := sums(rate)).sum()) > 0
        ]
        mostly_seen = seen > np.bincount(activity, seconds, activities.count) / 2
        self._blind = np.append(0, np.cumsum(seconds * (~known & mostly_seen[activity])))
        # For each kind of load, times and its integral up to them.
        self._running = [(self._times, np.append(0, np.cumsum(own * seconds))) for own in courses]
        self._activities = activities

    @property
    def count(self) -> int:
        return len(self._running)

    def with_uneven_ends(self, period: float, only_in_gaps: bool) -> "Load":
        """The ends of recurring pieces may then draw more or less than their middles."""
        activities, other = self._activities, copy(self)
        other._running, other._blind = [*self._running], self._blind * (not only_in_gaps)
        bounds = activities.bounds.clip(*self._times[[0, -1]])
        lengths, blind = np.diff(bounds), np.diff(np.interp(bounds, self._times, self._blind))
        chosen = (lengths > 0) & (blind >= only_in_gaps * lengths / 2)
        counts = np.bincount(activities.of_piece[chosen & (lengths > period)])
        for activity in np.argsort(-counts)[: min(MOST_UNEVEN, (counts >= MANY).sum())]:
            at = np.flatnonzero(chosen & (activities.of_piece == activity))
            for periods in END_LENGTHS:
                end = np.minimum(periods * period, lengths[at] / 2)
                share, rest = end.sum() / lengths[at].sum(), lengths[at] - end
                parts = end * (1 - share), -rest * share  # which add up to 0 over all its pieces
                for cut, both in ((end, parts), (rest, parts[::-1])):
                    times = np.column_stack([bounds[at], bounds[at] + cut, bounds[at + 1]]).ravel()
                    other._running.append((times, np.cumsum(np.column_stack([0 * end, *both]))))
        return other

    def swings(self, edges: Array, response: Response) -> Array:
        """For each period and kind of load: how far the sensor would see it above its activities'
        means, in units of the card's mean."""
        widths = np.maximum(np.diff(edges), TINY)[:, None] / PARTS
        cuts = np.append(edges[:-1, None] + widths * np.arange(PARTS), edges[-1])
        part = np.median(widths)
        weights = response.weights(part * np.arange(PARTS)[::-1], np.full(PARTS, part))
        swings = np.empty((len(widths), self.count))
        for column, course in enumerate(self._running):
            parts = np.diff(np.interp(cuts, *course)).reshape(-1, PARTS)
            swings[:, column] = parts @ weights / weights.sum()
        return np.asarray(swings / widths)

    def blind(self, edges: Array) -> Array:
        """The periods that lie largely in a gap of a load that is otherwise known."""
        seconds = np.diff(np.interp(edges, self._times, self._blind))
        return np.asarray(seconds > np.diff(edges) / PARTS)
