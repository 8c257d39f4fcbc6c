"""Cuts pieces of work at the edges of samples, and sets up the regression for them.

A cell is the part of one piece that lies in one sample. The model of a piece's count is linear in
its length, as calls that differ need a term for time and a fixed loop one for calls. A class of
pieces shares corrections to that line, and a profile along their length. It has one label, about
one length and the same labels before it, as those tell what it works on and what is in the cache.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from perfctr.model.intervals import Array, ranges

PARTS = 8  # of a profile. With one, a fixed loop of 30 us calls is 3.6% off; with eight, 0.6%
# A context is up to 2 ** DOUBLINGS labels. With three, ResNet's kernels are up to 20% off.
DOUBLINGS, RECURRENCES, OWN_LENGTH = 8, 25, 0.1
# These keep the normal equations under 7,000 columns, which take 0.2 s to solve.
MOST_LABELS, MOST_CLASSES, MOST_PROFILES = 250, 2500, 200


@dataclass
class Pieces:
    """Stretches of GPU time. Those with one label are expected to do similar work.

    Each process's are together and in order.
    """

    starts: Array
    ends: Array
    labels: Array  # from 0
    uneven: Array | None = None  # whether each may have idled, as where the GPU waits for the host
    names: Array | None = None  # a hash of each one's label, which is the same in every chunk

    @cached_property
    def contexts(self) -> Array:
        return _contexts(self)

    def moved(self, offset: Array | float) -> "Pieces":
        """Their contexts stay the same, and are slow to find."""
        moved = replace(self, starts=self.starts + offset, ends=self.ends + offset)
        moved.contexts = self.contexts
        return moved


def _contexts(pieces: Pieces) -> Array:
    """Numbers the runs of labels that lead up to the pieces. A longer run is used where it recurs
    and its pieces have a length of their own, as one kernel's do in each layer of a network."""
    runs = contexts = pieces.labels
    lengths = np.log(np.maximum(pieces.ends - pieces.starts, 1e-9))

    def usual(groups: Array) -> Array:
        means: Array = np.bincount(groups, lengths)[groups] / np.bincount(groups)[groups]
        return means

    for back in 2 ** np.arange(DOUBLINGS):
        pairs = runs * (runs.max(initial=0) + 1) + np.roll(runs, back)
        _, runs, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        apart = (back == 1) | (np.abs(usual(runs) - usual(contexts)) > OWN_LENGTH)
        apart &= counts[runs] >= RECURRENCES
        contexts = np.where(apart, runs + contexts.max(initial=0) + 1, contexts)
    return contexts


class Cells:
    """`starts` and `ends` are those of samples, in order. A piece outside them has no cell."""

    def __init__(self, pieces: Pieces, starts: Array, ends: Array) -> None:
        first = np.searchsorted(ends, pieces.starts, "right")
        last = np.maximum(np.searchsorted(starts, pieces.ends, "left"), first)
        self.piece = np.repeat(np.arange(len(first)), last - first)
        self.sample = ranges(first, last)
        began = pieces.starts[self.piece]
        self.length = (pieces.ends - pieces.starts)[self.piece]
        self.low = np.maximum(starts[self.sample] - began, 0)  # seconds into the piece
        self.high = np.minimum(ends[self.sample] - began, self.length)
        self.seconds = np.maximum(self.high - self.low, 0)
        self.label = pieces.labels[self.piece]
        self.name = (pieces.labels if pieces.names is None else pieces.names)[self.piece]
        self.uneven = False if pieces.uneven is None else pieces.uneven[self.piece]
        self._pieces = pieces

    @cached_property
    def context(self) -> Array:
        return np.unique(self._pieces.contexts[self.piece], return_inverse=True)[1]


def _ranks(groups: Array, stakes: Array) -> Array:
    """Each group's place, from the one with the most at stake."""
    ranks: Array = np.argsort(np.argsort(-np.bincount(groups, stakes), kind="stable"))
    return ranks


def _knots(into: Array, length: Array, period: float) -> Array:
    """A place in a piece, from 0 to PARTS. A long piece has its knots close to its ends."""
    half, step = PARTS // 2, np.minimum(length / PARTS, period / 2)
    near = np.minimum(into, length - into)
    edge = (half - 1) * step
    place = np.where(near < edge, near / step, half - 1 + (near - edge) / (length / 2 - edge))
    places: Array = np.clip(np.where(into <= length / 2, place, PARTS - place), 0, PARTS)
    return places


class Design:
    """`matrix` has a row for each cell, in seconds, so that every coefficient is a rate.

    Column 2n is the rate of label n, in order of stake. `owner` has each column's such n.
    `part_rates` gives the rate in each part of each profile, which cannot be negative.
    """

    def __init__(self, cells: Cells, period: float, with_profiles: bool = True) -> None:
        self._cells, self._entries = cells, list[tuple[Array, Array, Array]]()
        stake = np.minimum(cells.length, period) * cells.seconds / cells.length
        rank = _ranks(cells.label, stake)[cells.label]
        self.pooled = rank >= MOST_LABELS  # the least of the labels share one set of coefficients
        self.label = np.minimum(rank, MOST_LABELS)
        self.labels = int(self.label.max(initial=0)) + 1
        self._owners = [np.repeat(np.arange(self.labels), 2)]
        self._add_lines(np.arange(len(rank)), self.label, 0)

        octaves = np.log2(np.minimum(cells.length, 8 * period))
        usual = np.bincount(cells.context, octaves) / np.maximum(np.bincount(cells.context), 1)
        octave = np.clip((octaves - usual[cells.context]).round(), -4, 4).astype(np.int64)
        classes = cells.context * 9 + octave + 4
        rank = _ranks(classes, stake)[classes]
        self._add_classes(rank, MOST_CLASSES, 2)
        self._add_lines(chosen := np.flatnonzero(rank < MOST_CLASSES), rank[chosen], self._first)
        if with_profiles:
            self._add_classes(rank, MOST_PROFILES, PARTS - 1)
            self._add_profiles(rank, period)

        self.owner = np.concatenate(self._owners)
        rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
        self.matrix = sparse.csr_array((values, (rows, columns)), (len(rank), len(self.owner)))
        self.part_rates = self._part_rates(rank, period) if with_profiles else self.matrix[:0]

    def _add_classes(self, rank: Array, most: int, columns_each: int) -> None:
        self._first = sum(map(len, self._owners))
        owners = np.zeros(min(int(rank.max(initial=0)) + 1, most), np.int64)
        owners[rank[rank < most]] = self.label[rank < most]
        self._owners.append(np.repeat(owners, columns_each))

    def _add_lines(self, chosen: Array, group: Array, first: int) -> None:
        """A rate, and how far the count fails to follow a piece's length."""
        seconds, length = self._cells.seconds[chosen], self._cells.length[chosen]
        pieces = np.maximum(np.bincount(group, seconds / length), 1e-12)
        mean_length = (np.bincount(group, seconds) / pieces)[group]
        self._entries.append((chosen, first + 2 * group, seconds))
        self._entries.append((chosen, first + 2 * group + 1, seconds * (1 - mean_length / length)))

    def _add_profiles(self, rank: Array, period: float) -> None:
        """Each knot moves counts from after it to before it, so only a cut piece feels it."""
        cells = self._cells
        for into, sign in ((cells.high, 1), (cells.low, -1)):
            cut = np.flatnonzero((rank < MOST_PROFILES) & (into > 0) & (into < cells.length))
            length = cells.length[cut]
            place = _knots(into[cut], length, period)
            for knot in (np.floor(place), np.floor(place) + 1):
                height = (1 - np.abs(place - knot)) * np.minimum(length / PARTS, period / 2)
                inner = (knot > 0) & (knot < PARTS)
                column = self._first + rank[cut] * (PARTS - 1) + knot.astype(np.int64) - 1
                self._entries.append((cut[inner], column[inner], sign * height[inner]))

    def _part_rates(self, rank: Array, period: float) -> sparse.csr_array:
        cells, profiled = self._cells, np.flatnonzero(rank < MOST_PROFILES)
        seconds = np.bincount(rank[profiled], cells.seconds[profiled])
        means = sparse.csr_array(
            (1 / seconds[rank[profiled]], (rank[profiled], profiled)), (len(seconds), len(rank))
        )
        lines = (means @ self.matrix[:, : self._first])[np.repeat(np.arange(len(seconds)), PARTS)]
        steps = np.diff(np.eye(PARTS + 1)[:, 1:-1], axis=0)
        length = np.bincount(rank[profiled], (cells.seconds * cells.length)[profiled]) / seconds
        step = np.minimum(length / PARTS, period / 2)
        widths = np.ones((len(seconds), PARTS))  # in steps
        widths[:, PARTS // 2 - 1 : PARTS // 2 + 1] = (length / 2 / step - PARTS // 2 + 1)[:, None]
        profiles = sparse.diags_array(1 / widths.ravel()) @ sparse.kron(
            sparse.eye_array(len(seconds)), steps, "csr"
        )
        return sparse.csr_array(sparse.hstack([lines, profiles]))
