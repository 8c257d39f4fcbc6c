"""How far the fit may misplace work that crowds into one end of a light piece.

A region that mostly waits, or does little, can end with a short and dense kernel. A profile is too
coarse to tell that from the start of a heavier neighbour's work, so the neighbour gets much of it,
and the fit's own errors do not show that. Two signs remain: the light piece counts more at that end
than elsewhere, and the neighbour's rate there is not its usual one.
"""

from functools import partial

import numpy as np

from perfctr.analysis.share.counters.cells import Cells
from perfctr.analysis.share.counters.design import outermost
from perfctr.analysis.statistics import TINY
from perfctr.model.intervals import Array

# These come from simulations of such kernels, of 5 to 300 us.
HEAVIER = 2  # times a label's mean rate, from which a neighbour can take its counts
MOST_UNSEEN = 10  # times the counts that the fit has found to crowd there
# The most that a neighbour gains and loses, as its work in so much of a profile's outermost part.
MOST_GAINED, MOST_LOST = 1.0, 0.2


def _means(label: Array, values: Array) -> Array:
    return np.asarray(np.bincount(label, values)[label] / np.bincount(label)[label])


def crowding_misfit(cells: Cells, label: Array, counts: Array, period: float) -> Array:
    """A standard error for each cell's `counts`. `label` has each cell's."""
    misfit = np.zeros(len(counts))
    if not cells.between_events:
        return misfit
    usual = _means(label, counts) / np.maximum(_means(label, cells.seconds), TINY)
    excess = counts - usual * cells.seconds
    for end in (cells.low == 0, cells.high == cells.length):
        at = np.flatnonzero(end)
        mean = partial(_means, label[at])
        their_counts, their_seconds, their_excess = (
            mean(np.bincount(cells.sample, each)[cells.sample[at]] - each[at])
            for each in (counts, cells.seconds, excess)
        )
        their_rate = their_counts / np.maximum(their_seconds, TINY)
        unresolved = their_rate * outermost(cells.length[at], period)
        moved = np.abs(their_excess.clip(-MOST_LOST * unresolved, MOST_GAINED * unresolved))
        moved = np.minimum(moved, MOST_UNSEEN * mean(excess[at]))
        misfit[at] = np.maximum(misfit[at], moved * (their_rate > HEAVIER * usual[at]))
    return misfit
