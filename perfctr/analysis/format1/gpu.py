"""One GPU's regions from a journal of format 1."""

from perfctr.analysis.format1.counts import Counts
from perfctr.analysis.format1.journal import GpuLog, Visits
from perfctr.analysis.format1.timing import Timing
from perfctr.analysis.format1.units import Units
from perfctr.analysis.format1.wall import WallTime
from perfctr.analysis.measured import Counted
from perfctr.groups.counters import patches_kernels
from perfctr.model.intervals import Array
from perfctr.model.value import Value


class Format1Gpu:
    """Serves as both the `Times` and the `Counts` of analysis.measured."""

    def __init__(self, log: GpuLog, visits: Visits, counters: list[str]) -> None:
        units = Units(log, visits)
        self._timing = Timing(units, any(map(patches_kernels, counters)))
        self._wall = WallTime(self._timing)
        self._counts = {name: Counts(self._timing, name) for name in counters}
        self.launches = units.per_region(units.launches)
        self.captured, self.delay = self._timing.captured, self._wall.delay

    def gpu_time(self, region: int, failure: str | None) -> Value:
        return self._timing.of(region, failure)

    def wall_time(self, region: int, gpu_time: Value) -> Value:
        return self._wall.of(region, gpu_time)

    def undisturbed(self) -> Array:
        spans = self._timing.spans
        records: Array = spans.records[spans.of_units(self._timing.unslowed)]
        return records

    def counted(self, region: int, failure: str | None) -> Counted:
        return Counted({name: counts.of(region, failure) for name, counts in self._counts.items()})
