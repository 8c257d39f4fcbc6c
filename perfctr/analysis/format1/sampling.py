"""Fills in the units that were not measured from like units that were."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.format1.estimator import Series
from perfctr.model.intervals import Array


def alike(keys: Array, wanted: Array) -> list[Array]:
    """For each wanted key, the indices that have it, in order."""
    members = np.flatnonzero(np.isin(keys, wanted))
    members = members[np.argsort(keys[members], kind="stable")]
    return np.split(members, np.flatnonzero(np.diff(keys[members])) + 1)


@dataclass
class Guide:
    """Each unit's GPU time, or NaN: where it ran undisturbed, and where it ran at full speed."""

    undisturbed: Array
    unslowed: Array
    unlike: bool = False  # the units may differ in size, and one with no time cannot borrow


class Sampled:
    """Per-unit columns that can be summed over any region."""

    def __init__(self, values: Array, weights: Array) -> None:
        self.values = values.copy()  # own or borrowed; NaN while neither
        self.weights = weights
        self.settled = np.zeros(len(values), bool)
        self.variance = np.zeros(len(values))
        self.instability = np.zeros(len(values))

    @property
    def missing(self) -> Array:
        mask: Array = np.isnan(self.values) & (self.weights > 0)
        return mask

    @property
    def weighted(self) -> Array:
        products: Array = np.nan_to_num(self.values) * self.weights
        return products

    def borrow(self, keys: Array, lenders: Array, guide: Guide | None = None) -> None:
        """Fill missing units from `lenders` with the same key."""
        missing = self.missing
        if guide and guide.unlike:
            missing &= ~np.isnan(guide.undisturbed)
        # A measured unit with extra weight stands for others just as a lender does.
        takers = missing | (lenders & (self.weights > 1) & ~self.settled)
        if not takers.any() or not lenders.any():
            return
        for units in alike(keys, np.unique(keys[lenders])):
            if not takers[units].any():
                continue
            at = np.flatnonzero(lenders[units])
            # A first unit may be a warm-up: it speaks only for itself if another can speak.
            at = at[1:] if at[0] == 0 and len(at) > 1 else at
            empty = missing[units]
            loans = takers[units] * (self.weights[units] - ~empty)
            series = Series(loans, at, self.values[units[at]], bool(guide and guide.unlike))
            if guide:
                prediction = series.guided(guide.undisturbed[units], guide.unslowed[units[at]])
            else:
                prediction = series.unguided()
            self.values[units[empty]] = prediction.values[empty]
            self.settled[units] = True
            self.variance[units[at[0]]] += prediction.variance
            self.instability[units[at[0]]] += prediction.instability
