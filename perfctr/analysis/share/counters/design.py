"""The design matrix of the regression that predicts each cell's count.

The model of a piece's count is linear in its length, as calls that differ need a term for time and
a fixed loop one for calls. A class of pieces shares corrections to that line, and a profile: how
their work is spread along their length. It has one label, about one length and the same labels
before it, as those tell what it works on and what is in the cache. It also waits for the host at
the same ends, as its work then lies away from those.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from perfctr.analysis.share.counters.cells import AT_END, AT_START, RECURRENCES, Cells
from perfctr.model.intervals import Array

# On a recording of a solver, the GPU idles about this long before each kernel, and the spans of
# equal calls scatter by nearly as much.
LAUNCH_GAP = 2e-6
# Of that scatter, this share lies in the gap and the rest in the kernel. It leaves the least
# residuals in each of four recordings of that solver, from an H100 and an H200.
IN_THE_GAP = 0.6
# Of a profile. They must resolve that gap before a kernel of 30 us: with 8 parts the solver's bytes
# are 3% off, and with 16 or 32 about 1%.
PARTS = 16
OUTER = PARTS // 2 - 1  # the parts at each end, which leave two for the middle
# A kernel that the host launches just before a marker crowds its work into the end of a span. With
# parts of equal length, a compiled model's forward pass lost 1.2% of its bytes to the next region.
# With outermost parts of 30 us it loses 0.2%, and shorter ones only widen the intervals.
OUTERMOST = 30e-6
# The bounds between classes, as multiples of the usual length. Most calls are near that, and one
# that waits a little longer for the host already has its work in other places. The jitter of
# launches is modelled within a class, and makes no new one.
LENGTHS = (0.8, 0.93, 1.08, 1.25)
# These keep the normal equations to 8,500 columns, which take under 0.4 s to solve.
MOST_LABELS, MOST_CLASSES, MOST_PROFILES = 250, 2500, 200


def _ranks(groups: Array, stakes: Array) -> Array:
    """Each group's place, from the one with the most at stake."""
    ranks: Array = np.argsort(np.argsort(-np.bincount(groups, stakes), kind="stable"))
    return ranks


def _classes(cells: Cells, period: float) -> Array:
    """By octaves of length, and by finer steps where enough calls share one."""
    lengths = np.minimum(cells.length, 8 * period)
    counts = np.maximum(np.bincount(cells.context), 1)
    usual = np.exp(np.bincount(cells.context, np.log(lengths)) / counts)[cells.context]
    octaves = np.clip(np.log2(lengths / usual).round(), -4, 4).astype(np.int64) + 4
    starved = cells.starved & (AT_START | AT_END)
    coarse = ((cells.context * 9 + octaves) * 4 + starved) * (len(LENGTHS) + 2)
    jitter = np.abs(lengths - usual) < 4 * LAUNCH_GAP
    fine = coarse + 1 + np.digitize(np.where(jitter, 1, lengths / usual), LENGTHS)
    calls = np.bincount(fine, cells.seconds / cells.length)[fine]
    classes: Array = np.where(calls >= RECURRENCES, fine, coarse)
    return classes


def _step(length: Array, period: float) -> Array:
    """The mean length of a profile's outer parts."""
    steps: Array = np.minimum(length / PARTS, period / 2)
    return steps


def outermost(length: Array, period: float) -> Array:
    """The length of a profile's first and last part."""
    lengths: Array = np.minimum(_step(length, period), OUTERMOST)
    return lengths


def _crowding(step: Array) -> Array:
    """Knot n from a piece's end lies at a distance that grows as n to this power. That leaves the
    outermost part no longer than OUTERMOST."""
    powers: Array = 1 + np.log(np.maximum(step / OUTERMOST, 1)) / np.log(OUTER)
    return powers


def _knots(into: Array, length: Array, period: float) -> Array:
    """A place in a piece, from 0 to PARTS. A long piece has its knots close to its ends."""
    step = _step(length, period)
    near, edge = np.minimum(into, length - into), OUTER * step
    outer = OUTER * (near / edge) ** (1 / _crowding(step))
    place = np.where(near < edge, outer, OUTER + (near - edge) / (length / 2 - edge))
    places: Array = np.clip(np.where(into <= length / 2, place, PARTS - place), 0, PARTS)
    return places


def _widths(length: Array, step: Array) -> Array:
    """A row for each piece, with the length of its parts in steps."""
    outer = OUTER * (np.arange(OUTER + 1) / OUTER) ** _crowding(step)[:, None]
    half = np.diff(np.column_stack([outer, length / 2 / step]))
    return np.hstack([half, half[:, ::-1]])


def _waves(place: Array) -> Iterator[tuple[Array, Array]]:
    """The Haar wavelets of a profile: each moves counts from the second half of a stretch to the
    first. For each size of stretch: the wavelet at each place, and what it has moved by then."""
    for count in 2 ** np.arange(PARTS.bit_length() - 1):
        half = PARTS / count / 2
        which = np.minimum(place // (2 * half), count - 1)
        moved = half - np.abs(place - (2 * which + 1) * half)
        yield count - 1 + which.astype(np.int64), moved


def _wave_spreads(step: Array) -> Array:
    """A row for each profile, whose parts are `step` long. These let the parts' rates vary
    independently. The finest wavelets are there for the launch gap, and where the parts are longer
    than that they would only follow noise."""
    halves = PARTS / 2 / 2 ** np.floor(np.log2(np.arange(1, PARTS)))
    return np.where(halves == 1, np.minimum(LAUNCH_GAP / step, 1)[:, None], halves**-0.5)


def _progress(cells: Cells, classes: Array) -> tuple[Array, Array]:
    """How much of its piece's work is done at each cell's start and end, from 0 to 1.

    Between events, where a class's lengths differ only by as much as launches jitter, a longer
    piece is taken to have begun its work later. Otherwise the work fills the piece.
    """
    if not cells.between_events:
        return cells.low / cells.length, cells.high / cells.length
    sizes = np.bincount(classes)[classes]
    excess = cells.length - np.bincount(classes, cells.length)[classes] / sizes
    variance = np.bincount(classes, excess**2)[classes] / sizes
    delay = IN_THE_GAP * excess / np.maximum(variance / LAUNCH_GAP**2, 1)
    low, high = (
        np.clip((into - delay) / (cells.length - delay), 0, 1) for into in (cells.low, cells.high)
    )
    return low * (cells.low > 0), high


class Design:
    """`matrix` has a row for each cell, in seconds, so that every coefficient is a rate.

    Column 2n is the rate of label n, in order of stake. `owner` has each column's such n.
    `part_rates` gives the rate in each part of each profile, which cannot be negative. `spreads`
    says how far each coefficient may be from 0 before any sample, relative to the others.
    """

    def __init__(self, cells: Cells, period: float, with_profiles: bool = True) -> None:
        self._cells, self._entries = cells, list[tuple[Array, Array, Array]]()
        stake = np.minimum(cells.length, period) * cells.seconds / cells.length
        rank = _ranks(cells.label, stake)[cells.label]
        self.pooled = rank >= MOST_LABELS  # the least of the labels share one set of coefficients
        self.label = np.minimum(rank, MOST_LABELS)
        self.labels = int(self.label.max(initial=0)) + 1
        self._owners = [np.repeat(np.arange(self.labels), 2)]

        classes = _classes(cells, period)
        self._low, self._high = _progress(cells, classes)
        self._add_lines(np.arange(len(rank)), self.label, 0)
        rank = _ranks(classes, stake)[classes]
        self.flat = rank >= MOST_PROFILES  # the least of the classes have no profile
        self._add_classes(rank, MOST_CLASSES, 2)
        self._add_lines(chosen := np.flatnonzero(rank < MOST_CLASSES), rank[chosen], self._first)
        if with_profiles:
            self._add_classes(rank, MOST_PROFILES, PARTS - 1)
            self._add_profiles(rank, period)

        self.owner = np.concatenate(self._owners)
        rows, columns, values = map(np.concatenate, zip(*self._entries, strict=True))
        self.matrix = sparse.csr_array((values, (rows, columns)), (len(rank), len(self.owner)))
        self.part_rates, self.spreads = self.matrix[:0], np.ones(len(self.owner))
        if with_profiles:
            self._describe_profiles(rank, period)

    def _add_classes(self, rank: Array, most: int, columns_each: int) -> None:
        self._first = sum(map(len, self._owners))
        owners = np.zeros(min(int(rank.max(initial=-1)) + 1, most), np.int64)
        owners[rank[rank < most]] = self.label[rank < most]
        self._owners.append(np.repeat(owners, columns_each))

    def _add_lines(self, chosen: Array, group: Array, first: int) -> None:
        """A rate, and how far the count fails to follow a piece's length."""
        seconds, calls = self._cells.seconds[chosen], (self._high - self._low)[chosen]
        pieces = np.maximum(np.bincount(group, calls), 1e-12)
        mean_length = (np.bincount(group, seconds) / pieces)[group]
        self._entries.append((chosen, first + 2 * group, seconds))
        self._entries.append((chosen, first + 2 * group + 1, seconds - mean_length * calls))

    def _add_profiles(self, rank: Array, period: float) -> None:
        """A profile moves counts within a piece, so only a piece that is cut feels it."""
        for done, sign in ((self._high, 1), (self._low, -1)):
            cut = np.flatnonzero((rank < MOST_PROFILES) & (done > 0) & (done < 1))
            length, first = self._cells.length[cut], self._first + rank[cut] * (PARTS - 1)
            step = _step(length, period)
            for wave, moved in _waves(_knots(done[cut] * length, length, period)):
                self._entries.append((cut, first + wave, sign * moved * step))

    def _describe_profiles(self, rank: Array, period: float) -> None:
        cells, profiled = self._cells, np.flatnonzero(rank < MOST_PROFILES)
        seconds = np.bincount(rank[profiled], cells.seconds[profiled])
        means = sparse.csr_array(
            (1 / seconds[rank[profiled]], (rank[profiled], profiled)), (len(seconds), len(rank))
        )
        lines = (means @ self.matrix[:, : self._first])[np.repeat(np.arange(len(seconds)), PARTS)]
        knots, moved_by = np.arange(PARTS + 1), np.zeros((PARTS + 1, PARTS - 1))
        for wave, moved in _waves(knots):
            moved_by[knots, wave] = moved
        steps = np.diff(moved_by, axis=0)
        length = np.bincount(rank[profiled], (cells.seconds * cells.length)[profiled]) / seconds
        step = _step(length, period)
        widths = _widths(length, step)
        profiles = sparse.diags_array(1 / widths.ravel()) @ sparse.kron(
            sparse.eye_array(len(seconds)), steps, "csr"
        )
        self.part_rates = sparse.csr_array(sparse.hstack([lines, profiles]))
        self.spreads[self._first :] = _wave_spreads(step).ravel()
