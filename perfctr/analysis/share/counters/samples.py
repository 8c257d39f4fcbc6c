"""A chunk's counter samples, and the stretches in which some were lost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfctr.model.intervals import Array

BRIDGED = 2.5  # periods. The fit fills in so short a gap: a sample or two that CUPTI spoilt


@dataclass
class Samples:
    """In order of time. A row of NaN stands for a stretch in which samples were lost."""

    starts: Array
    ends: Array
    values: Array  # a column for each counter

    @cached_property
    def lost(self) -> Array:
        return np.asarray(np.isnan(self.values).all(axis=1))

    @cached_property
    def period(self) -> float:
        """The usual length of a sample. A chunk ends where that changes."""
        if self.lost.all():
            return 0
        return float(np.median((self.ends - self.starts)[~self.lost]))

    @cached_property
    def gaps(self) -> Array:
        """The lost stretches that are too long for the work around them to tell what they held."""
        return np.asarray(self.lost & (self.ends - self.starts > BRIDGED * self.period))
