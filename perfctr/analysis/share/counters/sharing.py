"""What a GPU samples, and how rows of work become the pieces and limits of a fit."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from perfctr.analysis.probe.known import Kernels
from perfctr.analysis.probe.pipes import Kernel, Pipe
from perfctr.analysis.share.counters.cells import Pieces
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.period import TOLERANCE, is_finest, suited_to
from perfctr.analysis.share.counters.shapes import settled
from perfctr.analysis.share.counters.shares import Shares
from perfctr.analysis.share.counters.work import UNKNOWN, listing_of
from perfctr.analysis.share.users import User
from perfctr.analysis.state.samples import COARSEST, FINEST, SOLE, SamplerState
from perfctr.analysis.tables import groups, scramble
from perfctr.groups.counters import counts_link_traffic, follows_the_clock
from perfctr.groups.sampler import ChipTable
from perfctr.model.intervals import Array

# In a smaller fit threads mostly wait for Python's lock, and it takes half as long again.
COLUMNS_FOR_THREADS = 500


@dataclass
class Sampled:
    counters: list[str]
    table: ChipTable
    with_opcodes: bool
    state: SamplerState
    with_power: bool

    def is_fine(self, period: float) -> bool:
        """Whether such samples teach the shapes of calls and the rates of kernels. A slow host
        gives samples of twice the finest period where that was asked for."""
        best_of_slow_host = self.state.period <= FINEST and period < 2 * TOLERANCE * FINEST
        return is_finest(period) or best_of_slow_host

    def suited_period(self, users: list[User]) -> float:
        """For their work that waits for samples. Kernels that are listed need the finest."""
        listings = (listing_of(user) for user in users)
        if any(listing and len(listing.work.samples.spans) for listing in listings):
            return FINEST
        shaped = settled(self.state.shapes)["label"]
        return min((suited_to(user.work.samples.spans, shaped) for user in users), default=COARSEST)

    @cached_property
    def pipes(self) -> dict[int, Pipe]:
        """By the index of their counter."""
        return {
            self.counters.index(counter): Pipe(self.table, name)
            for name, counter in self.table.pipes.items()
            if self.with_opcodes and counter in self.counters
        }


class Sharing:
    """With `by_kernel`, the users' spans are kernels from the trace."""

    def __init__(
        self,
        sampled: Sampled,
        users: list[User],
        kernels: list[Kernels | None],
        threads: int,
        by_kernel: bool = False,
    ) -> None:
        self.sampled, self.users, self.by_kernel = sampled, users, by_kernel
        self._kernels, self._threads, self.pipes = kernels, threads, sampled.pipes
        self.fitted = [
            at
            for at, name in enumerate(sampled.counters)
            if not follows_the_clock(name) and name != sampled.table.context_switches
        ]

    def pieces(self, work: Array, offset: float) -> Pieces:
        by_set = (work["kind"] != UNKNOWN) & (work["symbol"] == 0)
        names = work["label"] * by_set
        for part in (
            work["kind"] * (work["kind"] > SOLE),
            *(work[n] for n in ("process", "busy", "symbol")),
        ):
            names = scramble(names) + part.astype(np.uint64)
        labels = np.unique(names, return_inverse=True)[1]
        starts, ends = work["start"] + offset, work["end"] + offset
        between_events = not self.by_kernel and not work["symbol"].any()
        return Pieces(starts, ends, labels, work["starved"], names, between_events)

    def ceilings(self, work: Array, counters: list[int]) -> dict[int, Array]:
        """The code of a piece's kernels says whether it can use a pipe at all."""
        found = {
            at: 1.0 * (work["busy"] | counts_link_traffic(self.sampled.counters[at]))
            for at in counters
        }
        if not (pipes := {at: pipe for at, pipe in self.pipes.items() if at in counters}):
            return found
        group, examples = groups(work, "process", "label", "kind", "symbol")
        members = [self._members(piece) for piece in work[examples]]
        distinct = {key: kernel for own in members for key, kernel in own.items()}
        for at, pipe in pipes.items():
            of_each = {key: pipe.ceiling(kernel) for key, kernel in distinct.items()}
            ceilings = [
                max(map(of_each.__getitem__, own), default=pipe.in_copies) for own in members
            ]
            found[at] = np.array(ceilings, np.float64)[group] * work["busy"]
        return found

    def _members(self, piece: Array) -> dict[tuple[int, int], Kernel]:
        """By process and symbol."""
        known, members = (
            self._kernels[piece["process"]],
            self.users[piece["process"]].work.samples.members,
        )
        if not known or not len(members) or piece["kind"] > SOLE:
            return {(0, 0): Kernel()}
        of_set = members["symbol"][members["label"] == piece["label"]]
        symbols = [int(piece["symbol"])] if piece["symbol"] else np.unique(of_set).tolist()
        return {(int(piece["process"]), s): known[s] if s else Kernel() for s in symbols}

    def shares(
        self,
        fit: Fit,
        work: Array,
        counters: list[int],
        row: Array,
        count: int,
        shapes: Array | None = None,
    ) -> dict[int, Shares]:
        """Of those counters that have values, side by side."""
        values, kept = fit.samples.values, ~fit.samples.lost
        ceilings = self.ceilings(work, counters)
        threads = self._threads if len(fit.design.owner) > COLUMNS_FOR_THREADS else 1
        with ThreadPoolExecutor(threads) as pool:
            found = {
                at: pool.submit(
                    fit.share,
                    values[:, at],
                    ceilings[at],
                    row,
                    count,
                    not counts_link_traffic(self.sampled.counters[at]),
                    0 if shapes is None else shapes[:, at],
                )
                for at in counters
                if not np.isnan(values[kept, at]).any()
            }
        return {at: future.result() for at, future in found.items()}
