"""Each region's counts from the launches that ran in windows.

A stratum is one kernel or kind of copy in one set of open regions, within a factor 2 in size. Its
uncounted launches get the counted ones' count per thread or byte, each weighted by those near it.
"""

from dataclasses import replace

import numpy as np

from perfctr.analysis import measured as m
from perfctr.analysis.measured import Counted
from perfctr.analysis.statistics import ratio_estimate
from perfctr.analysis.time.gpu import GpuTimes
from perfctr.analysis.time.spans import Spans, has
from perfctr.groups.counters import (
    CANARY,
    adds_up,
    counts_only_kernels,
    follows_the_clock,
    patches_kernels,
)
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, leaving_out, unavailable
from perfctr.recording import journal as j

LEAST_WEIGHT = 0.25  # of a sample whose neighbours were all counted
CLOCK_SWING = 0.15  # an H100 at its power limit runs about this much below its top clock


def unseen_share(samples: float) -> float:
    """The share of launches that may be of a kind which that many samples all missed, at 95%."""
    return float(1 - 0.05 ** (1 / max(samples, 1)))


def nearest_counts(samples: Array, rest: Array) -> Array:
    """For each sample, how many of the other launches are nearest to it in order.

    That follows a trend however the odds and the passes' turns have changed along the way.
    """
    nearest = np.searchsorted((samples[1:] + samples[:-1]) / 2, rest)
    return np.maximum(np.bincount(nearest, minlength=len(samples)), LEAST_WEIGHT)


def estimate_rest(counts: Array, sizes: Array, weights: Array, rest: Array) -> tuple[float, float]:
    """The total of the uncounted launches, whose sizes are `rest`, and its error.

    Samples that agree do not show that the rest agrees. A kind of launch that they missed is taken
    to differ from the mean by as much as the mean.
    """
    ratio, error, samples = ratio_estimate(counts[:, None], sizes, weights)
    total = float(ratio[0] * rest.sum())
    scatter = error[0] * rest.sum() * np.sqrt(1 + samples / len(rest))
    if not np.isfinite(scatter):
        scatter = np.abs(counts / sizes - ratio[0]).max() * rest.sum()
    return total, float(scatter + total * unseen_share(samples))


class _Launches:
    def __init__(self, spans: Spans) -> None:
        log, records = spans.log, spans.log.launches
        self.records, self.set = records, spans.launch_set
        self.size = np.maximum(records["b"], 1).astype(np.float64)
        number = np.arange(len(records))
        opener = np.maximum.accumulate(np.where(has(records, j.LAUNCH_OPENS), number, -1))
        self.window = np.where(has(records, j.LAUNCH_COUNTED), opener, -1)
        # A window that had to stay open may hold several regions' work, and then tells nothing.
        inside = self.window >= 0
        mixed = np.unique(self.window[inside & (self.set != self.set[self.window])])
        self.window[np.isin(self.window, mixed)] = -1
        inside = self.window >= 0
        self.alone = inside & (
            np.bincount(self.window[inside], None, len(number))[self.window] == 1
        )

        keys = (self.set * (len(log.symbols) + 1.0) + records["id"]) * 64 + np.log2(self.size) // 1
        _, self.first, self.stratum = np.unique(keys, return_index=True, return_inverse=True)
        self.by_stratum = np.split(
            np.argsort(self.stratum, kind="stable"), np.cumsum(np.bincount(self.stratum))[:-1]
        )
        self.seconds = self._rough_times(spans)
        self.readings = self._readings(log)

    def _rough_times(self, spans: Spans) -> Array:
        """Each launch's: its kernel's mean where that was timed, or else its regions' mean."""
        timed = spans.clean & (spans.subject >= 0)
        symbols = self.records["id"]
        count = np.bincount(symbols[spans.subject[timed]], None, symbols.max(initial=0) + 1)
        sums = np.bincount(symbols[spans.subject[timed]], spans.seconds[timed], len(count))
        usual = spans.per_set(spans.seconds * spans.clean)
        usual /= np.maximum(np.bincount(self.set, None, spans.count), 1)
        known = np.where(
            count[symbols] > 0, (sums / np.maximum(count, 1))[symbols], usual[self.set]
        )
        times: Array = np.maximum(known, 1e-6)
        return times

    def _readings(self, log: j.GpuLog) -> dict[str, Array]:
        """For each counter, the value of each window by its first launch, or NaN."""
        values = log.values[(log.values["id"] >= 1) & (log.values["id"] <= len(self.records))]
        readings: dict[str, Array] = {}
        for index, name in enumerate(name for batch in log.passes for name in batch):
            own = values[values["flags"] == index]
            column = readings.setdefault(name, np.full(len(self.records), np.nan))
            column[own["id"] - 1] = own["b"].copy().view("<f8")
        return readings

    def read(self, counter: str) -> Array:
        """For each launch, the value of its window, or NaN."""
        values = self.readings.get(counter, np.full(len(self.records), np.nan))
        return np.where(self.window >= 0, values[self.window], np.nan)


class _Counter:
    def __init__(self, spans: Spans, launches: _Launches, counter: str) -> None:
        self._launches, records, self.additive = launches, launches.records, adds_up(counter)
        self._spans, patching = spans, patches_kernels(counter)
        values, kernel = launches.read(counter), has(records, j.LAUNCH_KERNEL)
        graph, peer = has(records, j.LAUNCH_GRAPH), has(records, j.LAUNCH_PEER)
        unpatched = patching & kernel & (launches.read(CANARY) == 0)
        values[unpatched] = np.nan
        read = ~np.isnan(values)
        idle = ~read & ((peer & ~graph) | (counts_only_kernels(counter) & ~kernel & ~graph))

        totals, errors, missing = (self._sums if self.additive else self._means)(values, idle)
        if follows_the_clock(counter) and not self.additive:
            totals, errors, missing = self._clock(counter, values, totals, errors, missing)
        total = self._total
        self.busy = total(launches.seconds * ~idle)
        self.unknown = total(launches.seconds * missing) / np.maximum(self.busy, 1e-12)
        seen = 1 if self.additive else np.maximum(self.busy * (1 - self.unknown), 1e-12)
        self.value, self.error = total(totals) / seen, total(errors) / seen
        # Were it just like the rest, a sum would lack this share, so the interval must go beyond.
        self.error += 2 * np.abs(self.value) * self.unknown / np.maximum(1 - self.unknown, 0.5)
        self.coverage = total(read) / np.maximum(total(~idle), 1)
        self.exact = total(~read & ~idle) == 0
        self.peers, self.peer_graphs = total(peer & kernel & ~read), total(peer & graph)
        self.graphs, self.unpatched = total(missing & graph & patching), total(missing & unpatched)
        answered = np.zeros(len(records), bool)
        siblings = [n for b in spans.log.passes if counter in b for n in b if adds_up(n)]
        in_pass = np.any([answered, *(~np.isnan(launches.read(n)) for n in siblings)], axis=0)
        answered = np.any([answered, *(~np.isnan(launches.read(n)) for n in launches.readings)], 0)
        self.valueless = total(missing & in_pass)
        self.unanswered = total(missing & (launches.window >= 0) & ~answered)

    def _total(self, per_launch: Array) -> Array:
        return self._spans.sets.sum_by_region(self._launches.set, per_launch * 1.0)

    def _samples(self, values: Array, members: Array) -> Array:
        """A stratum's first launch may be a warm-up, so it speaks for others only if it must."""
        samples: Array = members[self._launches.alone[members] & ~np.isnan(values[members])]
        later: Array = samples[samples != self._launches.first[self._launches.stratum[samples]]]
        return later if len(later) else samples

    def _sums(self, values: Array, idle: Array) -> tuple[Array, Array, Array]:
        """For each launch: what it adds to its regions' value and error, and whether it has none.

        A stratum with no sample takes its kernel's others, which may be wrong by their whole size.
        """
        launches, symbols = self._launches, self._launches.records["id"]
        opens = launches.window == np.arange(len(values))
        totals, errors = np.nan_to_num(values) * opens, np.zeros(len(values))
        missing = np.isnan(values) & ~idle
        sampled = np.flatnonzero(launches.alone & ~np.isnan(values))
        for members in launches.by_stratum if missing.any() else ():
            if not len(rest := members[missing[members]]):
                continue
            own = self._samples(values, members)
            at = own if len(own) else sampled[symbols[sampled] == symbols[rest[0]]]
            if len(at):
                total, error = estimate_rest(
                    values[at], launches.size[at], nearest_counts(at, rest), launches.size[rest]
                )
                totals[rest[0]], errors[rest[0]] = total, error + total * (not len(own))
                missing[rest] = False
        return totals, errors, missing

    def _means(self, values: Array, idle: Array) -> tuple[Array, Array, Array]:
        """The same for a ratio, times each launch's seconds."""
        launches = self._launches
        levels, errors = np.nan_to_num(values), np.zeros(len(values))
        missing = np.isnan(values) & ~idle
        for members in launches.by_stratum if missing.any() else ():
            rest, at = members[missing[members]], self._samples(values, members)
            if len(rest) and len(at):
                levels[rest], errors[rest] = estimate_rest(
                    values[at], np.ones(len(at)), nearest_counts(at, rest), np.ones(1)
                )
                missing[rest] = False
        return levels * launches.seconds, errors * launches.seconds, missing

    def _clock(
        self, counter: str, values: Array, totals: Array, errors: Array, missing: Array
    ) -> tuple[Array, Array, Array]:
        """A peak or a clock is the card's, whatever runs, so any window speaks for any launch."""
        seen, seconds = values[~np.isnan(values)], self._launches.seconds
        if not len(seen):
            return totals, errors, missing
        swing = np.ptp(seen) if len(seen) > 1 else CLOCK_SWING * seen[0]
        swing *= counter.endswith("per_second")
        totals = np.where(missing, seen.mean() * seconds, totals)
        return totals, swing * seconds * np.isnan(values), np.zeros(len(values), bool)

    def of(self, region: int, failure: str | None) -> Value:
        if self.peer_graphs[region]:
            return unavailable(m.PEER_GRAPH)
        if self.peers[region] and not self.busy[region]:
            return unavailable(m.PEER)
        value = self._of_countable_work(region, failure)
        return leaving_out(value, m.PEER) if self.peers[region] else value

    def _of_countable_work(self, region: int, failure: str | None) -> Value:
        number = self.value[region] if self.additive else float(f"{self.value[region]:.12g}")
        if not self.additive and not self.busy[region]:
            return unavailable(m.NO_WORK)
        if self.exact[region]:
            return exact(number)
        if self.graphs[region]:
            return unavailable(failure or m.GRAPH)
        if self.unpatched[region]:
            return unavailable(m.UNPATCHED)
        if self.unknown[region] <= m.MOST_UNKNOWN:
            value = estimated(number, self.error[region], float(self.coverage[region]))
            partial = self.additive and self.unknown[region]
            return replace(value, reason=m.PART_UNSEEN) if partial else value
        if self.unanswered[region] and not self._spans.log.detached:
            return unavailable(failure or m.NOT_READ)
        valueless = self.unanswered[region] or self.valueless[region]
        return unavailable(failure or (m.NO_VALUE if valueless else m.TOO_FEW))


class WindowCounts:
    """The `Counts` of analysis.measured."""

    def __init__(self, spans: Spans, times: GpuTimes, counters: list[str]) -> None:
        self._times, launches = times, _Launches(spans)
        self._counters = {name: _Counter(spans, launches, name) for name in counters}
        self._unlisted = len(launches.records) == 0  # no window was planned

    def counted(self, region: int, failure: str | None) -> Counted:
        if self._times.only_captured(region):
            return Counted(dict.fromkeys(self._counters, unavailable(m.CAPTURED)))
        if self._unlisted and self._times.launches[region]:
            return Counted(dict.fromkeys(self._counters, unavailable(failure or m.NOT_READ)))
        return Counted({name: each.of(region, failure) for name, each in self._counters.items()})
