"""Turns a collective into one member's rounds of point-to-point messages.

The algorithms are the usual ones, in forms that suit any number of ranks.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from perfctr.model.intervals import Array

# What it sends, as members and bytes, and from which members it receives.
Round = tuple[list[tuple[int, int]], list[int]]
# Past these sizes, MPICH changes to an algorithm that moves fewer bytes in more rounds.
SHORT_ALLREDUCE, SHORT_BCAST, SHORT_ALLTOALL = 2048, 12288, 256


@dataclass(frozen=True)
class Member:
    """`size` is the bytes of one block, unless there are `blocks`, which differ by member."""

    rank: int
    count: int
    root: int
    size: int
    blocks: Mapping[int, int]
    sent_blocks: Mapping[int, int]

    def distances(self) -> list[int]:
        return [1 << step for step in range((self.count - 1).bit_length())]

    def shift(self, distance: int, size: int) -> Round:
        return [((self.rank + distance) % self.count, size)], [(self.rank - distance) % self.count]

    def others(self) -> list[int]:
        return [(self.rank + step) % self.count for step in range(1, self.count)]

    def block(self, member: int) -> int:
        return self.blocks.get(member, self.size)


def doubling_sources(count: int) -> list[Array]:
    """For each round of a barrier or a short all-reduce: from whom each member receives."""
    places, distances = np.arange(count), Member(0, count, 0, 0, {}, {}).distances()
    return [(places - d) % count if count & (count - 1) else places ^ d for d in distances]


def _doubling(m: Member) -> list[Round]:
    if m.count & (m.count - 1):
        return [m.shift(distance, m.size) for distance in m.distances()]
    return [([(m.rank ^ distance, m.size)], [m.rank ^ distance]) for distance in m.distances()]


def _spreading(m: Member, block: int) -> list[Round]:
    """Bruck's all-gather, in which each member passes on all the blocks that it has."""
    return [m.shift(d, block * min(d, m.count - d)) for d in m.distances()]


def _tree(m: Member, scattering: bool = False) -> Iterator[Round]:
    """Down a binomial tree. If `scattering`, a branch gets only its members' share."""
    place = (m.rank - m.root) % m.count
    for distance in reversed(m.distances()):
        share = min(distance, m.count - place - distance) / m.count if scattering else 1
        if place % (2 * distance) == distance:
            yield [], [(m.rank - distance) % m.count]
        elif place % (2 * distance) == 0 and place + distance < m.count:
            yield [((m.rank + distance) % m.count, round(m.size * share))], []


def _allreduce(m: Member, algorithm: str) -> list[Round]:
    block = -(-m.size // m.count)
    if algorithm == "ring":
        return [m.shift(1, block)] * (2 * (m.count - 1))
    if algorithm == "doubling" or m.size <= SHORT_ALLREDUCE:
        return _doubling(m)
    return _spreading(m, block)[::-1] + _spreading(m, block)


def _allgather(m: Member) -> list[Round]:
    def held(distance: int) -> int:
        steps = range(min(distance, m.count - distance))
        return sum(m.block((m.rank - step) % m.count) for step in steps)

    return [m.shift(d, held(d)) for d in m.distances()] if m.blocks else _spreading(m, m.size)


def _alltoall(m: Member) -> list[Round]:
    if m.size > SHORT_ALLTOALL:
        return [m.shift(distance, m.size) for distance in range(1, m.count)]
    return [m.shift(distance, m.size * (m.count // 2)) for distance in m.distances()]


def rounds(name: str, m: Member, allreduce: str) -> list[Round]:
    """`name` is from analysis.communication.functions.COLLECTIVES."""
    is_root = m.rank == m.root
    match name:
        case "barrier":
            return _doubling(m)
        case "allreduce":
            return _allreduce(m, allreduce)
        case "bcast" if m.size > SHORT_BCAST and m.count > 2:
            return [*_tree(m, scattering=True), *_spreading(m, -(-m.size // m.count))]
        case "bcast":
            return list(_tree(m))
        case "reduce":
            return [([(s, m.size) for s in up], [t for t, _ in down]) for down, up in _tree(m)][
                ::-1
            ]
        case "scan" | "exscan":
            return [
                ([(m.rank + d, m.size)] * (m.rank + d < m.count), [m.rank - d] * (m.rank >= d))
                for d in m.distances()
            ]
        case "gather" | "gatherv":
            return [([], m.others()) if is_root else ([(m.root, m.size)], [])]
        case "scatter" | "scatterv":
            return [
                ([(each, m.block(each)) for each in m.others()], []) if is_root else ([], [m.root])
            ]
        case "allgather" | "allgatherv":
            return _allgather(m)
        case "reduce_scatter" | "reduce_scatter_block":
            return _spreading(m, m.size or sum(m.blocks.values()) // m.count)[::-1]
        case "alltoall":
            return _alltoall(m)
    sends = [(each, m.sent_blocks[each]) for each in m.others() if each in m.sent_blocks]
    return [(sends, [each for each in m.others() if each in m.blocks])]
