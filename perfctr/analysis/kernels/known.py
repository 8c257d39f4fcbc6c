"""All that one process's journal and cubins tell of its kernels."""

from collections import defaultdict

import numpy as np

from perfctr.analysis.kernels.code import INSTRUCTION_SIZE, Code, Cubins
from perfctr.analysis.kernels.factors import Kernel, Mix
from perfctr.model.intervals import Array
from perfctr.recording.journal import Places


class Kernels:
    """By the numbers of their symbols."""

    def __init__(self, cubins: Cubins, symbols: dict[int, str], places: Places) -> None:
        self._cubins, self._symbols, self._places = cubins, symbols, places
        self._known: dict[int, Kernel] = {}
        self.mixes: dict[int, Mix] = {}  # by the index of their launch

    def _versions(self, symbol: int) -> dict[int, Code]:
        return self._cubins.versions(self._symbols.get(symbol, ""), self._places.get(symbol, []))

    def __getitem__(self, symbol: int) -> Kernel:
        if symbol not in self._known:
            self._known[symbol] = Kernel(list(self._versions(symbol).values()))
        return self._known[symbol]

    def among(self, symbol: int, cubins: set[int]) -> Kernel:
        """Only its versions in those cubins, as an autotuner tries many under one name.

        The cubin of a kernel's very first launch is not known, and is given as 0.
        """
        hashes, kernel = {cubin % 2**64 for cubin in cubins}, self[symbol]
        launched = [code for cubin, code in self._versions(symbol).items() if cubin in hashes]
        return Kernel(launched, kernel.mixes) if launched and 0 not in hashes else kernel

    def add_mixes(self, launches: Array, instructions: Array) -> None:
        by_launch: dict[int, list[Array]] = defaultdict(list)
        edges = np.flatnonzero(
            (np.diff(instructions["a"]) != 0) | (np.diff(instructions["id"]) != 0)
        )
        for part in np.split(instructions, edges + 1) if len(instructions) else ():
            by_launch[int(part["a"][0]) - 1].append(part)
        for index, parts in by_launch.items():
            if 0 <= index < len(launches) and (mix := self._mix(launches[index], parts)):
                self.mixes[index] = mix
                self[int(launches["id"][index])].mixes.append(mix)

    def _mix(self, launch: Array, parts: list[Array]) -> Mix | None:
        """`parts` are the counts of the kernel, and of each function that it called."""
        sums: Array = np.zeros(())
        for part in parts:
            versions = self._versions(int(part["id"][0]))
            code = versions.get(int(launch["b"]) % 2**64) or next(iter(versions.values()), None)
            at = part["b"] // INSTRUCTION_SIZE
            if not code or at.max() >= len(code.kinds) or at.min() < 0:
                return None
            kinds = len(code.counts) + 1
            cells = (part["flags"] & 1).astype(np.int64) * kinds + code.kinds[at] % kinds
            sums = sums + np.bincount(cells, part["c"], 2 * kinds).reshape(2, kinds)
        warps, threads = sums
        return Mix(warps, threads) if warps.any() and threads.any() else None
