"""Puts each moment in which the GPU waited for the host down to what the host was doing."""

import numpy as np

from perfctr.analysis.regions.calls import NEVER
from perfctr.analysis.tables import table
from perfctr.analysis.trace.pending import Batch
from perfctr.model.intervals import Array, Times, ranges
from perfctr.model.trace import CAUSES
from perfctr.recording import records as r
from perfctr.recording.records import has

HOST, LAUNCH, SYNC, PAGEABLE, ALLOCATION = range(len(CAUSES))
# Nanoseconds. A framework takes 5 to 50 us from one launch to the next, so a shorter stretch of
# host code between two driver calls is part of launching.
DISPATCH = 100_000
# `call` and `operator` are symbols. For HOST they are of the call before, if that was a wait.
BLAMED = [("cause", "u1"), ("call", "<u4"), ("operator", "<u4")]
DOING = np.dtype([("start", "<i8"), ("end", "<i8"), *BLAMED])
PART = np.dtype([("gap", "<i8"), ("length", "<i8"), *BLAMED])


def _host_timeline(batch: Batch) -> Array:
    """All time, divided into the driver calls and the stretches between them."""
    calls, operations = batch.calls, batch.operations
    pageable, awaited = np.zeros((2, len(calls)), bool)
    pageable[operations["call"][has(operations, r.COPY_PAGEABLE)]] = True
    # A copy to the host that ends within its call has made the host wait, as reading a result does.
    to_host = operations[has(operations, r.COPY_TO_HOST)]
    awaited[to_host["call"][to_host["end"] <= calls["end"][to_host["call"]]]] = True
    role = calls["role"]
    waits = (role == r.DRIVER_WAIT) | awaited
    causes = np.select(
        (waits, pageable, role == r.DRIVER_ALLOCATION), (SYNC, PAGEABLE, ALLOCATION), LAUNCH
    )

    ends = np.maximum.accumulate(calls["end"])  # those of several threads may overlap
    edges = np.column_stack([np.maximum(calls["start"], np.append(0, ends[:-1])), ends]).ravel()
    doing = table(DOING, len(edges) + 1, start=np.append(0, edges), end=np.append(edges, NEVER))
    inside, after = doing[1::2], doing[2::2]
    inside["cause"] = causes
    brief = after["end"] - after["start"] < DISPATCH
    after["cause"] = np.where(brief, np.where(waits, SYNC, LAUNCH), HOST)
    for name, column in (("call", "symbol"), ("operator", "operator")):
        inside[name], after[name] = calls[column] * (causes != LAUNCH), calls[column] * waits
    return doing


def blame(batch: Batch, gaps: Times) -> Array:
    """The parts of those gaps, each with one cause."""
    doing = _host_timeline(batch)
    first = np.searchsorted(doing["end"], gaps[0], "right")
    last = np.maximum(np.searchsorted(doing["start"], gaps[1]), first)
    gap, own = np.repeat(np.arange(len(first)), last - first), doing[ranges(first, last)]
    lengths = np.minimum(own["end"], gaps[1][gap]) - np.maximum(own["start"], gaps[0][gap])
    return table(PART, own, gap=gap, length=lengths)
