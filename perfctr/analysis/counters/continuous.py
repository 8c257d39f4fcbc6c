"""Each region's counts from the sums that the PM sampler's samples were folded into."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from perfctr.analysis import measured as m
from perfctr.analysis.counters import sums
from perfctr.analysis.counters.chunk import Sampled
from perfctr.analysis.counters.flops import Traced, mixed_factor, sole_factor
from perfctr.analysis.kernels.factors import WARP, Factor, Kernel, Mix, Pipe, Seen
from perfctr.analysis.kernels.known import Kernels
from perfctr.analysis.measured import Counted
from perfctr.analysis.regions.sets import Membership
from perfctr.analysis.statistics import TINY, replicate_error
from perfctr.analysis.tables import split_by
from perfctr.analysis.time.gpu import GpuTimes
from perfctr.groups.counters import adds_up, counts_link_traffic, follows_the_clock
from perfctr.groups.sampler import TENSOR
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, unavailable

QUANTUM = 8  # the SMs' counters move in steps of 4, which may fall on either side of a call
SPLIT_LOSS = 2e-3  # what samples that came in two parts have been seen to lack, unnoticed

LOST = (
    "the sampler lost much of this region's work, as it was held up or ended early. "
    "Try again on a quieter host"
)
FILLED = "some samples were lost. Their work is filled in, and the interval allows for all of it"
BOUNDED = (
    "the instructions of some kernels were not counted, as those ran only once, only in graphs or "
    "for too long, so their opcodes bound the value. --replay counts them outside graphs"
)


@dataclass
class _Column:
    """One counter for each set of open regions, or for each region."""

    value: Array
    replicates: Array  # a row for each replicate
    doubt: Array
    foreign: Array
    open: Array  # the error of its factor
    bounded: Array  # the part of that which only opcodes bound

    def scaled(self, factor: Array) -> "_Column":
        return _Column(*(part * factor for part in vars(self).values()))

    def __add__(self, other: "_Column") -> "_Column":
        return _Column(*map(np.add, vars(self).values(), vars(other).values()))

    def per_region(self, members: Membership) -> "_Column":
        def total(part: Array) -> Array:
            if not part.any():
                return np.zeros((*part.shape[:-1], members.size))
            return np.apply_along_axis(members.per_region, -1, part)

        return _Column(*map(total, vars(self).values()))

    def fit_error(self) -> Array:
        errors: Array = replicate_error(self.replicates, axis=0) + self.doubt + self.foreign
        return errors

    def ratio_error(self, other: "_Column") -> Array:
        """The relative error of this over the other. What moves both alike cancels."""
        own, theirs = (
            np.divide(c.replicates, c.value, out=np.zeros(c.replicates.shape), where=c.value > 0)
            for c in (self, other)
        )
        return replicate_error(own - theirs, axis=0)


class ContinuousCounts:
    """The `Counts` of analysis.measured."""

    def __init__(
        self,
        work: sums.SampledWork,
        times: GpuTimes,
        counters: list[str],
        sampled: Sampled,
        kernels: Kernels,
    ) -> None:
        self._work, self._times, self._sampler, self._kernels = work, times, sampled, kernels
        self._counters, self._table, members = counters, sampled.table, times.members
        self._rows = (
            work.rows if len(work.rows) else np.empty(0, sums.row_type(len(sampled.counters)))
        )
        worked, seen = times.per_set["worked"], self._sum(self._rows["busy"])
        self._filled = times.lost_share + self._sum(self._rows["skipped"]) / np.maximum(seen, 1e-6)
        self._seconds = members.per_region(self._sum(self._rows["seconds"]))
        self._unseen = members.per_region(np.maximum(worked - seen, 0))
        self._unseen /= np.maximum(members.per_region(worked), 1e-12)
        self._columns: dict[str, _Column] = {}
        self._cuts: dict[str, Array] = {}  # what formulas get of each derived counter's `open`
        for name in self._table.pipes_of(counters):
            self._derive(Pipe(self._table, name))
        for name in (name for name in counters if name not in self._table.derived):
            source, scale = self._table.source(name)
            if source in sampled.counters:
                self._columns[name] = (
                    self._sampled(source).scaled(np.array(scale)).per_region(members)
                )
        self._errors = {name: column.fit_error() for name, column in self._columns.items()}

    def _sum(self, values: Array, kinds: tuple[int, ...] = (0, 1, 2)) -> Array:
        """Per set. The rows are the last axis."""
        chosen, totals = (
            np.isin(self._rows["kind"], kinds),
            np.zeros((self._times.members.count, *values.shape[1:])),
        )
        np.add.at(totals, self._rows["set"][chosen], values[chosen])
        return totals.T

    def _part(self, source: str, *kinds: int) -> _Column:
        """Work with no span or no samples is taken to be like the rest, give or take as much."""
        at, rows = self._sampler.counters.index(source), self._rows
        parts = (rows[name][:, at] for name in ("counts", "replicates", "doubt", "foreign"))
        value, replicates, doubt, foreign = (self._sum(part, kinds) for part in parts)
        filled = value * self._filled * adds_up(source)
        return _Column(
            value + filled, replicates, doubt + filled, foreign, *np.zeros((2, len(value)))
        )

    def _patched(self, source: str) -> _Column:
        """Patching only adds work, so such a launch did no more than it seemed to, and probably as
        much as the rest of its regions do in its time. DRAM and tensor cores hardly feel it."""
        clean, patched = self._part(source, sums.MIXED, sums.SOLE), self._part(source, sums.PATCHED)
        seconds = self._times.per_set
        likely = clean.value * seconds["patched"] / np.maximum(seconds["clean"], 1e-12)
        if source.startswith("dram__") or source == self._table.pipes.get(TENSOR):
            return replace(patched, doubt=patched.doubt + np.maximum(patched.value - likely, 0))
        column = patched.scaled(np.minimum(likely / np.maximum(patched.value, TINY), 1))
        column.doubt = column.doubt + np.minimum(np.abs(patched.value - likely), likely)
        return column

    def _sampled(self, source: str) -> _Column:
        if follows_the_clock(source):
            return self._part(source, sums.MIXED, sums.SOLE, sums.PATCHED)
        return self._part(source, sums.MIXED, sums.SOLE) + self._patched(source)

    def _members(self) -> dict[int, list[int]]:
        """The symbols of each set's kernels, the first one first. 0 is an untraced graph."""
        members: dict[int, dict[int, None]] = defaultdict(dict)
        for own, symbol in self._work.members[["set", "symbol"]].tolist():
            members[own][symbol] = None
        for own, symbol in self._work.kernel_rows[["set", "symbol"]].tolist():
            members[own].pop(0, None)
            members[own][symbol] = None
        return {own: list(found) for own, found in members.items()}

    def _traced(self, pipe: Pipe, symbols: list[int], kernels: Array, bursts: Array) -> Traced:
        """Of one set, which has those rows."""
        traced = Traced(
            0,
            np.zeros((sums.ALL_GROUPS, len(symbols))),
            np.zeros((len(symbols), sums.REPLICATES)),
        )
        if len(kernels):
            at = [each.name for each in self._sampler.pipes().values()].index(pipe.name)
            which, of_bursts = (
                [symbols.index(s) for s in rows["symbol"].tolist()] for rows in (kernels, bursts)
            )
            traced.count = kernels["counts"][:, at].sum()
            np.add.at(traced.replicates, which, kernels["replicates"][:, at])
            np.add.at(
                traced.weights, (bursts["group"], np.array(of_bursts)), bursts["counts"][:, at]
            )
        return traced

    def _seen(self, pipe: Pipe, kind: int, counts: Array) -> list[Seen]:
        if pipe.name == TENSOR:
            return [Seen()] * len(counts)
        warps = self._part(self._table.warp_instructions, kind)
        threads = self._part(self._table.thread_instructions, kind)
        errors = threads.ratio_error(warps), warps.fit_error() / np.maximum(warps.value, 1)
        return [
            Seen(min(t / w, WARP), c / w if kind == sums.SOLE else None, *error)
            if w > 0 and t > 0
            else Seen()
            for w, t, c, *error in np.array(
                [warps.value, threads.value, counts, *errors]
            ).T.tolist()
        ]

    def _factors(self, pipe: Pipe, kind: int, counts: Array) -> tuple[Array, Array, Array]:
        """For each column of a Factor and each set: its value, its error, and what is bounded."""
        found = np.zeros((3, pipe.feeds.shape[1], len(counts)))
        members, seen = self._members(), self._seen(pipe, kind, counts)
        tables = self._work.members, self._work.kernel_rows, self._work.burst_rows
        by_set = [split_by(rows["set"]) for rows in tables]
        for own in np.flatnonzero(counts > 0).tolist():
            symbols = members.get(own, [])
            launched, *rows = (
                t[at.get(own, slice(0))] for t, at in zip(tables, by_set, strict=True)
            )
            cubins = set(launched["cubin"].tolist())
            kernels = [self._kernels.among(s, cubins) if s else Kernel() for s in symbols]
            if kind == sums.SOLE and kernels:
                factor: Factor = sole_factor(pipe, kernels[0], seen[own])
            else:
                traced = self._traced(pipe, symbols, *rows)
                factor = mixed_factor(pipe, kernels, seen[own], traced, counts[own])
            found[:, :, own] = factor.value, factor.error, factor.error * factor.bounded
        return found[0], found[1], found[2]

    def _counted_launches(self, pipe: Pipe) -> tuple[Array, Array]:
        """What each set's launches with counted instructions did, and whether that is all of its
        patched ones."""
        counts = np.zeros((self._times.members.count, pipe.feeds.shape[1]))
        complete = np.full(len(counts), pipe.name != TENSOR)
        for row in self._work.patched:
            counts[row["set"]] += pipe.exact(Mix(row["warps"], row["threads"]))
            complete[row["set"]] &= row["mixes"] == row["launches"]
        return counts.T * complete, complete

    def _derive(self, pipe: Pipe) -> None:
        source, members = self._table.pipes[pipe.name], self._times.members
        if source not in self._sampler.counters:
            return
        counted, complete = self._counted_launches(pipe)
        mixed, sole = self._part(source, sums.MIXED), self._part(source, sums.SOLE)
        patched = self._patched(source).scaled(1.0 * ~complete)
        mostly_sole = sole.value > mixed.value
        mixed, sole = (
            mixed + patched.scaled(1.0 * ~mostly_sole),
            sole + patched.scaled(1.0 * mostly_sole),
        )
        parts = [
            (c, self._factors(pipe, k, c.value))
            for c, k in ((mixed, sums.MIXED), (sole, sums.SOLE))
        ]

        def column(at: int) -> _Column:
            first, second = (
                replace(
                    c.scaled(value[at]),
                    open=abs(c.value) * error[at],
                    bounded=abs(c.value) * bounded[at],
                )
                for c, (value, error, bounded) in parts
            )
            both = first + second
            return replace(both, value=both.value + counted[at]).per_region(members)

        count = len(pipe.counters)
        columns = {
            at: column(at) for at, name in enumerate(pipe.counters) if name in self._counters
        }
        self._columns |= {pipe.counters[at]: found for at, found in columns.items()}
        for family in {pipe.family[at] for at in columns} - {None}:
            own = [at for at in columns if pipe.family[at] == family]
            apart = sum(pipe.flops[at] * columns[at].open for at in own)
            whole = len(own) == pipe.family.count(family)
            cut = column(count + (family or 0)).open / np.maximum(apart, TINY)
            self._cuts |= {pipe.counters[at]: cut.clip(0, 1) for at in own if whole}

    def _value(self, name: str, region: int, cut: float) -> Value:
        if name not in self._columns:
            return unavailable(m.NO_VALUE)
        column = self._columns[name]
        number, opened = float(column.value[region]), float(column.open[region]) * cut
        if np.isnan(number):
            return unavailable(m.NO_VALUE)
        if follows_the_clock(name):
            return self._level(name, region, number)
        if not self._times.launches[region] and not counts_link_traffic(name):
            return exact(0)
        # A measured factor errs independently of the fit. A bound is no such error, and adds.
        bounded = column.bounded[region] * cut
        error = np.hypot(self._errors[name][region], opened - bounded)
        error += bounded + SPLIT_LOSS * number
        if name not in self._table.derived:
            error += QUANTUM
        elif not round(number) and not round(error):
            return exact(0)
        causes = (
            (m.OTHER_PROGRAM, column.foreign[region]),
            (FILLED, self._unseen[region] * number),
            (BOUNDED, bounded),
        )
        reason = next((why for why, size in causes if size > m.NOTICEABLE * number and size), None)
        return estimated(round(number), round(error), reason=reason)

    def _level(self, name: str, region: int, number: float) -> Value:
        if adds_up(name):
            return estimated(number, number * self._unseen[region])
        if not self._seconds[region]:
            return unavailable(m.NO_WORK)
        return exact(float(f"{number / self._seconds[region]:.9g}"))

    def counted(self, region: int, failure: str | None) -> Counted:
        missing = None
        if self._times.only_captured(region):
            missing = m.CAPTURED
        elif self._times.unread[region]:
            missing = failure or m.UNREAD
        elif self._unseen[region] > m.MOST_UNKNOWN:
            missing = failure or LOST
        if missing:
            return Counted(dict.fromkeys(self._counters, unavailable(missing)))
        return Counted(
            {name: self._value(name, region, 1) for name in self._counters},
            {name: self._value(name, region, cut[region]) for name, cut in self._cuts.items()},
            self._table.derived,
        )
