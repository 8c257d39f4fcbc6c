"""What a fit gives each row of work, with draws of its errors."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.state.samples import REPLICATES
from perfctr.analysis.statistics import replicate_error
from perfctr.model.intervals import Array


def draws_of(errors: Array, seed: int) -> Array:
    """Replicates of errors that move together. A seed's draws are the same in every chunk."""
    draws = np.random.default_rng(seed).standard_normal((1, REPLICATES))
    return np.outer(errors, draws / replicate_error(draws, 1))


@dataclass
class Shares:
    """For each row and counter."""

    counts: Array
    cells: Array  # the counts of each cell instead
    replicates: Array  # how far the counts move in each of REPLICATES draws of the fit's errors
    doubt: Array  # what was filled in for lost samples, or shared out with no model of its own

    def allow_for(self, other: "Shares", seed: int = 0) -> None:
        """Widens the intervals by the difference."""
        self.replicates += draws_of(other.counts - self.counts, seed)

    def take_in(self, other: "Shares", seed: int) -> None:
        """Widens the intervals so that they hold the other's."""
        self.allow_for(other, seed)
        moved = np.abs(other.counts - self.counts)
        self.doubt += np.minimum(moved, replicate_error(other.replicates, axis=1))
