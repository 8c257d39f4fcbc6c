"""How a card's work rises and falls inside each activity, as the counter sampler saw it.

A fit of levels alone takes each activity's power to be even. A dip at the start of one, as where
the GPU waits for the host, is then charged to a short neighbour. In a Llama's training step, that
would cost the optimizer 60% of its energy.
"""

import numpy as np

from perfctr.analysis.share.energy.activities import Activities
from perfctr.analysis.share.energy.response import Response
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array

PARTS = 10  # of a period, over each of which the load is taken to be even


class Load:
    """`rows` are of the type LOAD, and `beats` are when the power sensor took its samples."""

    def __init__(self, rows: Array, activities: Activities, beats: Array) -> None:
        ends, span = rows["end"], beats[[0, -1]]
        times = np.concatenate([span, ends, activities.bounds]).clip(*span)
        self._times = np.unique(times)
        middles, seconds = (self._times[1:] + self._times[:-1]) / 2, np.diff(self._times)
        rates = rows["counts"] / np.diff(ends, prepend=-np.inf)[:, None]
        rates = np.vstack([rates, np.full(rates.shape[1], np.nan)])[np.searchsorted(ends, middles)]
        activity = activities.of_piece[np.searchsorted(activities.bounds, middles) - 1]
        known = ~np.isnan(rates[:, 0]) & (activity < activities.count - activities.pooled)

        def sums(values: Array) -> Array:
            return np.bincount(activity, np.where(known, values * seconds, 0), activities.count)

        seen = sums(np.ones(len(seconds)))
        courses = [
            np.where(known, rate - (own / np.maximum(seen, TINY))[activity], 0) * seen.sum() / total
            for rate in rates.T
            if (total := (own := sums(rate)).sum()) > 0
        ]
        mostly_seen = seen > np.bincount(activity, seconds, activities.count) / 2
        self._blind = np.append(0, np.cumsum(seconds * (~known & mostly_seen[activity])))
        self._running = [np.append(0, np.cumsum(course * seconds)) for course in courses]
        self.count = len(courses)

    def swings(self, edges: Array, response: Response) -> Array:
        """For each period and kind of load: how far the sensor would see it above its activities'
        means, in units of the card's mean."""
        widths = np.maximum(np.diff(edges), TINY)[:, None] / PARTS
        cuts = np.append(edges[:-1, None] + widths * np.arange(PARTS), edges[-1])
        part = np.median(widths)
        weights = response.weights(part * np.arange(PARTS)[::-1], np.full(PARTS, part))
        swings = np.empty((len(widths), self.count))
        for column, running in enumerate(self._running):
            parts = np.diff(np.interp(cuts, self._times, running)).reshape(-1, PARTS)
            swings[:, column] = parts @ weights / weights.sum()
        return np.asarray(swings / widths)

    def blind(self, edges: Array) -> Array:
        """The periods that lie largely in a gap of a load that is otherwise known."""
        seconds = np.diff(np.interp(edges, self._times, self._blind))
        return np.asarray(seconds > np.diff(edges) / PARTS)
