"""A whole journal of format 1, as the estimator of that format needs it.

It calls a segment a visit, and an outermost call a stay. Its records have general fields:
`id`, `a`, `b` and `c`, as in docs/formats.md.
"""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.regions.calls import Calls
from perfctr.model.intervals import Array
from perfctr.recording.records import SPAN_CAPTURE, SPAN_LAST, SPAN_LOST, SPAN_PAUSE, SPAN_WAITED

__all__ = ["SPAN_CAPTURE", "SPAN_LAST", "SPAN_LOST", "SPAN_PAUSE", "SPAN_WAITED"]

RECORD = np.dtype(
    [("kind", "u1"), ("gpu", "u1"), ("flags", "<u2"), ("id", "<u4"), *((n, "<i8") for n in "abc")]
)
SPAN_LEAD = 2
UNIT_COUNTED, UNIT_COLD, UNIT_KERNEL, UNIT_GRAPH, UNIT_PEER, UNIT_REST = 1, 2, 4, 8, 16, 32


@dataclass
class GpuLog:
    spans: Array
    units: Array
    values: Array
    passes: list[list[str]]
    attached: Array  # for each visit
    detached: bool  # whether the process let go of the GPU in good order


class Visits:
    """`stays` is a table of all calls that have finished."""

    def __init__(self, calls: Calls, stays: Array) -> None:
        self._members, self._stays = calls.membership(), stays
        self.count, self.regions = calls.markers + 1, self._members.size
        self.sets, self.labels = calls.segment_sets, calls.sets.labels
        self.starts = calls.segment_times / 1e9
        self.wall = np.maximum(stays["stopped"] - stays["started"], 0) / 1e9  # of each stay

    def per_stay(self, per_visit: Array) -> Array:
        if not len(self._stays):
            return np.zeros(0)
        bounds = np.column_stack([self._stays["first"], self._stays["end"]]).ravel()
        sums: Array = np.add.reduceat(per_visit.astype(np.float64, copy=False), bounds)[::2]
        return sums

    def stays_per_region(self, per_stay: Array) -> Array:
        return np.bincount(self._stays["region"], per_stay, minlength=self.regions)

    def sum_by_region(self, sets: Array, values: Array) -> Array:
        return self._members.total(sets, values)

    def per_region(self, per_visit: Array) -> Array:
        return self._members.total(self.sets, per_visit)
