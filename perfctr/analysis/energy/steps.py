"""Signals that keep one value from an edge to the next, and their means over a region's times."""

import numpy as np

from perfctr.model.intervals import Array

LEAST_COVERED = 0.9


class Steps:
    """The times between `edges`. One that is far longer than the rest is a gap in the data."""

    def __init__(self, edges: Array) -> None:
        self.edges = edges
        self.widths = np.diff(edges)
        self.period = float(np.median(self.widths)) if len(self.widths) else 0
        self.valid = self.widths < 3 * self.period

    def overlap(self, starts: Array, ends: Array) -> tuple[slice, Array] | None:
        """Some steps, and the seconds of a `union` in each. None if they miss too much of it."""
        if not len(starts) or not len(self.widths):
            return None
        low = max(int(np.searchsorted(self.edges, starts[0])) - 1, 0)
        high = max(int(np.searchsorted(self.edges, ends[-1])), low)
        after = np.cumsum(ends - starts)
        inside = np.interp(
            self.edges[low : high + 1],
            np.column_stack([starts, ends]).ravel(),
            np.column_stack([after - (ends - starts), after]).ravel(),
        )
        own = np.diff(inside) * self.valid[low:high]
        covered = own.sum() > 0 and own.sum() >= LEAST_COVERED * after[-1]
        return (slice(low, low + len(own)), own) if covered else None

    def mean(
        self, means: Array, starts: Array, ends: Array, levels: tuple[float, float], blur: float
    ) -> tuple[float, float] | None:
        """The mean over a `union`, and its worst error if the edges may be `blur` out of place."""
        found = [self.overlap(starts + shift, ends + shift) for shift in (0, -blur, blur)]
        if not found[0]:
            return None
        value, *moved = (float(own @ means[at] / own.sum()) for at, own in filter(None, found))
        misplaced = max((abs(other - value) for other in moved), default=0)
        return value, misplaced + self._sharing_error(means, *found[0], *levels)

    def _sharing_error(self, means: Array, at: slice, own: Array, low: float, high: float) -> float:
        """The worst error of a mean, if the rest of each step had any level from low to high."""
        other = np.maximum(self.widths[at] - own, 0)
        up, down = np.maximum(high - means[at], 0), np.maximum(means[at] - low, 0)
        worst = max(
            np.minimum(own * up, other * down).sum(), np.minimum(own * down, other * up).sum()
        )
        return float(worst / own.sum())
