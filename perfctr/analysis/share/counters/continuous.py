"""Each region's counts from the sums that the PM sampler's samples were folded into."""

from functools import cache

import numpy as np

from perfctr.analysis import measured as m
from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import Counted, Reach
from perfctr.analysis.probe.counted_busy import kernel_time
from perfctr.analysis.probe.known import Kernels
from perfctr.analysis.share.counters.columns import Column
from perfctr.analysis.share.counters.derived import Derived
from perfctr.analysis.share.counters.heaviest import gap_error, heaviest_rate
from perfctr.analysis.share.counters.per_set import SetCounts, goes_on_when_idle
from perfctr.analysis.share.counters.sharing import Sampled
from perfctr.analysis.state.samples import (
    SampledWork,
)
from perfctr.groups.counters import (
    adds_up,
    counts_dram_bytes,
    counts_link_traffic,
    follows_the_clock,
)
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, total, unavailable, widened

LOST = (
    "the samples of all of this region's work were lost, as the sampler was held up, restarting "
    "or ended early. Try again"
)
BRIDGED = "single samples were lost. Their work is filled in, and the interval allows for all of it"
BOUNDED = (
    "the instructions of some kernels were not counted, as those ran only once, only in graphs, "
    "for too long or after an earlier context or measure(), so their opcodes bound the value. "
    "--replay counts them outside graphs"
)
VARYING = (
    "some kernels have paths with other mixes of instructions, which their data may choose, and "
    "few launches were counted. A longer run narrows the interval, and --replay is exact"
)


class ContinuousCounts(m.Counts):
    def __init__(
        self,
        work: SampledWork,
        times: GpuTimes,
        counters: list[str],
        sampled: Sampled,
        kernels: Kernels,
    ) -> None:
        self._times, self._counters, self._table = times, counters, sampled.table
        sets = self._sets = SetCounts(work, times, sampled, kernels)
        derived = Derived(sets, work, times, sampled, counters)
        self._columns, self._in_formulas = dict(derived.columns), derived.in_formulas
        self._derived, self._sampled = derived, sampled
        for name in {*counters, *self._table.for_busy} - self._table.derived.keys():
            source, scale = self._table.source(name)
            if source in sampled.counters:
                column = sets.column(source).scaled(np.array(scale)).per_region(times.members)
                self._columns[name] = (
                    sets.coverage(name).completed(column) if adds_up(name) else column
                )
        self._errors = {name: column.fit_error() for name, column in self._columns.items()}

    def _value(self, name: str, region: int, column: Column | None) -> Value:
        if column is None:
            return unavailable(self._table.given_up.get(name, m.NO_VALUE))
        number, opened = float(column.value[region]), float(column.open[region])
        if np.isnan(number):
            return unavailable(m.NO_VALUE)
        lost = self._sets.coverage(name).lost_share(region)
        if goes_on_when_idle(name) and lost and not self._sets.seconds[region]:
            return unavailable(LOST)
        if follows_the_clock(name) and not adds_up(name):
            return self._level(region, number)
        unseen = float(gap_error(column.filled[region], column.most[region]))
        untimed, why_filled = self._times.untimed[region], m.filled_in(lost, "from like calls")
        coverage = (1 - lost) * (1 - untimed) if lost or untimed else None
        if follows_the_clock(name):
            return estimated(number, unseen, coverage, why_filled if lost > m.NOTICEABLE else None)
        unlaunched = counts_link_traffic(name) or (counts_dram_bytes(name) and number > 0)
        if not self._times.launches[region] and not unlaunched:
            return exact(0)
        # Counted launches err independently of the fit. A bound is no such error, and adds.
        bounded, (varying, undrawn) = (
            column.bounded[region],
            column.varying[:, region].reshape(2, 2),
        )
        # Another program's work can only have added to a count, though it can distort a factor.
        added = column.foreign[region] * (name not in self._table.derived)
        fitted, measured = self._errors[name][region] - added, opened - bounded
        error = np.hypot(fitted, measured)
        varying = (varying + np.hypot(fitted, measured + undrawn) - error).round()
        error += bounded + unseen
        error += self._table.split_loss * (number + error)  # a bound comes from counts too
        if name not in self._table.derived:
            error += 2 * self._table.count_step  # one at each end of a call
        elif not (
            round(number) or round(error + varying[1]) or (lost and self._can_count(name, region))
        ):
            return exact(0)
        causes = (
            (m.OTHER_PROGRAM, column.foreign[region]),
            (why_filled if unseen else BRIDGED, max(unseen, lost * number)),
            (why_filled, not number and lost > m.NOTICEABLE),
            (m.UNTIMED, untimed * number),
            (BOUNDED, bounded),
            (VARYING, varying.max()),
        )
        reason = next((why for why, size in causes if size > m.NOTICEABLE * number and size), None)
        value = estimated(round(number), round(error), coverage, reason)
        down, up = varying[0] + round(added), varying[1]
        return widened(value, down, up) if down or up else value

    def _can_count(self, name: str, region: int) -> bool:
        """Whether its kernels have the instructions of that derived counter."""
        own = self._with_kernels(region)
        return bool(own and self._derived.factor_range(name, own)[1])

    def _level(self, region: int, number: float) -> Value:
        if not self._sets.seconds[region]:
            return unavailable(m.NO_WORK)
        return exact(float(f"{number / self._sets.seconds[region]:.9g}"))

    def _kernel_time(self, region: int) -> Value | None:
        names = self._table.for_busy
        if not names or not self._columns.keys() >= {*names}:
            return None
        clean = kernel_time(*(self._value(name, region, self._columns[name]) for name in names))
        return total([clean, self._times.patched_time(region)])

    def counted(self, region: int, failure: str | None) -> Counted:
        missing = None
        if self._times.only_captured(region):
            missing = m.CAPTURED
        elif self._times.unread[region]:
            missing = failure or m.UNREAD
        elif self._sets.working.lost_share(region) == 1:
            missing = failure or LOST
        if missing:
            return Counted(dict.fromkeys(self._counters, unavailable(missing)))
        return Counted(
            {name: self._value(name, region, self._columns.get(name)) for name in self._counters},
            {name: self._value(name, region, own) for name, own in self._in_formulas.items()},
            self._table.derived,
            self._kernel_time(region),
        )

    def _with_kernels(self, region: int) -> list[int]:
        return [own for own in self._times.members.sets_of(region) if own in self._sets.symbols]

    def has_kernels(self, region: int) -> bool:
        return not self._sampled.with_opcodes or bool(self._with_kernels(region))

    def reach(self, region: int, seconds: float, calls: int, sets: Array) -> Reach:
        @cache
        def most(source: str) -> float:
            at = self._sampled.counters.index(source)
            rate = float(heaviest_rate(self._sampled.state.heaviest, at, seconds / max(calls, 1)))
            return min(seconds * rate, float(self._sets.counts(source) @ sets))

        reach, own = Reach(), self._with_kernels(region)
        for name in self._columns:
            if name in self._derived.factors and own:
                source = self._table.pipes[self._table.derived[name].pipe]
                reach.derived[name] = most(source), *self._derived.factor_range(name, own)
            elif (
                name not in self._derived.factors and adds_up(name) and not follows_the_clock(name)
            ):
                source, scale = self._table.source(name)
                reach.counted[name] = scale * most(source)
        return reach
