"""DRAM traffic in spans with no launch, as when managed memory migrates to the host."""

import numpy as np

from perfctr.analysis.share.counters.cells import Cells, Pieces
from perfctr.analysis.share.counters.samples import Samples
from perfctr.model.intervals import Array, covered_until, union

IDLE_TRAFFIC = 1e9  # B/s. The sampler's own writes are far below this
SETTLING = 1e-3  # seconds in which L2 may still write a kernel's results back


def unlaunched(
    samples: Samples, moved: Array, unclear: Array, work: Array, offsets: list[float]
) -> tuple[Array, Array]:
    """The bytes of each piece of `work` that has no launch, and what it may have moved beyond them.

    Only samples far from all launched work count, at each of the clocks' possible `offsets`, and
    none that is `unclear`. Where several processes have such a piece, it may be any one's.
    """
    busy, idle = work[work["busy"]], np.flatnonzero(~work["busy"])
    counts, doubts = np.zeros((2, len(work)))
    idle = idle[work["end"][idle] - work["start"][idle] > 2 * (SETTLING + samples.period)]
    if not len(idle) or samples.lost.all():
        return counts, doubts
    near = union(busy["start"] + min(offsets) - SETTLING, busy["end"] + max(offsets) + SETTLING)
    clear = covered_until(near, samples.ends) == covered_until(near, samples.starts)
    clear &= ~unclear & ~np.isnan(moved)
    starts, ends = (work[edge][idle] + offsets[0] for edge in ("start", "end"))
    cells = Cells(Pieces(starts, ends, np.zeros(len(idle), np.int64)), samples.starts, samples.ends)
    rates = np.where(clear, moved / np.maximum(samples.ends - samples.starts, 1e-12), 0)
    rates = rates[cells.sample]
    seen = cells.seconds * clear[cells.sample]
    claims = np.maximum(np.bincount(cells.sample, seen) / samples.period, 1)[cells.sample]
    most, own, seconds, whole = (
        np.bincount(cells.piece, each, len(idle))
        for each in (rates * seen, rates * seen / claims, seen, cells.seconds)
    )
    worked = most > IDLE_TRAFFIC * seconds
    counts[idle] = own * worked
    doubts[idle] = (most * whole / np.maximum(seconds, 1e-12) - own) * worked
    return counts, doubts
