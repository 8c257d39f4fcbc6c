"""Checks a fit against the pieces whose edges fell on a sample's edge.

Those are divided from their neighbours exactly, and a piece that ends in the middle of a sample
rests most on the fit. The sampler keeps its own time, so where in a sample an edge falls says
nothing of the work. If a label's counts follow that all the same, the fit has misplaced them.
"""

import numpy as np

from perfctr.analysis.share.counters.cells import Cells
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array

FEWEST_PIECES = 12
CLEAR = 3  # standard errors, as every label is checked at both ends, for every counter
RIDGE = 0.1  # for a loop that keeps step with the sampler, and so shows nothing


class Edges:
    """`label` has each cell's. `lengths` and `lost` are the samples'."""

    def __init__(
        self, cells: Cells, label: Array, lengths: Array, lost: Array, period: float
    ) -> None:
        self._cells = cells
        firsts = np.flatnonzero(np.diff(cells.piece, prepend=-1))
        lasts = np.append(firsts, len(cells.piece))[1:] - 1
        sampled = np.bincount(cells.piece, cells.seconds * ~lost[cells.sample])[cells.piece[firsts]]
        whole = (sampled > (1 - 1e-6) * cells.length[firsts]) & (cells.length[firsts] > period)
        whole &= np.bincount(label[firsts], whole)[label[firsts]] >= FEWEST_PIECES
        self._at = np.array([firsts[whole], lasts[whole]])  # the cells at each piece's two edges
        self._label = np.unique(label[self._at[0]], return_inverse=True)[1]
        self._sizes = np.bincount(self._label)
        part = cells.seconds[self._at] / lengths[cells.sample[self._at]]
        self._depth = 4 * part * (1 - part)  # 0 at a sample's edge, and 1 in its middle

    def _sums(self, values: Array) -> Array:
        return np.bincount(self._label, values)

    def _centred(self, values: Array) -> Array:
        return np.asarray(values - (self._sums(values) / self._sizes)[self._label])

    def _slopes(self, surplus: Array) -> Array:
        """For each label and edge, of the surplus over the depth. 0 unless that is clear."""
        sides, surplus = [self._centred(own) for own in self._depth], self._centred(surplus)
        gram = np.array([[self._sums(one * other) for one in sides] for other in sides]).T
        inverse = np.linalg.inv(gram + RIDGE * np.eye(2))
        pull = np.array([self._sums(own * surplus) for own in sides]).T
        slopes = np.einsum("lij,lj->li", inverse, pull)
        noise = (self._sums(surplus**2) - (slopes * pull).sum(axis=1)) / (self._sizes - 3)
        variances = noise[:, None] * inverse.diagonal(axis1=1, axis2=2)
        return np.asarray(slopes * (slopes**2 > CLEAR**2 * variances))

    def misplaced(self, surplus: Array) -> Array:
        """How many counts each cell has too many, from what it got beyond the fit's prediction.

        Only what one piece in a sample seems to have gained and another to have lost counts.
        """
        cells, excess = self._cells, np.zeros(len(surplus))
        if not len(self._label):
            return excess
        of_pieces = np.bincount(cells.piece, surplus)[cells.piece[self._at[0]]]
        excess[self._at] = self._slopes(of_pieces)[self._label].T * self._depth
        gained, lost = (
            np.bincount(cells.sample, e.clip(0))[cells.sample] for e in (excess, -excess)
        )
        own = np.where(excess > 0, gained, lost)
        return np.asarray(excess * np.minimum(gained, lost) / np.maximum(own, TINY))
