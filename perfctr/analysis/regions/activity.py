"""When each region's calls ran, in a bounded number of stretches, and how alike they were."""

from typing import NamedTuple

import numpy as np

from perfctr.analysis.regions.calls import Calls
from perfctr.model.intervals import Array
from perfctr.model.result import Activity
from perfctr.recording.journal import GpuLog, Journal

FEWEST_STRETCHES = 4
ALIKE = 0.3


class Stretches(NamedTuple):
    """In nanoseconds on the journals' clock. `busy` is the part that calls took."""

    starts: Array
    ends: Array
    calls: Array
    busy: Array

    def thinned(self, most: int) -> "Stretches":
        """Those that overlap are joined, and then those with the shortest gaps."""
        if len(self.starts) < 2:
            return self
        order = np.argsort(self.starts, kind="stable")
        starts, reach = self.starts[order], np.maximum.accumulate(self.ends[order])
        gaps = starts[1:] - reach[:-1]
        kept = np.flatnonzero(gaps >= 0)
        if len(kept) >= (most := max(most, FEWEST_STRETCHES)):
            # Of gaps about as long, evenly spread ones stay: a steady loop has no real pauses.
            edges = np.arange(1, most) * len(kept) // most
            size = np.log2(gaps[kept] + 1e4).astype(np.int8) * 2
            size[edges] += 3
            kept = np.sort(kept[np.argsort(-size, kind="stable")[: most - 1]])
        firsts = np.concatenate([[0], kept + 1])
        starts, ends = starts[firsts], reach[np.append(kept, -1)]
        calls, busy = (np.add.reduceat(part[order], firsts) for part in (self.calls, self.busy))
        return Stretches(starts, ends, calls, np.minimum(busy, ends - starts))


def joined(parts: list[Stretches], name: str, gpu: int | None, origin: int, most: int) -> Activity:
    whole = Stretches(*map(np.concatenate, zip(*parts, strict=True)))
    starts, ends, calls, busy = whole.thinned(most)
    columns = (starts - origin, ends - origin, calls, busy)
    return Activity(name, gpu, *(column.tolist() for column in columns))


class CallTimes:
    """Each stay's start and end: as the GPU saw it, or with no `log` as the host did."""

    def __init__(self, journal: Journal, calls: Calls, log: GpuLog | None) -> None:
        self._calls = calls
        if log is None:
            times = journal.marks["a"]
            self._starts, self._ends = times[calls.first - 1], times[calls.end - 1]
            return
        # A marker that shares the one before's event leaves an empty span with the host's time,
        # which may be far ahead of the GPU's. Its visit takes its neighbours' times.
        visits, ends, lengths = (log.spans[name] for name in "acb")
        shared = np.zeros(calls.visits, bool)
        shared[visits] = True
        shared[visits[lengths > 0]] = False
        timed, moments = np.flatnonzero(lengths > 0), np.zeros(calls.visits + 1, np.int64)
        places = np.arange(calls.visits, dtype=np.int32)
        moments[visits[timed[::-1]]] = (ends - lengths)[timed[::-1]]
        following = np.minimum.accumulate(np.where(shared, calls.visits, places)[::-1])[::-1]
        self._starts = moments[following[calls.first]]
        moments[visits[timed]] = ends[timed]
        self._ends = moments[np.maximum.accumulate(places * ~shared)[calls.end - 1]]
        # A call that began before CUDA did has no first span.
        late = (self._starts == 0) & (self._ends > 0)
        self._starts[late] = journal.marks["a"][calls.first[late] - 1]

    def _of(self, region: int) -> tuple[Array, Array]:
        stays = self._calls.stays_of(region)
        starts, ends = self._starts[stays], self._ends[stays]
        known = (starts > 0) & (ends > 0)
        return starts[known], np.maximum(starts, ends)[known]

    def stretches(self, region: int, most: int) -> Stretches:
        starts, ends = self._of(region)
        return Stretches(starts, ends, np.ones(len(starts), np.int64), ends - starts).thinned(most)

    def scatter(self, region: int) -> float | None:
        """How far the total may differ by chance, as a share of it.

        Only calls near the median count, and only if most are: the others differ in their work, or
        were slowed by counting.
        """
        starts, ends = self._of(region)
        lengths = ends - starts
        middle = np.median(lengths) if len(lengths) else 0
        alike = lengths[np.abs(lengths - middle) < ALIKE * middle]
        if len(alike) < max(3, 0.7 * len(lengths)):
            return None
        return round(float(2 * alike.std(ddof=1) / middle / np.sqrt(len(alike))), 6)
