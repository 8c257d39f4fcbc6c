"""Shares one chunk of samples among the work of all the processes that are known to use a GPU."""

from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from perfctr.analysis.share.counters.alignment import offset_error
from perfctr.analysis.share.counters.bursts import SAME_CLOCK, BurstFit
from perfctr.analysis.share.counters.cells import Cells, Pieces
from perfctr.analysis.share.counters.far_offset import SCRAP, Placing, find_far_offset, refined
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.load import note_load
from perfctr.analysis.share.counters.overlap import (
    beside_kernels,
    beside_others,
    contested,
    labels_of_kernels,
)
from perfctr.analysis.share.counters.period import MINOR, TOLERANCE
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.shapes import CallParts, settled
from perfctr.analysis.share.counters.shares import Shares
from perfctr.analysis.share.counters.sharing import Sharing
from perfctr.analysis.share.counters.sums import FARTHEST, add_likes, add_rows
from perfctr.analysis.share.counters.unlaunched import unlaunched
from perfctr.analysis.share.counters.work import UNKNOWN, joined, of_spans, of_trace
from perfctr.analysis.state.samples import FINEST, like_type, row_type
from perfctr.analysis.statistics import TINY
from perfctr.analysis.tables import appended, groups, split_by, table
from perfctr.groups.counters import (
    adds_up,
    counts_dram_bytes,
    counts_link_traffic,
    follows_the_clock,
)
from perfctr.model.intervals import Array, covered_until, union

TIME_SLICE = 5e-3  # contexts that share a GPU take turns at least this often
# The switch to a new context can end after its first event. Cards have shown up to one fine sample.
FIRST_SWITCH = 1e-3


class ChunkFit:
    def __init__(self, sharing: Sharing, samples: Samples, listed: Array) -> None:
        """`listed` has pairs of a time and the number of processes that NVML showed then."""
        self._sharing, self._samples, self._listed = sharing, samples, listed
        self._sampled, self._users = sharing.sampled, (users := sharing.users)
        work = reduce(
            appended, (of_spans(user, at, samples.ends[-1]) for at, user in enumerate(users))
        )
        began, ended = samples.starts[0] - FARTHEST, samples.ends[-1] + FARTHEST
        inside = (work["end"] > began) & (work["start"] < ended)
        self._work = work[inside & (work["end"] > work["start"])]
        traced = reduce(appended, map(of_trace, users, range(len(users))))
        self._traced = traced[traced["start"] < ended]
        self._fine = self._sampled.is_fine(samples.period)
        self.new_kernels = False  # whether the bursts are mostly of kernels that need finer samples

    @cached_property
    def foreign(self) -> Array:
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
        alive = sum(
            (samples.starts > began + FIRST_SWITCH) & (samples.ends < ended)
            for began, ended in lives
        )
        switched &= (listed & (alive > 0)) | ((alive == 1) & (len(lives) == 1))
        times = samples.starts[switched]
        near = np.searchsorted(times, samples.starts - TIME_SLICE)
        foreign: Array = near < np.searchsorted(times, samples.ends + TIME_SLICE)
        return foreign

    def _traced_in_spans(self) -> Pieces:
        """The traced kernels, if their clock agrees with the events'."""
        traced, spans = self._traced, self._work[self._work["traced"] & self._work["busy"]]
        before, after = (
            covered_until(union(spans["start"], spans["end"]), traced[edge])
            for edge in ("start", "end")
        )
        inside = (after - before).sum() > (1 - MINOR) * (traced["end"] - traced["start"]).sum()
        traced = traced if inside else traced[:0]
        return Pieces(traced["start"], traced["end"], traced["symbol"].astype(np.int64))

    def _place(self, work: Array, last: Placing) -> Placing:
        samples = self._samples
        varying = Samples(samples.starts, samples.ends, samples.values[:, self._sharing.fitted])
        pieces = self._sharing.pieces(work, 0)
        able = [c > 0 for c in self._sharing.ceilings(work, self._sharing.fitted).values()]
        own = replace(varying, values=np.where(self.foreign[:, None], np.nan, varying.values))
        scrap = len(samples.starts) < SCRAP and self._sampled.state.until > 0
        far = find_far_offset(own, pieces, able, self._traced_in_spans(), last, scrap)
        found = refined(varying, pieces, able, far) if self._microseconds_matter else far
        # The driver's own work lies in spans but in no kernel, and so can suggest a false offset.
        usual = self._sharing.by_kernel and abs(last.offset) < SAME_CLOCK
        if usual and SAME_CLOCK < abs(found.offset) < FINEST:
            return Placing(last.offset, [found.offset, *found.rivals])
        return found

    @cached_property
    def _microseconds_matter(self) -> bool:
        """They do not in calls that are long enough for coarse samples."""
        period, suited = self._samples.period, self._sampled.suited_period(self._users)
        return self._fine or self._sharing.by_kernel or suited * TOLERANCE < period

    def working_seconds(self) -> float:
        work = self._work[self._work["busy"] & (self._work["kind"] != UNKNOWN)]
        samples = self._samples
        starts, ends = (work[e].clip(samples.starts[0], samples.ends[-1]) for e in ("start", "end"))
        return float((ends - starts).sum())

    def add_to_sums(self, placing: Placing) -> Placing:
        """Takes the clocks' offset in the chunk before, and returns this one's."""
        work, samples = self._work, self._samples
        if not len(work):
            return placing
        piece = np.arange(len(work))
        if not self._sharing.by_kernel:
            work, piece = joined(work, samples.period)
        passive = any(
            counts_link_traffic(self._sampled.counters[at]) for at in self._sharing.fitted
        )
        chosen = (work["busy"] | passive) & ~samples.lost.all()
        if len(fitted := work[chosen]):
            placing = self._place(fitted, placing)
        offset = placing.offset
        row, examples = groups(work, "process", "set", "kind")
        rows = table(row_type(len(self._sampled.counters)), work[examples], busy=0)
        self._add_levels(rows, row, work, offset)
        if len(fitted):
            counts = np.zeros((len(work), len(self._sampled.counters)))
            counts[chosen] = self._add_counts(rows, row[chosen], fitted, placing)
            self._add_likes(piece, counts, offset)
            bursts = BurstFit(self._sharing, samples, self._work, self._traced)
            self.new_kernels = bursts.add_to_sums(offset)
        if not self._sharing.by_kernel:
            self._add_unlaunched(rows, row, work, placing)
        for process, at in split_by(work["process"][examples]).items():
            add_rows(self._users[process].work.samples, rows[at[rows["kind"][at] != UNKNOWN]])
        return placing

    def _add_unlaunched(self, rows: Array, row: Array, work: Array, placing: Placing) -> None:
        offsets = [placing.offset, *placing.others]
        for at, name in enumerate(self._sampled.counters):
            if counts_dram_bytes(name):
                found = unlaunched(
                    self._samples, self._samples.values[:, at], self.foreign, work, offsets
                )
                for column, own in zip(("counts", "doubt"), found, strict=True):
                    rows[column][:, at] += np.bincount(row, own, len(rows))

    def _add_likes(self, piece: Array, counts: Array, offset: float) -> None:
        """`piece` says which row of `counts` each span is a part of."""
        spans, samples = self._work, self._samples
        seen = union(samples.starts[~samples.gaps], samples.ends[~samples.gaps])
        before, after = (covered_until(seen, spans[edge] + offset) for edge in ("start", "end"))
        sampled = np.maximum(after - before, 0)
        share = sampled / np.maximum(np.bincount(piece, sampled)[piece], TINY)
        likes = table(like_type(counts.shape[1]), spans, sampled=sampled)
        likes["counts"] = counts[piece] * share[:, None]
        known = spans["busy"] & (spans["kind"] != UNKNOWN)
        for process, at in split_by(spans["process"]).items():
            add_likes(self._users[process].work.samples, likes[at[known[at]]])

    def _add_levels(self, rows: Array, row: Array, work: Array, offset: float) -> None:
        samples = self._samples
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

    def _shapes(self, fit: Fit, work: Array) -> Array | None:
        shapes = settled(self._sampled.state.shapes)
        if self._fine or self._sharing.by_kernel or not len(shapes):
            return None
        return CallParts(fit.cells, work).excess(shapes)

    def _learn_shapes(self, fit: Fit, work: Array, found: dict[int, Shares]) -> None:
        state, cells = self._sampled.state, fit.cells
        counts = np.zeros((len(cells.piece), len(self._sampled.counters)))
        for at, shares in found.items():
            counts[:, at] = shares.cells
        state.shapes = CallParts(cells, work).learn(state.shapes, counts, ~fit.lost[cells.sample])

    def _beside(self, work: Array, counters: list[int]) -> dict[int, Array]:
        """For each counter, the share of each piece in which other work may have counted on it."""
        if not self._sharing.by_kernel:
            return dict.fromkeys(counters, beside_others(work, self._users))
        labels = np.concatenate([labels_of_kernels(user) for user in self._users])
        kernels = np.isin(work["label"], labels) & (work["set"] > 0)
        if not (shares := beside_kernels(work, kernels)).any():
            return dict.fromkeys(counters, shares)
        ceilings = self._sharing.ceilings(work, counters)
        return {at: beside_kernels(work, kernels & (ceilings[at] == 1)) for at in counters}

    def _add_counts(self, rows: Array, row: Array, work: Array, placing: Placing) -> Array:
        """Also returns the counts of each piece of `work`."""
        samples, foreign = self._samples, self.foreign
        of_pieces = np.zeros((len(work), len(self._sampled.counters)))
        fit = Fit(samples, pieces := self._sharing.pieces(work, placing.offset))

        def shares_by(fit: Fit) -> dict[int, Shares]:
            return self._sharing.shares(
                fit, work, self._sharing.fitted, row, len(rows), self._shapes(fit, work)
            )

        found = shares_by(fit)
        if self._microseconds_matter and (error := offset_error(samples, pieces)):
            for at, shares in shares_by(Fit(samples, pieces.moved(error))).items():
                found[at].allow_for(shares)
        for rival in placing.others:
            for at, shares in shares_by(Fit(samples, pieces.moved(rival - placing.offset))).items():
                found[at].take_in(shares, seed=round(1e6 * (1 + rival)))
        if self._fine and not self._sharing.by_kernel:
            self._learn_shapes(fit, work, found)
        if self._sampled.with_power and not self._sharing.by_kernel:
            note_load(self._sampled, fit, work, found, placing.offset)
        rows["counts"][:, self._sharing.fitted] = np.nan
        beside = self._beside(work, list(found))
        for at, shares in found.items():
            rows["counts"][:, at], rows["doubt"][:, at] = shares.counts, shares.doubt
            rows["replicates"][:, at] = shares.replicates
            rows["doubt"][:, at] += contested(fit, shares.cells, beside[at], row, len(rows))
            suspect = np.abs(shares.cells) * foreign[fit.cells.sample]
            rows["foreign"][:, at] = np.bincount(row[fit.cells.piece], suspect, len(rows))
            of_pieces[:, at] = np.bincount(fit.cells.piece, shares.cells, len(work))
        return of_pieces
