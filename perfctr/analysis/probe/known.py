"""All that one process's journal and cubins tell of its kernels."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from perfctr.analysis.probe.code import Code, Cubins
from perfctr.analysis.probe.pipes import Kernel, Mix
from perfctr.analysis.state.facts import Facts
from perfctr.analysis.state.samples import (
    CUBINS_OF_GRAPHS,
    GRAPH,
    UNKNOWN_CUBIN,
    SampledWork,
    mix_type,
)
from perfctr.analysis.tables import appended, groups, last_of_each, split_by, summed, table
from perfctr.groups.sass import INSTRUCTION_SIZE
from perfctr.model.intervals import Array
from perfctr.recording import records as r

# The rows of a kernel's mixes in one set, past which neighbours are summed; and in all sets.
ROWS_OF_A_SET, ROWS_OF_A_KERNEL = 16, 128


def with_kinds(mixes: Array, kinds: int) -> Array:
    """A checkpoint may be from before the chip's table got its last entries."""
    if not len(mixes) or (had := mixes["warps"].shape[1] - 1) >= kinds:
        return mixes
    wider = {n: np.insert(mixes[n], [had] * (kinds - had), 0, axis=1) for n in ("warps", "threads")}
    return table(mix_type(kinds + 1), mixes, **wider)


class Kernels:
    """By the numbers of their symbols."""

    def __init__(self, cubins: Cubins, facts: Facts, work: SampledWork) -> None:
        self._cubins, self._symbols, self._places = cubins, facts.symbols, facts.places
        self._mixes, self._known = with_kinds(work.mixes, cubins.kinds), dict[int, Kernel]()
        self._members = work.members

    @cached_property
    def _launched(self) -> dict[tuple[int, int], set[int]]:
        """The cubins of each set and symbol."""
        launched = defaultdict(set)
        for number, symbol, cubin in self._members[["set", "symbol", "cubin"]].tolist():
            launched[number, symbol].add(cubin % 2**64)
        return dict(launched)

    @cached_property
    def _captured(self) -> dict[int, set[int]]:
        """The cubins of each symbol."""
        captured = defaultdict(set)
        for cubin, symbol, _ in self._places.get(GRAPH, []):
            captured[symbol].add(cubin % 2**64)
        return dict(captured)

    @cached_property
    def _has_graphs(self) -> bool:
        return bool((self._members["symbol"] == GRAPH).any())

    def _versions(self, symbol: int, anywhere: bool = False) -> dict[int, Code]:
        places = [] if anywhere else self._places.get(symbol, [])
        return self._cubins.versions(self._symbols.get(symbol, ""), places)

    def __getitem__(self, symbol: int) -> Kernel:
        if symbol not in self._known:
            own = self._mixes[self._mixes["symbol"] == symbol]
            mixes = list(
                map(Mix, *(own[c] for c in ("warps", "threads", "started", "mixes", "set")))
            )
            versions = self._versions(symbol, anywhere=self._has_graphs)
            self._known[symbol] = Kernel(list(versions.values()), mixes)
        return self._known[symbol]

    def in_set(self, symbol: int, number: int) -> Kernel:
        """As it ran in that set. Only the versions that were launched there count, as an autotuner
        tries many under one name. A graph has those that were captured. If one of them is not
        known it may be any, and launches of another version say nothing of it."""
        kernel, hashes = self[symbol], self._launched.get((number, symbol), set())
        in_graph = (number, GRAPH) in self._launched or CUBINS_OF_GRAPHS in hashes
        if in_graph:
            hashes = hashes | self._captured.get(symbol, {UNKNOWN_CUBIN})
        if UNKNOWN_CUBIN not in hashes:
            versions = self._versions(symbol, anywhere=self._has_graphs)
            launched = [code for cubin, code in versions.items() if cubin in hashes]
            kernel = Kernel(launched, kernel.mixes) if launched else kernel
        if in_graph and len(kernel.versions) > 1:
            kernel = Kernel(kernel.versions)
        return replace(kernel, own=[mix for mix in kernel.mixes if mix.set == number])

    def mix(self, launch: Array, instructions: Array) -> Mix | None:
        """The `instructions` are those of the kernel, and of each function that it called. If it
        outlasted perfctr's wait, they include those of later kernels."""
        others = np.setdiff1d(self._members["symbol"], launch["symbol"])
        instructions = instructions[~np.isin(instructions["symbol"], others)]
        sums: Array = np.zeros((2, 1))
        for symbol, own in split_by(instructions["symbol"]).items():
            part, versions = instructions[own], self._versions(symbol)
            code = versions.get(int(launch["size"]) % 2**64) or next(iter(versions.values()), None)
            at = part["offset"] // INSTRUCTION_SIZE
            if not code or at.max() >= len(code.kinds) or at.min() < 0:
                return None
            kinds = len(code.counts) + 1
            cells = (part["by_thread"] & 1).astype(np.int64) * kinds + code.kinds[at] % kinds
            sums = sums + np.bincount(cells, part["count"], 2 * kinds).reshape(2, kinds)
        warps, threads = sums
        first = (instructions["offset"] == 0) & (instructions["by_thread"] & 1 == 0)
        started = instructions["count"][first & (instructions["symbol"] == launch["symbol"])].sum()
        return Mix(warps, threads, float(started)) if warps.any() and threads.any() else None


def _fewer(mixes: Array) -> Array:
    """Rows are summed and not dropped, so that they stand for the whole run."""
    kept = np.ones(len(mixes), bool)
    for at in split_by(groups(mixes, "set", "symbol")[0]).values():
        while len(at) > ROWS_OF_A_SET:
            place = int((mixes["mixes"][at[:-1]] + mixes["mixes"][at[1:]]).argmin())
            mixes[at[place + 1]] = summed(mixes[at[place : place + 2]], "set", "symbol")[0]
            kept[at[place]], at = False, np.delete(at, place)
    fewer: Array = mixes[kept]
    return fewer


def fold_mixes(work: SampledWork, kernels: Kernels, kinds: int, last: bool) -> None:
    """The latest launch waits, as only some of its instructions may have been read."""
    instructions, ready = work.instructions.view(r.INSTRUCTION), len(work.openers) - (not last)
    rows = table(mix_type(kinds + 1), work.openers[:ready], launches=1)
    by_launch = split_by(instructions["launch"])
    for row, launch in zip(rows, work.openers, strict=False):
        own = instructions[by_launch.get(int(launch["number"]), slice(0))]
        if mix := kernels.mix(launch, own):
            row["mixes"], row["warps"], row["threads"] = 1, mix.warps, mix.threads
            row["started"] = mix.started
    work.mixes, work.patched = with_kinds(work.mixes, kinds), with_kinds(work.patched, kinds)
    mixes = _fewer(appended(work.mixes, rows[rows["mixes"] > 0]))
    work.mixes = mixes[last_of_each(mixes["symbol"], ROWS_OF_A_KERNEL)]
    work.patched = summed(appended(work.patched, table(rows.dtype, rows, symbol=0)), "set")
    work.openers = work.openers[ready:]
    work.instructions = work.instructions[np.isin(instructions["launch"], work.openers["number"])]
