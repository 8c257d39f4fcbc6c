"""Lets equal visits stand for each other where some were cut into units and some left whole."""

import numpy as np

from perfctr.analysis.format1.estimator import Series, nearest
from perfctr.analysis.format1.sampling import alike
from perfctr.analysis.format1.units import Units
from perfctr.model.intervals import Array


class StandIns:
    """If a whole visit is `usable`, it stands for the cut ones that were not fully `measured`.
    If none is, the cut ones stand for the whole ones.

    `times` are the units' undisturbed times, or NaN. They show how far that can be trusted.
    """

    def __init__(
        self, units: Units, usable: Array, measured: Array, times: Array | None = None
    ) -> None:
        self._starts = starts = np.flatnonzero(units.opens)
        self._units, self._times = units, times
        self._weights, self._doubt = np.ones(len(starts)), np.zeros(len(starts))
        self._lenders = np.full(len(starts), -1)
        visit = np.cumsum(units.opens) - 1
        cut = units.split[starts]
        complete = np.bincount(visit, ~measured, len(starts)) == 0
        keys = units.visit_signature[np.append(starts[1:], units.count)[: len(starts)] - 1]

        for equal in alike(keys, np.intersect1d(keys[cut], keys[~cut])):
            whole = equal[~cut[equal]]
            if len(lenders := whole[usable[starts[whole]]]):
                takers = equal[cut[equal] & ~complete[equal]]
                self._lenders[takers] = starts[self._lend(lenders, takers)]
            elif not complete[whole].all():
                self._lend_from_cut(equal, cut[equal])

        self.weights = self._weights[visit]  # how many times each unit counts
        self.lenders = self._lenders[visit]  # the whole unit that stands for it, or -1
        self.doubt = self._doubt[visit]  # the error that it lends, in multiples of its value

    def apportion(self, values: Array, takers: Array) -> Array:
        """A rough value for each taker that is like a unit for which a whole visit stands, or NaN.

        That visit's value is shared out by launches, which is right in sum for a visit that has
        nearly the same units, as a first training step does.
        """
        units, rough = self._units, np.full(len(values), np.nan)
        parts = np.flatnonzero(self.lenders >= 0)
        if len(parts) and takers.any():
            whole = self.lenders[parts]
            shares = values[whole] * units.launches[parts] / np.maximum(units.launches[whole], 1)
            keys, group = np.unique(units.signature[parts], return_inverse=True)
            means = np.bincount(group, shares) / np.bincount(group)
            like = takers & np.isin(units.signature, keys)
            rough[like] = means[np.searchsorted(keys, units.signature[like])]
        return rough

    def _lend(self, lenders: Array, takers: Array) -> Array:
        chosen: Array = lenders[nearest(lenders, takers)]
        self._weights[takers] = 0
        np.add.at(self._weights, chosen, 1)
        return chosen

    def _lend_from_cut(self, equal: Array, cut: Array) -> None:
        at = np.flatnonzero(cut)
        at = at[1:] if len(at) > 1 else at  # the first may be a warm-up
        self._lend(equal[at], equal[~cut])
        if self._times is not None:
            times = np.where(cut, np.nan, self._times[self._starts[equal]])
            series = Series(1.0 * ~cut, at, np.ones(len(at)))
            error = series.guided(times, np.full(len(at), np.nan)).half_width
            self._doubt[equal[at]] = error / len(at)
