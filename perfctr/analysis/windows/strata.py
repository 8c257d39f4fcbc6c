"""Estimates the counts of all launches from those that ran in windows.

A stratum is one kernel or kind of copy in one set of open regions, within a factor 2 in size. Its
uncounted launches get the counted ones' count per thread or byte, each weighted by those near it.
"""

from functools import cached_property

import numpy as np

from perfctr.analysis.statistics import ratio_estimate, unseen_share
from perfctr.analysis.tables import groups, split_by
from perfctr.groups.counters import (
    CANARY,
    adds_up,
    counts_only_kernels,
    follows_the_clock,
    patches_kernels,
)
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

STRATUM = ("label", "symbol", "octave")
LEAST_WEIGHT = 0.25  # of a sample whose neighbours were all counted
CLOCK_SWING = 0.15  # an H100 at its power limit runs about this much below its top clock


def nearest_counts(samples: Array, rest: Array, counts: Array | None = None) -> Array:
    """For each sample, how many of the other launches are nearest to it in order.

    That follows a trend however the odds and the passes' turns have changed along the way.
    """
    nearest = np.searchsorted((samples[1:] + samples[:-1]) / 2, rest)
    return np.maximum(np.bincount(nearest, counts, len(samples)), LEAST_WEIGHT)


def estimate_rest(
    counts: Array, sizes: Array, weights: Array, size: float, launches: int
) -> tuple[float, float]:
    """The total of the uncounted launches, which have `size` in all, and its error.

    Samples that agree do not show that the rest agrees. A kind of launch that they missed is taken
    to differ from the mean by as much as the mean. The other kinds lie within the samples' range.
    """
    ratio, error, samples = ratio_estimate(counts[:, None], sizes, weights)
    total = float(ratio[0] * size)
    farthest = np.abs(counts / sizes - ratio[0]).max()
    scatter = min(error[0] * np.sqrt(1 + samples / launches), farthest) * size
    return total, float(scatter + total * unseen_share(samples))


class Launches:
    """`values` are VALUE records, and `passes` has the counters that they number."""

    def __init__(self, rows: Array, values: Array, passes: list[list[str]]) -> None:
        self.rows, self.passes = rows, passes
        self.opens = has(rows, r.LAUNCH_OPENS) & (rows["window"] > 0)
        self._openers = np.flatnonzero(self.opens)
        self.window = self._row_of(rows["window"])  # that opened it, or -1
        # A window that had to stay open may hold several regions' work, and then tells nothing.
        mixed = self.window[(self.window >= 0) & (rows["label"] != rows["label"][self.window])]
        self.window[np.isin(self.window, mixed)] = -1
        inside = self.window >= 0
        self.alone = inside & (np.bincount(self.window[inside], None, len(rows))[self.window] == 1)
        self.stratum, self.first = groups(rows, *STRATUM)

        values = values[self._row_of(values["launch"]) >= 0]
        self._readings: dict[str, Array] = {}
        for index, name in enumerate(name for batch in passes for name in batch):
            own = values[values["counter"] == index]
            column = self._readings.setdefault(name, np.full(len(rows), np.nan))
            column[self._row_of(own["launch"])] = own["value"]

    def _row_of(self, windows: Array) -> Array:
        numbers = np.append(self.rows["window"][self._openers], -1)
        at = np.searchsorted(numbers[:-1], windows)
        return np.where(numbers[at] == windows, np.append(self._openers, -1)[at], -1)

    @cached_property
    def by_stratum(self) -> list[Array]:
        return list(split_by(self.stratum).values())

    def read(self, counter: str) -> Array:
        """For each row, the value of its window, or NaN."""
        values = self._readings.get(counter, np.full(len(self.rows), np.nan))
        return np.where(self.window >= 0, values[self.window], np.nan)

    def read_any(self, counters: list[str]) -> Array:
        read = np.zeros(len(self.rows), bool)
        for counter in counters:
            read |= ~np.isnan(self.read(counter))
        return read

    @cached_property
    def answered(self) -> Array:
        return self.read_any(list(self._readings))


class Estimate:
    """Of one counter. `seconds` has each row's rough time, the weight if it is a ratio."""

    def __init__(self, launches: Launches, seconds: Array, counter: str) -> None:
        self._launches, self._seconds, self._counter = launches, seconds, counter

    def columns(self) -> dict[str, Array]:
        """What each row adds to the columns of windows.SUMS."""
        launches, counter, seconds = self._launches, self._counter, self._seconds
        rows, patching = launches.rows, patches_kernels(counter)
        values, kernel = launches.read(counter), has(rows, r.LAUNCH_KERNEL)
        graph, peer = has(rows, r.LAUNCH_GRAPH), has(rows, r.LAUNCH_PEER)
        unpatched = patching & kernel & (launches.read(CANARY) == 0)
        values[unpatched] = np.nan
        read, count = ~np.isnan(values), rows["count"]
        idle = ~read & ((peer & ~graph) | (counts_only_kernels(counter) & ~kernel & ~graph))

        estimate = self._sums if adds_up(counter) else self._means
        totals, errors, missing = estimate(values, ~read & ~idle & (count > 0))
        if follows_the_clock(counter) and not adds_up(counter):
            totals, errors, missing = self._clock(values, totals, errors, missing)
        siblings = [n for batch in launches.passes if counter in batch for n in batch if adds_up(n)]
        return {
            "value": totals,
            "error": errors,
            "busy": seconds * ~idle,
            "unknown": seconds * missing,
            "read": count * read,
            "unread": count * (~read & ~idle),
            "peers": count * (peer & kernel & ~read),
            "peer_graphs": count * (peer & graph),
            "graphs": missing & graph & patching,
            "unpatched": missing & unpatched,
            "valueless": missing & launches.read_any(siblings),
            "unanswered": missing & (launches.window >= 0) & ~launches.answered,
        }

    def _samples(self, values: Array, members: Array) -> Array:
        """A stratum's first launch may be a warm-up, so it speaks for others only if it must."""
        samples: Array = members[self._launches.alone[members] & ~np.isnan(values[members])]
        later: Array = samples[samples != self._launches.first[self._launches.stratum[samples]]]
        return later if len(later) else samples

    def _weights(self, samples: Array, rest: Array) -> Array:
        rows = self._launches.rows
        return nearest_counts(rows["number"][samples], rows["number"][rest], rows["count"][rest])

    def _sums(self, values: Array, missing: Array) -> tuple[Array, Array, Array]:
        """For each row: what it adds to its regions' value and error, and whether it has none.

        A stratum with no sample takes its kernel's others, which may be wrong by their whole size.
        """
        launches, rows = self._launches, self._launches.rows
        symbols, sizes = rows["symbol"], rows["size"]
        totals = np.nan_to_num(values) * (launches.opens & (rows["count"] > 0))
        errors, sampled = np.zeros(len(values)), np.flatnonzero(launches.alone & ~np.isnan(values))
        for members in launches.by_stratum if missing.any() else ():
            if not len(rest := members[missing[members]]):
                continue
            own = self._samples(values, members)
            at = own if len(own) else sampled[symbols[sampled] == symbols[rest[0]]]
            if len(at):
                size, count = sizes[rest].sum(), rows["count"][rest].sum()
                total, error = estimate_rest(
                    values[at], sizes[at], self._weights(at, rest), size, count
                )
                error += total * (not len(own))
                totals[rest], errors[rest] = total * sizes[rest] / size, error * sizes[rest] / size
                missing[rest] = False
        return totals, errors, missing

    def _means(self, values: Array, missing: Array) -> tuple[Array, Array, Array]:
        """The same for a ratio, times each row's seconds."""
        levels, errors = np.nan_to_num(values), np.zeros(len(values))
        for members in self._launches.by_stratum if missing.any() else ():
            rest, at = members[missing[members]], self._samples(values, members)
            if len(rest) and len(at):
                weights = self._weights(at, rest)
                levels[rest], errors[rest] = estimate_rest(
                    values[at], np.ones(len(at)), weights, 1, 1
                )
                missing[rest] = False
        return levels * self._seconds, errors * self._seconds, missing

    def _clock(
        self, values: Array, totals: Array, errors: Array, missing: Array
    ) -> tuple[Array, Array, Array]:
        """A peak or a clock is the card's, whatever runs, so any window speaks for any launch."""
        seen, seconds = values[~np.isnan(values)], self._seconds
        if not len(seen):
            return totals, errors, missing
        swing = np.ptp(seen) if len(seen) > 1 else CLOCK_SWING * seen[0]
        swing *= self._counter.endswith("per_second")
        totals = np.where(missing, seen.mean() * seconds, totals)
        return totals, swing * seconds * np.isnan(values), np.zeros(len(values), bool)
