"""Pairs a journal's markers into calls.

Visit v is the stretch after marker number v, counting from 1, and visit 0 the one before any.
A stay is a run of visits during which a region has at least one call open.
"""

from functools import cached_property

import numpy as np

from perfctr.model.intervals import Array
from perfctr.recording.journal import START, Journal

STAYS_ASKED = 24
MOST_LISTED = 1_000_000  # pairs of a set and a region in it


def scramble(numbers: Array) -> Array:
    """A 64-bit hash of each number."""
    mixed = (numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)) * np.uint64(
        0xBF58476D1CE4E5B9
    )
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0x94D049BB133111EB)
    hashed: Array = mixed ^ (mixed >> np.uint64(29))
    return hashed


def ranges(starts: Array, ends: Array) -> Array:
    """The numbers from each start up to its end, one range after another."""
    lengths = ends - starts
    numbers: Array = np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    return numbers


def _depths(regions: Array, steps: Array) -> Array:
    """The region's open calls after each marker. Markers must be sorted by region."""
    running = np.cumsum(steps)
    first = np.searchsorted(regions, regions)
    depths: Array = running - (running - steps)[first]
    return depths


def unstopped(regions: Array, steps: Array, limit: int) -> Array:
    """The starts whose depth never falls below their own again. Markers are sorted by region, and
    no depth reaches `limit`."""
    ranked = _depths(regions, steps) + regions.astype(np.int64) * limit
    mask: Array = (steps > 0) & (np.minimum.accumulate(ranked[::-1])[::-1] == ranked)
    return mask


class Calls:
    """Calls that were never stopped are set aside: `open_calls` counts them, nothing else does."""

    def __init__(self, journal: Journal) -> None:
        marks = journal.marks
        self.visits = len(marks) + 1
        self.size = int(marks["id"].max(initial=0)) + 1
        order = np.argsort(marks["id"], kind="stable").astype(np.int32)
        regions = marks["id"][order].astype(np.int32)
        steps = np.where(marks["kind"][order] == START, np.int8(1), np.int8(-1))

        # Only a damaged journal has a stop with no start. It takes the depth to a new low.
        depths = _depths(regions, steps)
        if depths.min(initial=0) < 0:
            lowest = np.minimum(depths, 0) - regions.astype(np.int64) * self.visits
            lowest = np.minimum.accumulate(lowest)
            opens = np.diff(regions, prepend=-1) != 0
            matched = np.where(opens, steps > 0, np.diff(lowest, prepend=0) == 0)
            order, regions, steps = order[matched], regions[matched], steps[matched]

        del depths
        left_open = unstopped(regions, steps, self.visits)
        self.open_calls = np.bincount(regions[left_open], minlength=self.size)
        order, regions, steps = order[~left_open], regions[~left_open], steps[~left_open]
        self.calls = np.bincount(regions[steps < 0], minlength=self.size)

        depths = _depths(regions, steps)
        opening, closing = (steps > 0) & (depths == 1), depths == 0
        by_start = np.argsort(order[opening])
        self.region = regions[opening][by_start]
        self.first = order[opening][by_start] + 1
        self.end = order[closing][by_start] + 1  # one past the stay's last visit
        self.wall = np.maximum(marks["a"][self.end - 1] - marks["a"][self.first - 1], 0) / 1e9
        self._marks = marks
        self._implicit = [journal.whole_run or 0, *journal.kernels]
        self._paired = np.sort(order)

    def visit_starts(self) -> Array:
        return np.concatenate([[0], self._marks["a"] / 1e9])

    def per_stay(self, per_visit: Array) -> Array:
        if not len(self.first):
            return np.zeros(0)
        bounds = np.column_stack([self.first, self.end]).ravel()
        sums: Array = np.add.reduceat(per_visit.astype(np.float64, copy=False), bounds)[::2]
        return sums

    def stays_per_region(self, per_stay: Array) -> Array:
        return np.bincount(self.region, per_stay, minlength=self.size)

    @cached_property
    def _by_region(self) -> tuple[Array, Array]:
        order = np.argsort(self.region, kind="stable").astype(np.int32)
        return order, np.searchsorted(self.region[order], np.arange(self.size + 1))

    def stays_of(self, region: int) -> Array:
        order, bounds = self._by_region
        return order[bounds[region] : bounds[region + 1]]

    def parents(self) -> dict[int, int]:
        """For each marked region, the innermost one around each of some evenly spread stays."""
        order, bounds = self._by_region
        some = bounds[1:] > bounds[:-1]
        places = np.linspace(bounds[:-1][some], bounds[1:][some] - 1, STAYS_ASKED)
        chosen = np.unique(order[places.round().astype(np.int64)])
        moments = self.first[chosen]
        around = np.searchsorted(moments, self.first) < np.searchsorted(moments, self.end)
        around &= ~np.isin(self.region, self._implicit)
        asked, found = set(chosen.tolist()), dict[int, int | None]()
        stack: list[tuple[int, int]] = []
        for stay in np.flatnonzero(around).tolist():
            region, end = int(self.region[stay]), int(self.end[stay])
            while stack and stack[-1][1] < end:
                stack.pop()
            if stay in asked:
                parent = stack[-1][0] if stack else None
                found[region] = parent if found.get(region, parent) == parent else None
            stack.append((region, end))
        return {region: parent for region, parent in found.items() if parent is not None}

    def crossing(self) -> tuple[int, int] | None:
        """Two regions of different threads that overlap without nesting, if there are any."""
        marks = self._marks[self._paired]
        marks = marks[~np.isin(marks["id"], self._implicit)]
        if not len(marks) or marks["b"].min() == marks["b"].max():
            return None
        steps = np.where(marks["kind"] == START, 1, -1)
        level = np.cumsum(steps) + (steps < 0)
        pairs = marks[np.argsort(level, kind="stable")].reshape(-1, 2)
        starts, stops = pairs[:, 0], pairs[:, 1]
        crossed = np.flatnonzero((starts["b"] != stops["b"]) & (starts["id"] != stops["id"]))
        return (
            (int(starts["id"][crossed[0]]), int(stops["id"][crossed[0]])) if len(crossed) else None
        )


class OpenSets:
    """The distinct sets of open regions. A region's total is the sum over the sets that hold it."""

    def __init__(self, calls: Calls) -> None:
        changes = np.zeros(calls.visits, np.uint64)
        changes[calls.first] = changes[calls.end] = scramble(calls.region)
        np.bitwise_xor.accumulate(changes, out=changes)
        self.hashes, examples = np.unique(changes, return_index=True)
        self.of_visit = np.searchsorted(self.hashes, changes).astype(np.int32)
        # One visit stands for each set, and its regions are those with a stay around that visit.
        by_visit = np.argsort(examples)
        low, high = (np.searchsorted(examples[by_visit], v) for v in (calls.first, calls.end))
        some = high > low
        self._by_visit, self._size = by_visit, calls.size
        self._regions, self._low, self._high = calls.region[some], low[some], high[some]
        self._listed = int((high - low).sum(dtype=np.int64)) <= MOST_LISTED
        if self._listed:
            self._regions = np.repeat(self._regions, self._high - self._low)
            self._sets = by_visit[ranges(self._low, self._high)]

    def sum_by_region(self, sets: Array, values: Array) -> Array:
        """Running sums round more, so they serve only where very many regions are open at once."""
        per_set = np.bincount(sets, values, len(self.hashes))
        if self._listed:
            parts = per_set[self._sets]
        else:
            running = np.cumsum(
                np.append(0, np.nan_to_num(per_set[self._by_visit])), dtype=np.longdouble
            )
            parts = (running[self._high] - running[self._low]).astype(np.float64)
        return np.bincount(self._regions, parts, self._size).astype(np.float64)

    def per_region(self, per_visit: Array) -> Array:
        return self.sum_by_region(self.of_visit, per_visit)
