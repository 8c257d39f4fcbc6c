"""Each listed kernel's values, from the sums of its traced launches."""

import math

import numpy as np

from perfctr.analysis.intervals.patched import CONVINCING
from perfctr.analysis.intervals.sets import Membership
from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import SLOWED
from perfctr.analysis.probe.occupancy import Limits, occupancy
from perfctr.analysis.state.calls import SET_RUN, RegionSets
from perfctr.analysis.state.facts import Facts
from perfctr.analysis.state.gpu import Listing
from perfctr.analysis.state.readings import Details
from perfctr.analysis.tables import split_by, table
from perfctr.model.intervals import Array
from perfctr.model.trace import TO_GPU, TO_HOST, TO_PEER, Copies, Operator, Shape
from perfctr.model.value import Value, estimated, exact, total
from perfctr.recording import records as r

UNLIKE, LEAST_UNLIKE = 4, 1e-3  # so many times as long, and so many seconds more
DIRECTIONS = {
    0: "within the GPU",
    r.COPY_FROM_HOST: TO_GPU,
    r.COPY_TO_HOST: TO_HOST,
    r.COPY_FROM_HOST | r.COPY_TO_HOST: "within the host",
    r.COPY_TO_PEER: TO_PEER,
    r.COPY_FILL: "fill",
}


def gpu_time(sums: Array, launches: int, patched: Value | None = None) -> Value | None:
    """Of that many launches. Those that were not traced are taken to be like the rest, unless the
    estimate for its `patched` ones shows that they were far longer."""
    calls, seconds = int(sums["calls"]), float(sums["seconds"])
    if not calls or launches <= calls:
        return exact(seconds) if calls else None
    usual, rest = seconds / calls, launches - calls
    if patched and patched.reason == SLOWED:
        return patched
    if patched and (patched.value or 0) > rest * (UNLIKE * usual + LEAST_UNLIKE):
        return total([exact(seconds), patched])
    spread = 2 * math.sqrt(max(sums["squares"] / calls - usual**2, 0))
    return estimated(usual * launches, rest * (spread if calls >= CONVINCING else usual))


def as_regions(listing: Listing) -> GpuTimes:
    """The kernels' times, as the counts need them: each is a region with one set."""
    each = np.arange(count := len(listing.keys))
    sets = RegionSets(
        table(SET_RUN, count - 1, region=each[1:], low=each[1:], high=each[1:] + 1), each
    )
    return GpuTimes(listing.work.times, Membership(sets, count), np.zeros(count), sampled=True)


def _shape(row: Array, facts: Facts, gpu: int) -> Shape:
    _, number, calls, seconds = row.item()
    if number not in facts.shapes:
        return Shape(calls, seconds)
    registers, *sizes, shared, carveout = facts.shapes[number]
    grid, block, limits = sizes[:3], sizes[3:], facts.limits.get(gpu)
    counts = math.prod(grid), math.prod(block), registers, shared, carveout
    fill = occupancy(Limits(*limits), *counts) if limits else None
    return Shape(calls, seconds, grid, block, registers, shared, fill)


def details(listing: Listing, facts: Facts) -> list[Details]:
    """By kernel."""
    found = [Details() for _ in listing.keys]
    for row in listing.shapes:
        found[row["kernel"]].shapes.append(_shape(row, facts, listing.work.index))
    for kernel, flags, size, calls, seconds in listing.copies.tolist():
        direction = DIRECTIONS.get(flags & ~r.COPY_PAGEABLE, "unknown")
        pageable = bool(flags & r.COPY_PAGEABLE)
        found[kernel].copies.append(Copies(direction, pageable, calls, size, seconds))
    for kernel, at in split_by(listing.streams["kernel"]).items():
        found[kernel].streams = listing.streams["stream"][at].tolist()
    for kernel, name, module, phase, calls, seconds in listing.operators.tolist():
        names = facts.symbols.get(name), facts.symbols.get(module)
        recomputed, optimizer = phase == r.PHASE_RECOMPUTATION, phase == r.PHASE_OPTIMIZER
        backward = recomputed or phase == r.PHASE_BACKWARD
        own = Operator(*names, backward, calls, seconds, recomputed, optimizer)
        found[kernel].operators.append(own)
    return found
