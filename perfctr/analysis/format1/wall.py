"""Wall time as it would have been without counting, which makes the host wait for the GPU."""

import numpy as np

from perfctr.analysis.format1 import journal as j
from perfctr.analysis.format1.estimator import START_DELAY
from perfctr.analysis.format1.timing import Timing
from perfctr.analysis.measured import MOST_UNKNOWN
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact


class WallTime:
    """Where a region has calls that ran freely, their ratio of wall time to GPU time is used.
    Otherwise the host is taken to have been delayed as much as the GPU was."""

    def __init__(self, timing: Timing) -> None:
        units, visits, gpu = timing.units, timing.units.visits, timing.gpu
        counted = units.has(j.UNIT_COUNTED | j.UNIT_REST)
        self.value = measured = visits.stays_per_region(visits.wall)
        self.error = self.delay = np.zeros(visits.regions)
        self.counted = units.per_region(counted) > 0
        if not counted.any():
            return
        held = units.per_visit(counted) > 0
        free = visits.per_stay(held) == 0
        elapsed = visits.per_stay(timing.spans.elapsed)
        free_gpu = visits.stays_per_region(elapsed * free)
        ratio = visits.stays_per_region(visits.wall * free) / np.where(free_gpu > 0, free_gpu, 1)
        self.delay = np.maximum(visits.stays_per_region(elapsed) - gpu, 0) * self.counted
        corrected = np.where(free_gpu > MOST_UNKNOWN * gpu, ratio * gpu, measured - self.delay)
        corrected = np.minimum(np.maximum(corrected, units.per_region(units.idle)), measured)

        # A host that ran ahead of the GPU may have been delayed by any amount.
        ahead = corrected < (1 - MOST_UNKNOWN) * gpu
        unsure = corrected + START_DELAY * units.per_region(counted)
        error = np.where(ahead, unsure, timing.error * np.maximum(ratio, 1))
        self.value = np.where(self.counted, corrected, measured)
        self.error = np.where(self.counted, error, units.visits.per_region(_spared(timing, held)))

    def of(self, region: int, gpu_time: Value) -> Value:
        if self.counted[region] and gpu_time.value is None:
            return gpu_time
        if self.counted[region] or self.error[region]:
            return estimated(self.value[region], self.error[region])
        return exact(self.value[region])


def _spared(timing: Timing, held: Array) -> Array:
    """For each visit in which the host waits for the GPU, the waiting already done for it."""
    spans, visits = timing.spans, timing.units.visits
    ended = spans.per_visit(spans.records["c"] / 1e9 * spans.has(j.SPAN_LAST))
    paused = spans.per_visit(spans.seconds * spans.has(j.SPAN_PAUSE))
    waited = np.cumsum(np.maximum(ended - visits.starts - paused, 0) * held)
    waits = np.flatnonzero(spans.visits_with(j.SPAN_WAITED))
    spared = np.zeros(visits.count)
    spared[waits] = np.diff(waited[waits], prepend=0)
    return spared
