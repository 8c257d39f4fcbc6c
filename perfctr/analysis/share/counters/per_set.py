"""What the sampler counted in each set of open regions, with the work that it missed filled in."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.probe.known import Kernels
from perfctr.analysis.probe.pipes import Kernel
from perfctr.analysis.share.counters.columns import Column, Coverage
from perfctr.analysis.share.counters.gaps import Gaps, unsampled
from perfctr.analysis.share.counters.heaviest import heaviest_rate
from perfctr.analysis.share.counters.sharing import Sampled
from perfctr.analysis.share.counters.sums import as_likes
from perfctr.analysis.state.samples import (
    FINEST,
    MIXED,
    PATCHED,
    SOLE,
    SampledWork,
    row_type,
)
from perfctr.analysis.statistics import TINY
from perfctr.analysis.tables import appended
from perfctr.groups.counters import (
    PEAK_RATE,
    adds_up,
    counts_dram_bytes,
    counts_link_traffic,
    follows_the_clock,
)
from perfctr.groups.sampler import TENSOR
from perfctr.model.intervals import Array

# Patched launches of 2 GB have read up to 0.4% more, and each finds the cache cold. Their writes
# have no such bound: counting instructions has written 1.4 GB in one launch.
PATCHED_READS, CACHE = 0.05, 60e6
SCRAP_SECONDS, SCRAP_SHARE = 4 * FINEST, 0.05  # of work with one kernel, beside that with several


def goes_on_when_idle(counter: str) -> bool:
    return follows_the_clock(counter) or counts_link_traffic(counter)


class SetCounts:
    """`seconds` is each region's sampled time, and `working` says how much of its work that is."""

    def __init__(
        self, work: SampledWork, times: GpuTimes, sampled: Sampled, kernels: Kernels
    ) -> None:
        self._work, self._times, self._sampler, self._kernels = work, times, sampled, kernels
        self._table = sampled.table
        self._rows = work.rows if len(work.rows) else np.empty(0, row_type(len(sampled.counters)))
        self._join_scraps()
        self._find_gaps()

    def _join_scraps(self) -> None:
        """A patched launch can cut a call's first kernel off from the others. The fit gives such a
        scrap the rates of whole calls, so only the sum of both says anything of their kernels."""
        sole, mixed = (self._sum(self._rows["busy"], (kind,)) for kind in (SOLE, MIXED))
        self.take_as_mixed(sole < np.minimum(SCRAP_SECONDS, SCRAP_SHARE * mixed))

    def take_as_mixed(self, sets: Array) -> None:
        """In the sets of that mask, no counts are known to be of the first kernel alone."""
        rows = self._rows = self._rows.copy()
        rows["kind"][(rows["kind"] == SOLE) & sets[rows["set"]]] = MIXED

    def _find_gaps(self) -> None:
        rows, per_set, total = self._rows, self._times.per_set, self._times.members.per_region
        busy = self._sum(rows["busy"])
        self.seconds = total(self._sum(rows["seconds"]))

        worked = per_set["worked"]
        waiting = as_likes(self._work.spans, len(self._sampler.counters))
        self._gaps = Gaps(appended(self._work.likes, waiting), unsampled(worked, busy))
        self.working = Coverage(
            *map(total, (worked, unsampled(worked, busy), self._gaps.unmatched))
        )

        self._clean_sampled = self._sum(rows["seconds"], (MIXED, SOLE))
        lost = self._clean_lost = unsampled(per_set["clean"], self._clean_sampled)
        elapsed = per_set["clean"] + self._sum(rows["seconds"], (PATCHED,))
        self._elapsed = Coverage(*map(total, (elapsed, lost, lost * (self._clean_sampled == 0))))

    def coverage(self, counter: str) -> Coverage:
        return self._elapsed if goes_on_when_idle(counter) else self.working

    def _sum(self, values: Array, kinds: tuple[int, ...] = (0, 1, 2)) -> Array:
        """Per set. The rows are the last axis."""
        chosen, totals = (
            np.isin(self._rows["kind"], kinds),
            np.zeros((self._times.members.count, *values.shape[1:])),
        )
        np.add.at(totals, self._rows["set"][chosen], values[chosen])
        return totals.T

    def counts(self, source: str) -> Array:
        """As they were sampled."""
        return self._sum(
            np.nan_to_num(self._rows["counts"][:, self._sampler.counters.index(source)])
        )

    def _ceilings(self, source: str) -> Array:
        """How fast the code of each set with a gap can count, as a share of the fastest."""
        ceilings = np.ones(self._times.members.count)
        if pipe := self._sampler.pipes.get(self._sampler.counters.index(source)):
            for own in np.flatnonzero(self._gaps.stretch).tolist():
                ceilings[own] = max(map(pipe.ceiling, self.kernels_of(own) or [Kernel()]))
        return ceilings

    def unlike_at_peak(self, pipe: str) -> Array:
        """For each set: the most that its lost work with no like call can have counted on that
        pipe. No pipe is faster than the SMs issue instructions. 0 if no peak was sampled."""
        levels = self._rows["counts"] / np.maximum(self._rows["seconds"], TINY)[:, None]
        highest = dict(zip(self._sampler.counters, np.fmax.reduce(levels, initial=0), strict=True))
        slots = highest.get(f"{self._table.warp_instructions}.peak_sustained", 0)
        issue = slots * highest.get(self._table.kernel_cycles + PEAK_RATE, 0)
        return self._gaps.unlike * float(highest.get(pipe + PEAK_RATE, issue))

    def _unsampled(self, source: str, kinds: tuple[int, ...]) -> tuple[Array, Array]:
        """What each set's work with no samples probably counted, and the most that it did."""
        at, gaps, heaviest = (
            self._sampler.counters.index(source),
            self._gaps,
            self._sampler.state.heaviest,
        )
        if not goes_on_when_idle(source):
            seconds, counts = gaps.seconds[list(kinds)], gaps.counts[list(kinds), :, at]
            most = (
                seconds.sum(axis=0)
                * heaviest_rate(heaviest, at, gaps.stretch)
                * self._ceilings(source)
            )
            return np.maximum(counts.sum(axis=0), 0), most
        lost = self._clean_lost * (MIXED in kinds and adds_up(source))
        counts = self._sum(self._rows["counts"][:, at], (MIXED, SOLE))
        rate = counts / np.maximum(self._clean_sampled, 1e-12)
        return lost * rate, lost * heaviest_rate(heaviest, at, lost)

    def part(self, source: str, *kinds: int) -> Column:
        """Work with no span is taken to be like the rest, give or take as much."""
        at, rows = self._sampler.counters.index(source), self._rows
        parts = (rows[name][:, at] for name in ("counts", "replicates", "doubt", "foreign"))
        value, replicates, doubt, foreign = (self._sum(part, kinds) for part in parts)
        filled, most = self._unsampled(source, kinds)
        no_span = (value + filled) * self._times.lost_share * adds_up(source)
        value, none = value + filled + no_span, np.zeros(len(value))
        return Column(
            value,
            replicates,
            doubt + no_span,
            foreign,
            none,
            none,
            np.array([none] * 4),
            filled,
            most,
        )

    def patched(self, source: str) -> Column:
        """Patching only adds work, so such a launch did no more than it seemed to, and probably as
        much as the rest of its regions do in its time. DRAM and tensor cores hardly feel it."""
        clean, patched = self.part(source, MIXED, SOLE), self.part(source, PATCHED)
        seconds = self._times.per_set
        likely = clean.value * seconds["patched"] / np.maximum(seconds["clean"], 1e-12)
        if source.startswith("dram__") or source == self._table.pipes.get(TENSOR):
            excess, rows = np.maximum(patched.value - likely, 0), self._work.patched
            if counts_dram_bytes(source) and "read" in source:
                launches = self._times.members.per_set(rows["set"], rows["launches"]).clip(1)
                excess = np.minimum(excess, PATCHED_READS * patched.value + CACHE * launches)
            return replace(patched, doubt=patched.doubt + excess)
        # A listed launch has a set to itself, so all other work must stand for it.
        usual = clean.value.sum() * seconds["patched"] / max(seconds["worked"].sum(), 1e-12)
        likely = np.where(seconds["worked"] > 0, likely, usual)
        column = patched.scaled(np.minimum(likely / np.maximum(patched.value, TINY), 1))
        most = np.where(seconds["unknown"] > 0, patched.value, likely)
        column.doubt = column.doubt + np.minimum(np.abs(patched.value - likely), most)
        return column

    def column(self, source: str) -> Column:
        if follows_the_clock(source):
            return self.part(source, MIXED, SOLE, PATCHED)
        clean = self.part(source, MIXED, SOLE)
        return clean if source in self._table.for_busy else clean + self.patched(source)

    @cached_property
    def symbols(self) -> dict[int, list[int]]:
        """The symbols of each set's kernels, the first one first. 0 is an untraced graph."""
        members: dict[int, dict[int, None]] = defaultdict(dict)
        for own, symbol in self._work.members[["set", "symbol"]].tolist():
            members[own][symbol] = None
        for own, symbol in self._work.kernel_rows[["set", "symbol"]].tolist():
            members[own].pop(0, None)
            members[own][symbol] = None
        return {own: list(found) for own, found in members.items()}

    def kernels_of(self, own: int) -> list[Kernel]:
        """Of that set, in the order of its members."""
        symbols = self.symbols.get(own, [])
        return [self._kernels.in_set(s, own) if s else Kernel() for s in symbols]
