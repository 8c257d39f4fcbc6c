"""Counters of flops, which are worked out from a pipe's count and its kernels' instructions."""

from dataclasses import replace

import numpy as np

from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import NOTICEABLE
from perfctr.analysis.probe.bounds import RATIO_NOISE, Seen, rules_out
from perfctr.analysis.probe.factors import Factor, kernel_factor
from perfctr.analysis.probe.known import with_kinds
from perfctr.analysis.probe.mix import Traced, mixed_factor, sole_factor
from perfctr.analysis.probe.pipes import WARP, Mix, Pipe
from perfctr.analysis.share.counters.alignment import DEFAULT_OFFSET_ERROR
from perfctr.analysis.share.counters.columns import Column
from perfctr.analysis.share.counters.heaviest import heaviest_rate
from perfctr.analysis.share.counters.per_set import SetCounts
from perfctr.analysis.share.counters.sharing import Sampled
from perfctr.analysis.state.samples import (
    ALL_GROUPS,
    MIXED,
    REPLICATES,
    SOLE,
    SampledWork,
)
from perfctr.analysis.statistics import TINY
from perfctr.analysis.tables import split_by
from perfctr.groups.sampler import ISSUE
from perfctr.model.intervals import Array

MOST_FOLLOWED = 16  # sets with several kernels that get a linear program, which is slow


class Derived:
    """Those of the `counters` that are, for each region. In `in_formulas`, the errors of a family
    of counters partly cancel."""

    def __init__(
        self,
        sets: SetCounts,
        work: SampledWork,
        times: GpuTimes,
        sampled: Sampled,
        counters: list[str],
    ) -> None:
        self._sets, self._work, self._times, self._sampler = sets, work, times, sampled
        self._counters, self._table = counters, sampled.table
        self.columns: dict[str, Column] = {}
        self.in_formulas: dict[str, Column] = {}
        self.factors: dict[str, Array] = {}  # of each set, for one count of the pipe
        self._highest: dict[tuple[str, int], Array] = {}  # by pipe and set
        self._pipes = {name: Pipe(self._table, name) for name in self._table.pipes_of(counters)}
        for pipe in self._pipes.values():
            self._doubt_sole_counts(pipe)
        for pipe in self._pipes.values():
            self._derive(pipe)

    def factor_range(self, name: str, sets: list[int]) -> tuple[float, float]:
        """A set's own factor follows its counts, and says little where those were of other work.
        So the range reaches up to the factor of each of those sets' kernels by itself."""
        pipe, of_sets = self._pipes[self._table.derived[name].pipe], self.factors[name][sets]
        column = pipe.counters.index(name)
        of_kernels = (self._highest_of_kernels(pipe, own)[column] for own in sets)
        return of_sets.min(), max(of_sets.max(), *of_kernels)

    def _highest_of_kernels(self, pipe: Pipe, own: int) -> Array:
        if (pipe.name, own) not in self._highest:
            highest = np.zeros(pipe.feeds.shape[1])
            for kernel in self._sets.kernels_of(own):
                alone = kernel_factor(pipe, kernel, Seen(matters=False))
                highest = np.maximum(highest, alone.value)
            self._highest[pipe.name, own] = highest
        return self._highest[pipe.name, own]

    def _traced(self, pipe: Pipe, symbols: list[int], kernels: Array, bursts: Array) -> Traced:
        """Of one set, which has those rows."""
        traced = Traced(
            0,
            np.zeros((ALL_GROUPS, len(symbols))),
            np.zeros((len(symbols), REPLICATES)),
        )
        if len(kernels):
            at = [each.name for each in self._sampler.pipes.values()].index(pipe.name)
            which, of_bursts = (
                [symbols.index(s) for s in rows["symbol"].tolist()] for rows in (kernels, bursts)
            )
            traced.count = kernels["counts"][:, at].sum()
            np.add.at(traced.replicates, which, kernels["replicates"][:, at])
            np.add.at(
                traced.weights, (bursts["group"], np.array(of_bursts)), bursts["counts"][:, at]
            )
        return traced

    def _seen(self, pipe: Pipe, kind: int, column: Column) -> list[Seen]:
        table = self._table
        sources = table.pipes | {ISSUE: table.warp_instructions}
        parts = {
            name: self._sets.part(source, kind)
            for name, source in sources.items()
            if source in self._sampler.counters
        }
        own, warps = parts[pipe.name], parts[ISSUE]
        threads = self._sets.part(table.thread_instructions, kind)
        lanes, lanes_error = threads.ratio(warps)
        steps = 2 * table.count_step / np.maximum(own.value, 1)
        ends = {pipe.name: [(1.0, 1.0)] * len(lanes)}
        for name, (ratio, error) in ((n, c.ratio(own)) for n, c in parts.items() if c is not own):
            error += RATIO_NOISE * ratio + steps * (1 + ratio)
            if np.isfinite(error).all():  # or CUPTI gave no value for that pipe
                ends[name] = list(zip(ratio - error, ratio + error, strict=True))
        room = own.fit_error() * np.array([[-1], [1]])
        launches = np.maximum(self._times.per_set["launches"], 1)
        per_launch = (np.maximum(column.value + room, 1) / launches).T.tolist()
        return [
            Seen(
                min(lanes[at], WARP),
                lanes_error[at] / lanes[at] + max(lanes[at] / WARP - 1, 0),
                {name: each[at] for name, each in ends.items() if own.value[at] >= 1},
                tuple(per_launch[at]) if len(self._sets.symbols.get(at, ())) == 1 else None,
            )
            if lanes[at] > 0
            else Seen()
            for at in range(len(lanes))
        ]

    def _sliver(self, pipe: Pipe) -> float:
        """What a neighbour can leave in work that cannot use the pipe, as the clocks differ."""
        at = self._sampler.counters.index(self._table.pipes[pipe.name])
        rates = heaviest_rate(self._sampler.state.heaviest, at, np.zeros(1))
        return float(rates[0]) * DEFAULT_OFFSET_ERROR

    def _factors(self, pipe: Pipe, kind: int, column: Column) -> Array:
        """For each column of a Factor and each set: its value, its error, what is bounded, and
        the rows of `varying`."""
        counts = column.value
        found = np.zeros((7, pipe.feeds.shape[1], len(counts)))
        seen, tables = (
            self._seen(pipe, kind, column),
            (self._work.kernel_rows, self._work.burst_rows),
        )
        by_set = [split_by(rows["set"]) for rows in tables]
        sliver = self._sliver(pipe)
        possible = (counts > 0) | (column.most > 0) | (column.fit_error() > 0)
        possible[:1] = False  # the empty set is no region's
        largest = set(np.argsort(-counts)[:MOST_FOLLOWED].tolist())
        for own in np.flatnonzero(possible).tolist():
            symbols, kernels = self._sets.symbols.get(own, []), self._sets.kernels_of(own)
            if counts[own] < sliver and kernels and not any(map(pipe.ceiling, kernels)):
                continue
            rows = (t[at.get(own, slice(0))] for t, at in zip(tables, by_set, strict=True))
            if kind == SOLE and kernels:
                factor: Factor = sole_factor(pipe, kernels[0], seen[own])
            else:
                traced = self._traced(pipe, symbols, *rows)
                seen[own].matters = own in largest
                factor = mixed_factor(pipe, kernels, seen[own], traced, counts[own])
            found[:3, :, own] = factor.value, factor.error, factor.error * factor.bounded
            found[3:5, :, own], found[5:, :, own] = factor.varying, factor.unseen
        return found

    def _counted_launches(self, pipe: Pipe) -> tuple[Array, Array]:
        """What each set's launches with counted instructions did, and whether that is all of its
        patched ones."""
        counts = np.zeros((self._times.members.count, pipe.feeds.shape[1]))
        complete = np.isin(np.arange(len(counts)), self._work.patched["set"])
        complete &= self._times.per_set["unknown"] == 0
        for row in with_kinds(self._work.patched, len(pipe.costs)):
            counts[row["set"]] += pipe.exact(mix := Mix(row["warps"], row["threads"]))
            complete[row["set"]] &= row["mixes"] == row["launches"] and pipe.settle(mix)
        return counts.T * complete, complete

    def _doubt_sole_counts(self, pipe: Pipe) -> None:
        """A set's later kernels can run on other streams within the spans of its first one."""
        if (source := self._table.pipes[pipe.name]) not in self._sampler.counters:
            return
        sole, mixed = (self._sets.part(source, kind) for kind in (SOLE, MIXED))
        seen, overlapped = self._seen(pipe, SOLE, sole), np.zeros(len(sole.value), bool)
        for own in np.argsort(-sole.value)[:MOST_FOLLOWED].tolist():
            if sole.value[own] > NOTICEABLE * mixed.value[own] > 0:
                kernels = self._sets.kernels_of(own)
                overlapped[own] = len(kernels) > 1 and rules_out(pipe, kernels[0], seen[own])
        self._sets.take_as_mixed(overlapped)

    def _derive(self, pipe: Pipe) -> None:
        source, members = self._table.pipes[pipe.name], self._times.members
        if source not in self._sampler.counters:
            return
        counted, complete = self._counted_launches(pipe)
        mixed, sole = self._sets.part(source, MIXED), self._sets.part(source, SOLE)
        patched = self._sets.patched(source).scaled(1.0 * ~complete)
        mostly_sole = (sole.value > mixed.value) & (self._times.per_set["unknown"] == 0)
        mixed, sole = (
            mixed + patched.scaled(1.0 * ~mostly_sole),
            sole + patched.scaled(1.0 * mostly_sole),
        )
        parts = [(c, self._factors(pipe, k, c)) for c, k in ((mixed, MIXED), (sole, SOLE))]
        at_peak = self._sets.unlike_at_peak(source)

        def only_in_gaps(at: int) -> Array:
            """The most of that column in regions whose samples have no flops of its family."""
            whole = next((whole for whole, own in pipe.sums.items() if at in own), at)
            shown = counted[whole] + sum(c.value * found[0][whole] for c, found in parts)
            most = np.zeros(len(at_peak))
            for own in np.flatnonzero(at_peak * (shown < 1)).tolist():
                most[own] = at_peak[own] * self._highest_of_kernels(pipe, own)[at]
            return members.per_region(most) * (members.per_region(shown) < 1)

        def column(at: int) -> Column:
            first, second = (
                replace(
                    c.scaled(value[at]),
                    open=abs(c.value) * error[at],
                    bounded=abs(c.value) * bounded[at],
                    varying=abs(c.value) * np.array([side[at] for side in sides]),
                    most=c.most * (value[at] + error[at] + sides[1][at] + sides[3][at]),
                )
                for c, (value, error, bounded, *sides) in parts
            )
            both = first + second
            both = replace(both, value=both.value + counted[at]).per_region(members)
            both.most += only_in_gaps(at)
            return self._sets.working.completed(both)

        count = len(pipe.counters)
        columns = {
            at: column(at) for at, name in enumerate(pipe.counters) if name in self._counters
        }
        factors = np.max([found[0] for _, found in parts], axis=0)
        self.factors |= {pipe.counters[at]: factors[at] for at in columns}
        self.columns |= {pipe.counters[at]: found for at, found in columns.items()}
        for family in {pipe.family[at] for at in columns} - {None}:
            own = [at for at in columns if pipe.family[at] == family]
            if len(own) < pipe.family.count(family):
                continue
            # The errors of the family's flops are dealt out to its counters.
            whole = column(count + (family or 0))
            sizes = [
                np.where(whole.value > 0, part.value, part.open + part.varying[1::2].sum(0))
                for part in map(columns.__getitem__, own)
            ]
            for at, share in zip(
                own, sizes / np.maximum(pipe.flops[own] @ sizes, TINY), strict=True
            ):
                self.in_formulas[pipe.counters[at]] = replace(
                    columns[at],
                    open=whole.open * share,
                    bounded=whole.bounded * share,
                    varying=whole.varying * share,
                )
