"""The distinct sets of open regions. All sums are kept by set, and a region's is that of its sets.

Sets are numbered in the order in which they first appear. So a call adds its region to one run of
consecutive sets, however deep the nesting.

A call that is never stopped must not count. Until it stops, it is therefore a member in its own
name, and then its sets merge with those of its region's earlier calls.
"""

from collections.abc import Mapping

import numpy as np

from perfctr.analysis.state.calls import SET_RUN, RegionSets
from perfctr.analysis.tables import appended, scramble, table
from perfctr.model.intervals import Array, ranges

MOST_LISTED = 1_000_000  # pairs of a set and a region in it: 16 MB


def _joined(runs: Array, count: int) -> Array:
    """Without overlaps within a region."""
    runs = runs[runs["high"] > runs["low"]]
    if not len(runs):
        return runs
    lows, highs = (runs["region"] * (count + 1) + runs[edge] for edge in ("low", "high"))
    order = np.argsort(lows, kind="stable")
    lows, reach = lows[order], np.maximum.accumulate(highs[order])
    gaps = np.concatenate([[True], lows[1:] > reach[:-1], [True]])
    regions, lows = np.divmod(lows[gaps[:-1]], count + 1)
    return table(SET_RUN, len(lows), region=regions, low=lows, high=reach[gaps[1:]] % (count + 1))


def _sum_over(runs: Array, amounts: Array, count: int) -> Array:
    """For each set, the amounts of the runs that hold it."""
    changes = np.zeros(count + 1, amounts.dtype)
    np.add.at(changes, runs["low"], amounts)
    np.subtract.at(changes, runs["high"], amounts)
    return np.cumsum(changes[:-1], dtype=amounts.dtype)


def with_open(sets: RegionSets, open_calls: Array, count: int = 0) -> Array:
    count = count or len(sets)
    return _joined(appended(sets.runs, table(SET_RUN, open_calls, high=count)), count)


def labels_by_name(sets: RegionSets, open_calls: Array, names: Mapping[int, str]) -> Array:
    """For each set, a hash that the same regions have in any process."""
    runs = with_open(sets, open_calls)
    regions, own = np.unique(runs["region"], return_inverse=True)
    hashes = np.array([hash(names.get(region)) for region in regions.tolist()], np.int64)
    return _sum_over(runs, hashes[own], len(sets))


def sets_holding(sets: RegionSets, regions: Array) -> Array:
    """The sets that have any of those regions."""
    runs = sets.runs[np.isin(sets.runs["region"], regions)]
    return np.flatnonzero(_sum_over(runs, np.ones(len(runs), np.int64), len(sets)))


def extend_sets(sets: RegionSets, added: int, runs: Array, open_calls: Array) -> Array:
    """Appends sets, and merges those that are the same. Returns every set's new number.

    An open call is a member from its set `low` on, which is renumbered too.
    """
    count = len(sets) + added
    runs = _joined(appended(sets.runs, runs), count)
    hashes = _sum_over(runs, scramble(runs["region"]), count)
    names = scramble(-open_calls["first"])
    hashes += _sum_over(table(SET_RUN, open_calls, high=count), names, count)
    _, firsts, same = np.unique(hashes, return_index=True, return_inverse=True)
    kept_before = np.cumsum(np.bincount(firsts + 1, minlength=count + 1))
    runs["low"], runs["high"] = kept_before[runs["low"]], kept_before[runs["high"]]
    open_calls["low"], count = kept_before[open_calls["low"]], len(firsts)

    sets.runs = _joined(runs, count)
    everything = with_open(sets, open_calls, count)
    sets.labels = _sum_over(everything, scramble(everything["region"]), count)
    sets.depths = _sum_over(everything, np.ones(len(everything), np.int64), count)
    numbers: Array = kept_before[firsts].astype(np.int32)[same]
    return numbers


class Membership:
    """Adds the sums of sets up by region, of which there are `size`. Open calls are left out."""

    def __init__(self, sets: RegionSets, size: int) -> None:
        self.labels, self.count, self.size = sets.labels, len(sets), size
        self._regions, self._low, self._high = (sets.runs[name] for name in SET_RUN.names or ())
        self._listed = int((self._high - self._low).sum()) <= MOST_LISTED
        if self._listed:
            self._regions = np.repeat(self._regions, self._high - self._low)
            self._sets = ranges(self._low, self._high)

    def per_set(self, sets: Array, values: Array) -> Array:
        return np.bincount(sets, values, self.count).astype(np.float64)  # even of no rows

    def per_region(self, per_set: Array) -> Array:
        """Running sums round more, so they serve only where very many regions are open at once."""
        if self._listed:
            parts = per_set[self._sets]
        else:
            running = np.cumsum(np.append(0, np.nan_to_num(per_set)), dtype=np.longdouble)
            parts = (running[self._high] - running[self._low]).astype(np.float64)
        return np.bincount(self._regions, parts, self.size).astype(np.float64)

    def sets_of(self, region: int) -> Array:
        own = self._regions == region
        return self._sets[own] if self._listed else ranges(self._low[own], self._high[own])

    def total(self, sets: Array, values: Array) -> Array:
        """By region, of values that each belong to one of `sets`."""
        return self.per_region(self.per_set(sets, values))
