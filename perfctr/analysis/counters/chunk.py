"""Shares one chunk of samples among the work of all the processes that are known to use a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import reduce

import numpy as np

from perfctr.analysis.counters import sums
from perfctr.analysis.counters.alignment import align, find_offset, offset_error
from perfctr.analysis.counters.cells import Cells, Pieces
from perfctr.analysis.counters.fit import Fit, Samples, Shares
from perfctr.analysis.counters.sums import USUAL_OFFSET
from perfctr.analysis.counters.work import UNKNOWN, joined, of_spans, of_trace
from perfctr.analysis.kernels.factors import Kernel, Pipe
from perfctr.analysis.kernels.known import Kernels
from perfctr.analysis.tables import appended, groups, scramble, split_by, table
from perfctr.analysis.users import User
from perfctr.groups.counters import adds_up, counts_link_traffic, follows_the_clock
from perfctr.groups.sampler import ChipTable
from perfctr.model.intervals import Array, union

TIME_SLICE = 5e-3  # contexts that share a GPU take turns at least this often
SAME_CLOCK = 10e-6  # the trace and the samples usually agree more closely than this
MOST_THREADS = 8


@dataclass
class Sampled:
    counters: list[str]
    table: ChipTable
    with_opcodes: bool

    def pipes(self) -> dict[int, Pipe]:
        """By the index of their counter."""
        return {
            self.counters.index(counter): Pipe(self.table, name)
            for name, counter in self.table.pipes.items()
            if self.with_opcodes and counter in self.counters
        }


class ChunkFit:
    def __init__(
        self,
        sampled: Sampled,
        users: list[User],
        kernels: list[Kernels | None],
        samples: Samples,
        listed: Array,
        by_kernel: bool = False,
    ) -> None:
        """`listed` has pairs of a time and the number of processes that NVML showed then. With
        `by_kernel`, the users' spans are kernels from the trace."""
        self._by_kernel = by_kernel
        self._sampled, self._users, self._kernels = sampled, users, kernels
        self._samples, self._listed, self._pipes = samples, listed, sampled.pipes()
        self._fitted = [
            at
            for at, name in enumerate(sampled.counters)
            if not follows_the_clock(name) and name != sampled.table.context_switches
        ]
        work = reduce(
            appended, (of_spans(user, at, samples.ends[-1]) for at, user in enumerate(users))
        )
        inside = (work["end"] > samples.starts[0]) & (work["start"] < samples.ends[-1])
        self._work = work[inside & (work["end"] > work["start"])]

    def _pieces(self, work: Array, offset: float) -> Pieces:
        by_set = (work["kind"] != UNKNOWN) & (work["symbol"] == 0)
        names = work["label"] * by_set
        for part in (
            work["kind"] * (work["kind"] > sums.SOLE),
            *(work[n] for n in ("process", "busy", "symbol")),
        ):
            names = scramble(names) + part.astype(np.uint64)
        labels = np.unique(names, return_inverse=True)[1]
        starts, ends = work["start"] + offset, work["end"] + offset
        between_events = not self._by_kernel and not work["symbol"].any()
        return Pieces(starts, ends, labels, work["starved"], names, between_events)

    def _ceilings(self, work: Array, counters: list[int]) -> dict[int, Array]:
        """The code of a piece's kernels says whether it can use a pipe at all."""
        found = {at: 1.0 * (work["busy"] | counts_link_traffic(self._name(at))) for at in counters}
        if not (pipes := {at: pipe for at, pipe in self._pipes.items() if at in counters}):
            return found
        group, examples = groups(work, "process", "label", "kind", "symbol")
        members = [self._members(piece) for piece in work[examples]]
        for at, pipe in pipes.items():
            ceilings = [max(map(pipe.ceiling, kernels), default=0) for kernels in members]
            found[at] = np.array(ceilings, np.float64)[group] * work["busy"]
        return found

    def _members(self, piece: Array) -> list[Kernel]:
        known, members = (
            self._kernels[piece["process"]],
            self._users[piece["process"]].work.samples.members,
        )
        if not known or not len(members) or piece["kind"] > sums.SOLE:
            return [Kernel()]
        of_set = members["symbol"][members["label"] == piece["label"]]
        symbols = [int(piece["symbol"])] if piece["symbol"] else np.unique(of_set).tolist()
        return [known[symbol] if symbol else Kernel() for symbol in symbols]

    def _name(self, counter: int) -> str:
        return self._sampled.counters[counter]

    def _foreign(self) -> Array:
        """The samples that may hold the work of a process that is not known."""
        samples = self._samples
        lives = [
            (u.work.began / 1e9, np.inf if u.running and u.work.attached else u.work.reached / 1e9)
            for u in self._users
        ]
        at = np.maximum(np.searchsorted(self._listed[:, 0], samples.ends) - 1, 0)
        listed: Array = self._listed[at, 1] > len(lives)
        if (name := self._sampled.table.context_switches) not in self._sampled.counters:
            return listed
        # One process's own context is switched only as it is made or destroyed.
        switched = samples.values[:, self._sampled.counters.index(name)] > 0
        alive = sum((samples.starts > began) & (samples.ends < ended) for began, ended in lives)
        switched &= (listed & (alive > 0)) | ((alive == 1) & (len(lives) == 1))
        times = samples.starts[switched]
        near = np.searchsorted(times, samples.starts - TIME_SLICE)
        foreign: Array = near < np.searchsorted(times, samples.ends + TIME_SLICE)
        return foreign

    def add_to_sums(self, offset: float) -> float:
        """Takes the clocks' offset in the chunk before, and returns this one's."""
        work, samples = self._work, self._samples
        if not len(work):
            return offset
        work = work if self._by_kernel else joined(work)
        passive = any(counts_link_traffic(self._name(at)) for at in self._fitted)
        chosen = (work["busy"] | passive) & ~samples.lost.all()
        if len(fitted := work[chosen]):
            varying = Samples(samples.starts, samples.ends, samples.values[:, self._fitted])
            pieces, ceilings = self._pieces(fitted, 0), self._ceilings(fitted, self._fitted)
            offset = align(varying, pieces, [c > 0 for c in ceilings.values()], offset)
        row, examples = groups(work, "process", "set", "kind")
        rows = table(sums.row_type(len(self._sampled.counters)), work[examples], busy=0)
        self._add_levels(rows, row, work, offset)
        if len(fitted):
            self._add_counts(rows, row[chosen], fitted, offset)
            self._add_kernels(offset)
        for process, at in split_by(work["process"][examples]).items():
            self._users[process].work.samples.add_rows(rows[at[rows["kind"][at] != UNKNOWN]])
        return offset

    def _add_levels(self, rows: Array, row: Array, work: Array, offset: float) -> None:
        samples = self._samples
        pieces = Pieces(work["start"] + offset, work["end"] + offset, np.zeros(len(work), np.int64))
        cells = Cells(pieces, samples.starts, samples.ends)
        seconds, own = cells.seconds * ~samples.lost[cells.sample], row[cells.piece]
        rows["seconds"] = np.bincount(own, seconds, len(rows))
        rows["busy"] = np.bincount(own, seconds * work["busy"][cells.piece], len(rows))
        if samples.lost.all():
            rows["skipped"] = np.bincount(own, cells.seconds * work["busy"][cells.piece], len(rows))
        for at, name in enumerate(self._sampled.counters):
            if follows_the_clock(name):
                levels = np.where(samples.lost, 0, samples.values[:, at])
                levels = levels / (samples.ends - samples.starts) if adds_up(name) else levels
                rows["counts"][:, at] = np.bincount(own, levels[cells.sample] * seconds, len(rows))

    def _shares(
        self, fit: Fit, work: Array, counters: list[int], row: Array, count: int
    ) -> dict[int, Shares]:
        """Of those counters that have values, side by side."""
        values, kept = fit.samples.values, ~fit.samples.lost
        ceilings = self._ceilings(work, counters)
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_THREADS)) as pool:
            found = {
                at: pool.submit(fit.share, values[:, at], ceilings[at], row, count)
                for at in counters
                if not np.isnan(values[kept, at]).any()
            }
        return {at: future.result() for at, future in found.items()}

    def _add_counts(self, rows: Array, row: Array, work: Array, offset: float) -> None:
        samples, foreign = self._samples, self._foreign()
        fit = Fit(samples, pieces := self._pieces(work, offset))
        found = self._shares(fit, work, self._fitted, row, len(rows))
        if error := offset_error(samples, pieces):
            late = Fit(samples, pieces.moved(error))
            for at, shares in self._shares(late, work, self._fitted, row, len(rows)).items():
                found[at].allow_for(shares)
        rows["counts"][:, self._fitted] = np.nan
        for at, shares in found.items():
            rows["counts"][:, at], rows["doubt"][:, at] = shares.counts, shares.doubt
            rows["replicates"][:, at] = shares.replicates
            suspect = np.abs(shares.cells) * foreign[fit.cells.sample]
            rows["foreign"][:, at] = np.bincount(row[fit.cells.piece], suspect, len(rows))

    def _add_kernels(self, offset: float) -> None:
        """A second fit, of the samples in bursts, with kernels in place of their spans."""
        traced = reduce(appended, map(of_trace, self._users, range(len(self._users))))
        samples, spans = self._samples, self._work[self._work["busy"] & ~self._work["traced"]]
        slack = abs(offset - USUAL_OFFSET)
        traced = traced[traced["start"] < samples.ends[-1] + slack]
        starts, ends = union(traced["start"] - slack, traced["end"] + slack)
        touched = np.searchsorted(ends, samples.starts) < np.searchsorted(starts, samples.ends)
        if not self._pipes or not (touched := touched & ~samples.lost).any():
            return
        some = Samples(samples.starts[touched], samples.ends[touched], samples.values[touched])
        spans["start"] += offset
        spans["end"] += offset
        work = appended(traced, spans)
        if abs(shift := offset - USUAL_OFFSET) > SAME_CLOCK:  # either clock may be off
            varying = Samples(some.starts, some.ends, some.values[:, self._fitted])
            moving = work["symbol"] > 0
            shift = find_offset(varying, self._pieces(work, 0), shift, 0, moving)
            work["start"] += shift * moving
            work["end"] += shift * moving
        fit = Fit(some, self._pieces(work, 0))
        row, examples = groups(work, "process", "set", "symbol", "burst")
        rows = table(sums.kernel_row_type(len(self._pipes)), work[examples])
        for at, shares in self._shares(fit, work, list(self._pipes), row, len(rows)).items():
            pipe = list(self._pipes).index(at)
            rows["counts"][:, pipe], rows["replicates"][:, pipe] = shares.counts, shares.replicates
        used = (np.bincount(row[fit.cells.piece], minlength=len(rows)) > 0) & (rows["symbol"] > 0)
        rows, of = rows[used], work[examples][used]
        rows["replicates"] /= of["odds"][:, None, None]
        bursts = table(
            sums.burst_row_type(len(self._pipes)), rows, counts=rows["counts"] / of["odds"][:, None]
        )
        bursts["group"] = sums.burst_group(of["burst"], of["odds"] == 1)
        for process, own in split_by(of["process"]).items():
            self._users[process].work.samples.add_kernel_rows(rows[own], bursts[own])
