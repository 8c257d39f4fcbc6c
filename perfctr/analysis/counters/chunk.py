"""Shares one chunk of samples among the work of all the processes that are known to use a GPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from perfctr.analysis.counters import sums
from perfctr.analysis.counters.alignment import USUAL_OFFSET, find_offset, nearest_possible
from perfctr.analysis.counters.cells import Cells, Pieces
from perfctr.analysis.counters.fit import Fit, Samples, Shares
from perfctr.analysis.counters.follower import Follower
from perfctr.analysis.kernels.factors import Kernel, Pipe
from perfctr.analysis.kernels.known import Kernels
from perfctr.analysis.time.spans import has
from perfctr.groups.counters import adds_up, counts_link_traffic, follows_the_clock
from perfctr.groups.sampler import ChipTable
from perfctr.model.intervals import Array, union
from perfctr.recording import journal as j

TIME_SLICE = 5e-3  # contexts that share a GPU take turns at least this often
SAME_CLOCK = 10e-6  # the trace and the samples usually agree more closely than this
MOST_THREADS = 8
TRACE_SLACK = 50_000  # ns, by which a kernel may seem to outlast the event after it
UNKNOWN = 3  # a kind of row that is not kept: work that is in no span, or in a lost one
WORK = np.dtype(
    [
        ("start", "<f8"),
        ("end", "<f8"),
        ("process", "<i4"),
        ("visit", "<i8"),
        ("label", "<u8"),
        ("epoch", "<i4"),
        ("kind", "u1"),
        ("busy", "?"),
        ("traced", "?"),
        ("starved", "?"),  # the GPU had run out of work at its start or its end
        ("symbol", "<u4"),  # of a traced kernel, which has a burst too
        ("burst", "<u4"),
    ]
)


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


def _groups(work: Array, *fields: str) -> tuple[Array, Array]:
    """A number for each piece's values of those fields, and a piece for each number."""
    numbers = np.zeros(len(work), np.int64)
    for name in fields:
        distinct, own = np.unique(work[name], return_inverse=True)
        numbers = np.unique(numbers * len(distinct) + own, return_inverse=True)[1]
    return numbers, np.unique(numbers, return_index=True)[1]


def _work(follower: Follower, process: int, records: Array, starts: Array) -> Array:
    work = np.zeros(len(records), WORK)
    work["start"], work["end"] = starts / 1e9, records["c"] / 1e9
    work["process"], work["visit"] = process, records["a"]
    work["label"], work["epoch"] = follower.label(records["a"]), follower.epoch(records["a"])
    return work


def _spans(follower: Follower, process: int) -> Array:
    spans = follower.spans
    work = _work(follower, process, spans, spans["c"] - spans["b"])
    unknown = has(spans, j.SPAN_LOST | j.SPAN_CAPTURE)
    kinds = unknown, has(spans, j.SPAN_PATCHED), has(spans, j.SPAN_SOLE)
    work["busy"], work["traced"] = (spans["id"] > 0) | unknown, has(spans, j.SPAN_TRACED)
    work["starved"] = has(spans, j.SPAN_STARVED) | np.roll(has(spans, j.SPAN_STARVED), 1)
    work["kind"] = np.select(kinds, (UNKNOWN, sums.PATCHED, sums.SOLE), sums.MIXED)
    work["kind"] *= work["busy"]
    return work[~has(spans, j.SPAN_PAUSE)]


def _within_visits(traced: Array, spans: Array) -> Array:
    """An untraced launch of a graph can overwrite a few times of the traced launch before it."""
    last = np.searchsorted(np.maximum.accumulate(spans["a"]), traced["a"], "right") - 1
    limit = (spans["c"][last] if len(spans) else 0) + TRACE_SLACK
    following = np.minimum(np.append(traced["b"][1:], traced["b"][-1:]), limit)
    traced["c"] = np.where(traced["c"] > limit, following, traced["c"])
    return traced


class ChunkFit:
    def __init__(
        self,
        sampled: Sampled,
        followers: list[Follower],
        kernels: list[Kernels | None],
        samples: Samples,
        listed: Array,
    ) -> None:
        """`listed` has pairs of a time and the number of processes that NVML showed then."""
        self._sampled, self._followers, self._kernels = sampled, followers, kernels
        self._samples, self._listed, self._pipes = samples, listed, sampled.pipes()
        table, names = sampled.table, sampled.counters
        self._fitted = [
            at
            for at, name in enumerate(names)
            if not follows_the_clock(name) and name != table.context_switches
        ]
        work = np.concatenate([*map(_spans, followers, range(len(followers))), self._unknown()])
        inside = (work["end"] > samples.starts[0]) & (work["start"] < samples.ends[-1])
        self._work = work[inside & (work["end"] > work["start"])]

    def _unknown(self) -> Array:
        """A process that is still attached may be doing anything after its last span."""
        going = [(at, f) for at, f in enumerate(self._followers) if f.attached]
        work = np.zeros(len(going), WORK)
        work["process"], work["start"] = [at for at, _ in going], [f.reached for _, f in going]
        work["end"], work["kind"], work["busy"] = self._samples.ends[-1], UNKNOWN, True
        return work

    def _pieces(self, work: Array, offset: float) -> Pieces:
        keys = work.copy()
        keys["label"] *= (work["kind"] <= sums.SOLE) & (work["symbol"] == 0)
        keys["kind"] *= work["kind"] > sums.SOLE
        labels, _ = _groups(keys, "process", "label", "kind", "busy", "symbol")
        return Pieces(work["start"] + offset, work["end"] + offset, labels, work["starved"])

    def _ceilings(self, work: Array, counter: int) -> Array:
        """The code of a piece's kernels says whether it can use a pipe at all."""
        if counter not in self._pipes:
            return np.where(work["busy"] | counts_link_traffic(self._name(counter)), 1.0, 0.0)
        group, examples = _groups(work, "process", "label", "kind", "symbol")
        ceilings = np.ones(len(examples))
        for at, piece in enumerate(work[examples]):
            known, members = self._kernels[piece["process"]], {int(piece["symbol"])}
            if not piece["symbol"]:
                members = self._followers[piece["process"]].members.get(int(piece["label"]), set())
            if known and piece["kind"] <= sums.SOLE:
                kernels = (known[symbol] if symbol else Kernel() for symbol in members)
                ceilings[at] = max(map(self._pipes[counter].ceiling, kernels), default=0)
        found: Array = ceilings[group] * work["busy"]
        return found

    def _name(self, counter: int) -> str:
        return self._sampled.counters[counter]

    def _foreign(self) -> Array:
        """The samples that may hold the work of a process that is not known."""
        samples, followers = self._samples, self._followers
        at = np.maximum(np.searchsorted(self._listed[:, 0], samples.ends) - 1, 0)
        listed: Array = self._listed[at, 1] > len(followers)
        if (name := self._sampled.table.context_switches) not in self._sampled.counters:
            return listed
        # One process's own context is switched only as it is made or destroyed.
        switched = samples.values[:, self._sampled.counters.index(name)] > 0
        alive = sum((samples.starts > f.began) & (samples.ends < f.reached) for f in followers)
        switched &= (listed & (alive > 0)) | ((alive == 1) & (len(followers) == 1))
        times = samples.starts[switched]
        near = np.searchsorted(times, samples.starts - TIME_SLICE)
        foreign: Array = near < np.searchsorted(times, samples.ends + TIME_SLICE)
        return foreign

    def fill(self, chunk: sums.Chunk) -> None:
        work, samples = self._work, self._samples
        if not len(work) or samples.lost.all():
            return
        passive = any(counts_link_traffic(self._name(at)) for at in self._fitted)
        fitted = work[work["busy"] | passive]
        if len(fitted):
            varying = Samples(samples.starts, samples.ends, samples.values[:, self._fitted])
            pieces, able = (
                self._pieces(fitted, 0),
                [self._ceilings(fitted, at) > 0 for at in self._fitted],
            )
            possible = nearest_possible(varying, pieces, able, chunk.offset)
            chunk.offset = find_offset(varying, pieces, chunk.offset, possible)
        row, examples = _groups(work, "process", "label", "epoch", "kind")
        rows = np.zeros(len(examples), sums.row_type(len(self._sampled.counters)))
        for name in ("process", "visit", "kind"):
            rows[name] = work[name][examples]
        self._add_levels(rows, row, chunk.offset)
        if len(fitted):
            self._add_counts(rows, row[work["busy"] | passive], fitted, chunk.offset)
        chunk.rows = rows[rows["kind"] != UNKNOWN]
        chunk.kernel_rows = self._kernel_rows(chunk.offset)

    def _add_levels(self, rows: Array, row: Array, offset: float) -> None:
        samples, work = self._samples, self._work
        pieces = Pieces(work["start"] + offset, work["end"] + offset, np.zeros(len(work), np.int64))
        cells = Cells(pieces, samples.starts, samples.ends)
        seconds, own = cells.seconds * ~samples.lost[cells.sample], row[cells.piece]
        rows["seconds"] = np.bincount(own, seconds, len(rows))
        rows["busy"] = np.bincount(own, seconds * work["busy"][cells.piece], len(rows))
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
        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_THREADS)) as pool:
            found = {
                at: pool.submit(fit.share, values[:, at], self._ceilings(work, at), row, count)
                for at in counters
                if not np.isnan(values[kept, at]).any()
            }
        return {at: future.result() for at, future in found.items()}

    def _add_counts(self, rows: Array, row: Array, work: Array, offset: float) -> None:
        samples, foreign = self._samples, self._foreign()
        fit = Fit(samples, self._pieces(work, offset))
        rows["counts"][:, self._fitted] = np.nan
        for at, shares in self._shares(fit, work, self._fitted, row, len(rows)).items():
            rows["counts"][:, at], rows["doubt"][:, at] = shares.counts, shares.doubt
            rows["replicates"][:, at] = shares.replicates
            suspect = np.abs(shares.cells) * foreign[fit.cells.sample]
            rows["foreign"][:, at] = np.bincount(row[fit.cells.piece], suspect, len(rows))

    def _traced(self) -> Array:
        parts = []
        for process, follower in enumerate(self._followers):
            records = _within_visits(np.sort(follower.traced, order="b"), follower.spans)
            work = _work(follower, process, records, records["b"])
            work["busy"], work["symbol"], work["burst"] = True, records["id"], records["flags"]
            parts.append(work[(work["end"] > work["start"]) & (work["symbol"] > 0)])
        traced: Array = np.concatenate(parts)
        return traced

    def _kernel_rows(self, offset: float) -> Array:
        """A second fit, of the samples in bursts, with kernels in place of their spans."""
        kind, traced = sums.kernel_row_type(len(self._sampled.counters)), self._traced()
        samples, spans = self._samples, self._work[self._work["busy"]]
        slack = abs(offset - USUAL_OFFSET)
        starts, ends = union(traced["start"] - slack, traced["end"] + slack)
        touched = np.searchsorted(ends, samples.starts) < np.searchsorted(starts, samples.ends)
        if not self._pipes or not (touched := touched & ~samples.lost).any():
            return np.empty(0, kind)
        some = Samples(samples.starts[touched], samples.ends[touched], samples.values[touched])
        spans = spans[~spans["traced"]]
        spans["start"] += offset
        spans["end"] += offset
        if abs(shift := offset - USUAL_OFFSET) > SAME_CLOCK:  # either clock may be off
            varying = Samples(some.starts, some.ends, some.values[:, self._fitted])
            shift = find_offset(varying, self._pieces(traced, 0), shift, hint=0)
            traced["start"] += shift
            traced["end"] += shift
        work = np.concatenate([traced, spans])
        fit = Fit(some, self._pieces(work, 0))
        row, examples = _groups(work, "process", "label", "epoch", "symbol", "burst")
        rows = np.zeros(len(examples), kind)
        for name in ("process", "visit", "symbol", "burst"):
            rows[name] = work[name][examples]
        rows["odds"] = [self._followers[r["process"]].odds.get(int(r["burst"]), 1) for r in rows]
        for at, shares in self._shares(fit, work, list(self._pipes), row, len(rows)).items():
            rows["counts"][:, at], rows["replicates"][:, at] = shares.counts, shares.replicates
        used = np.bincount(row[fit.cells.piece], minlength=len(rows)) > 0
        kept: Array = rows[used & (rows["symbol"] > 0)]
        return kept
