"""When each region's calls ran, in a bounded number of stretches, and how alike they were."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from perfctr.analysis.tables import appended, last_of_each, no_rows, scramble, split_by, table
from perfctr.model.intervals import Array
from perfctr.model.result import Activity

FEWEST_STRETCHES = 4
ALIKE = 0.3  # how far a call's length may be from the median
MOST_LENGTHS = 1000  # of a region's calls, which give its scatter to 2%
SHORTEST_GAP = 10_000  # ns. Shorter ones count as equal
STRETCH = np.dtype([(name, "<i8") for name in ("region", "starts", "ends", "calls", "busy")])
LENGTH = np.dtype([("region", "<i8"), ("length", "<i8"), ("lot", "<u8")])


def _longest(gaps: Array, times: Array, count: int) -> Array:
    """Up to `count` of the gaps, in order. Of those about as long, evenly spread ones are chosen,
    as a steady loop has no real pauses."""
    octaves = np.log2(gaps + SHORTEST_GAP)
    least = np.partition(octaves, -count)[-count]
    clear, alike = octaves > least + 1, np.flatnonzero(np.abs(octaves - least) <= 1)
    places = times - np.cumsum(np.append(0, gaps[:-1] * clear[:-1]))
    evenly = np.linspace(places[0], places[-1], count - clear.sum() + 2)[1:-1]
    nearest = np.searchsorted(places[alike], evenly).clip(max=len(alike) - 1)
    return np.union1d(np.flatnonzero(clear), alike[nearest])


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
            kept = kept[_longest(gaps[kept], reach[kept], most - 1)]
        firsts = np.concatenate([[0], kept + 1])
        starts, ends = starts[firsts], reach[np.append(kept, -1)]
        calls, busy = (np.add.reduceat(part[order], firsts) for part in (self.calls, self.busy))
        return Stretches(starts, ends, calls, np.minimum(busy, ends - starts))


def joined(parts: list[Stretches], name: str, gpu: int | None, origin: int, most: int) -> Activity:
    whole = Stretches(*map(np.concatenate, zip(*parts, strict=True)))
    starts, ends, calls, busy = whole.thinned(most)
    columns = (starts - origin, ends - origin, calls, busy)
    return Activity(name, gpu, *(column.tolist() for column in columns))


@dataclass
class History:
    """A process's calls, as the host or as one GPU saw them."""

    stretches: Array = no_rows(STRETCH)
    lengths: Array = no_rows(LENGTH)  # of calls that were drawn by lot

    def add(self, regions: Array, starts: Array, ends: Array) -> None:
        count, lengths = len(regions), np.maximum(ends - starts, 0)
        times = {"starts": starts, "ends": starts + lengths, "busy": lengths}
        self.stretches = appended(
            self.stretches, table(STRETCH, count, region=regions, calls=1, **times)
        )
        drawn = table(LENGTH, count, region=regions, length=lengths, lot=scramble(starts))
        self.lengths = appended(self.lengths, drawn)

    def by_region(self) -> dict[int, Stretches]:
        columns = [self.stretches[name] for name in Stretches._fields]
        found = split_by(self.stretches["region"])
        return {region: Stretches(*(each[at] for each in columns)) for region, at in found.items()}

    def thin(self, most: int) -> None:
        """To about `most` stretches of all regions together."""
        self.lengths = self.lengths.take(np.argsort(self.lengths["lot"]))
        self.lengths = self.lengths[last_of_each(self.lengths["region"], MOST_LENGTHS)]
        regions = len(np.unique(self.stretches["region"]))
        if len(self.stretches) > 2 * max(most, FEWEST_STRETCHES * regions):
            parts = {
                region: own.thinned(most // regions) for region, own in self.by_region().items()
            }
            self.stretches = np.concatenate(
                [table(STRETCH, len(p.starts), region=k, **p._asdict()) for k, p in parts.items()]
            )

    def scatters(self) -> dict[int, float]:
        """How far each region's total may differ by chance, as a share of it.

        Only calls near the median count, and only if most are: the others differ in their work, or
        were slowed by counting.
        """
        found, calls = {}, np.bincount(self.stretches["region"], self.stretches["calls"])
        enough = self.lengths[calls[self.lengths["region"]] >= 3]
        for region, at in split_by(enough["region"]).items():
            lengths = enough["length"][at]
            middle = np.median(lengths)
            alike = lengths[np.abs(lengths - middle) < ALIKE * middle]
            if len(alike) >= max(3, (1 - ALIKE) * len(lengths)):
                count = len(alike) * calls[region] / len(lengths)
                found[region] = round(float(2 * alike.std(ddof=1) / middle / np.sqrt(count)), 6)
        return found
