"""One GPU's units of work, as columns.

A unit is the launches up to the next repeat of a kernel, or all of a visit that kept recurring with
the same number of launches. Each was counted in one pass or left alone.
"""

from functools import cached_property

import numpy as np

from perfctr.analysis.format1 import journal as j
from perfctr.analysis.format1.journal import GpuLog, Visits
from perfctr.analysis.tables import scramble
from perfctr.groups.counters import CANARY, adds_up, patches_kernels
from perfctr.model.intervals import Array

LOW_HALF = 0xFFFFFFFF


class Units:
    """The journal's units, then an empty one for each visit inside a region that has no other."""

    def __init__(self, log: GpuLog, visits: Visits) -> None:
        self.log = log
        self.visits = visits
        self.attached = log.attached

        self.recorded = len(log.units)
        per_visit = np.bincount(log.units["a"], minlength=visits.count)
        empty = np.flatnonzero(self.attached & (visits.labels != 0)[visits.sets] & (per_visit == 0))

        self.visit = np.concatenate([log.units["a"], empty], dtype=np.int32)
        self.count = len(self.visit)
        self.launches = self._column(log.units["id"])
        self.flags = self._column(log.units["flags"])
        self.idle = self._column((log.units["c"] & LOW_HALF) / 1e6)
        self.split = per_visit[self.visit] > 1
        self.opens = np.diff(self.visit, prepend=-1) != 0
        self.closes = np.diff(self.visit, append=-1) != 0
        self.closes[self.recorded - 1 :] = self.opens[self.recorded :] = True

        self.set = visits.sets[self.visit]
        self.readings = self._readings()
        self.unpatched = self._failed_patching()
        self.any_reading = np.zeros(self.count, bool)
        for units, _ in self.readings.values():
            self.any_reading[units] = True

    def _column(self, recorded: Array) -> Array:
        column = np.zeros(self.count, recorded.dtype)
        column[: self.recorded] = recorded
        return column

    def _key(self, hashes: Array) -> Array:
        """Units are only ever compared within one set of open regions, so that whatever a unit
        lends to others stays inside the regions that it belongs to."""
        keys: Array = self.visits.labels[self.set] + scramble(self._column(hashes))
        return keys

    @cached_property
    def signature(self) -> Array:
        return self._key(self.log.units["b"] >> 32)

    @cached_property
    def shape(self) -> Array:
        return self._key(self.log.units["b"] & LOW_HALF)

    @cached_property
    def visit_signature(self) -> Array:
        return self._key(self.log.units["c"] >> 32)

    def has(self, flag: int) -> Array:
        mask: Array = self.flags & flag != 0
        return mask

    def _readings(self) -> dict[str, tuple[Array, Array]]:
        """For each counter, the units that read it and what they read."""
        values = self.log.values
        values = values[(values["id"] >= 1) & (values["id"] <= self.recorded)]
        values = values[self.has(j.UNIT_COUNTED)[values["id"] - 1]]
        names = [name for batch in self.log.passes for name in batch]
        readings = {}
        for counter in dict.fromkeys(names):
            own = values[np.isin(values["flags"], [i for i, n in enumerate(names) if n == counter])]
            readings[counter] = (own["id"].astype(np.int64) - 1, own["b"].copy().view(np.float64))
        return readings

    def _failed_patching(self) -> Array:
        failed = np.zeros(self.count, bool)
        if CANARY in self.readings:
            units, instructions = self.readings[CANARY]
            failed[units[instructions == 0]] = True
        mask: Array = failed & self.has(j.UNIT_KERNEL)
        return mask

    def values(self, counter: str) -> Array:
        """NaN where the counter was not read."""
        values = np.full(self.count, np.nan)
        if counter in self.readings:
            units, numbers = self.readings[counter]
            values[units] = numbers
        if patches_kernels(counter):
            values[self.unpatched] = np.nan
        return values

    def in_pass_of(self, counter: str) -> Array:
        """The units known to have been counted in that counter's pass.

        A constant such as a peak has a value in any pass, so it tells nothing.
        """
        mask = np.zeros(self.count, bool)
        for batch in (batch for batch in self.log.passes if counter in batch):
            for sibling in filter(adds_up, batch):
                mask[self.readings[sibling][0]] = True
        return mask

    def slowed(self, patching: bool) -> Array:
        """The units whose kernels may have been patched. Those with no readings may have been."""
        unknown = self.has(j.UNIT_COUNTED) & ~self.any_reading & patching
        mask: Array = unknown | self.in_pass_of(CANARY)
        return mask

    def per_visit(self, per_unit: Array) -> Array:
        return np.bincount(self.visit, per_unit, minlength=self.visits.count)

    def per_region(self, per_unit: Array) -> Array:
        if not per_unit.any():
            return np.zeros(self.visits.regions)
        return self.visits.sum_by_region(self.set, per_unit)
