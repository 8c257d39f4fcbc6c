"""Turns one GPU's samples into sums, a chunk at a time, after which the samples can go."""

from pathlib import Path

import numpy as np

from perfctr.analysis.counters.alignment import USUAL_OFFSET
from perfctr.analysis.counters.chunk import ChunkFit, Sampled
from perfctr.analysis.counters.fit import Samples
from perfctr.analysis.counters.follower import Follower
from perfctr.analysis.counters.sums import Chunk
from perfctr.analysis.kernels.code import Cubins
from perfctr.analysis.kernels.known import Kernels
from perfctr.groups.sampler import chip_table
from perfctr.model.intervals import Array
from perfctr.recording.mailbox import LEADING_COLUMNS, Mailbox, Order, is_running
from perfctr.recording.samples import read_folded, read_samples

FILES_AT_ONCE = 4  # 8 s, which is enough for the fit to tell short calls apart


def with_gaps(rows: Array, began: float, ended: float) -> Samples:
    """With a row of NaN wherever the timestamps do not join, from `began` to `ended`."""
    period = float(np.median(rows[:, 1] - rows[:, 0])) if len(rows) else 0
    before = np.append(began, rows[:, 1])
    after = np.append(rows[:, 0], max(ended, before[-1]))
    gaps = np.flatnonzero(after - before > period / 2)
    lost = np.full((len(gaps), rows.shape[1]), np.nan)
    lost[:, 0], lost[:, 1] = before[gaps], after[gaps]
    rows = np.insert(rows, gaps, lost, axis=0)
    ends = np.maximum.accumulate(rows[:, 1])
    return Samples(np.append(rows[:1, 0], ends[:-1]), ends, rows[:, LEADING_COLUMNS:])


class Folding:
    """It takes up where the folded files end."""

    def __init__(self, box: Mailbox, order: Order, gpu: str) -> None:
        self._box, self._gpu, self._counters = box, gpu, order.counters[gpu]
        self._sampled = Sampled(self._counters, chip_table(order.chips[gpu]), order.with_opcodes)
        self._cubins = Cubins(box.path.parent, self._sampled.table)
        self._followers: dict[Path, Follower] = {}
        self.until, self._offset = -np.inf, USUAL_OFFSET

    def resume(self) -> list[Chunk]:
        chunks = [Chunk.from_arrays(arrays) for arrays in read_folded(self._box, self._gpu)]
        if chunks:
            self.until, self._offset = chunks[-1].until, chunks[-1].offset
        return chunks

    def follow(self) -> float:
        """Reads on in the journals. Returns the time up to which all work is known."""
        for path in self._box.journals():
            follower = self._followers.setdefault(path, Follower(path, self._gpu))
            follower.read()
            follower.drop_before(self.until)
        busy = [f for f in self._followers.values() if f.attached and is_running(f.pid)]
        return min((follower.reached for follower in busy), default=np.inf)

    def read(self, paths: list[Path]) -> Array:
        rows = read_samples(paths, len(self._counters))
        return np.compress((rows[:, 0] + rows[:, 1]) / 2 > self.until, rows, axis=0)

    def fold(self, rows: Array, last: bool = False) -> Chunk:
        """The `last` chunk also takes the work that came after the samples had ended."""
        followers = [f for f in self._followers.values() if f.reached > self.until]
        began = max(self.until, min((f.began for f in followers), default=0))
        ended = max((f.reached for f in followers), default=0) if last else -np.inf
        until = max(ended, rows[:, 1].max(initial=self.until))
        chunk = Chunk(until, self._offset, [f.path.name for f in followers])
        if followers and len(rows):
            kernels = [self._kernels(follower) for follower in followers]
            samples = with_gaps(rows, began, ended)
            ChunkFit(self._sampled, followers, kernels, samples, rows[:, [0, 2]]).fill(chunk)
        self.until, self._offset = until, chunk.offset
        for follower in followers:
            follower.drop_before(until)
        return chunk

    def _kernels(self, follower: Follower) -> Kernels | None:
        """Another run's cubins are in its own folder."""
        own = follower.path.parent == self._box.path.parent
        return Kernels(self._cubins, follower.symbols, follower.places) if own else None


def fold_all(box: Mailbox, order: Order, gpu: str) -> list[Chunk]:
    """What was folded during the run, and the rest, which is not written."""
    paths = box.sample_files(gpu)  # first, as a run under way may fold some meanwhile
    folding = Folding(box, order, gpu)
    chunks = folding.resume()
    folding.follow()
    batches = np.array_split(np.array(paths), max(round(len(paths) / FILES_AT_ONCE), 1))
    for batch in batches:
        chunks.append(folding.fold(folding.read(list(batch)), last=batch is batches[-1]))
    return chunks
